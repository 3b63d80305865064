#pragma once

#include "warpgroups.cuh"

// A warpgroup's 64 x kWidth sums, of f16, bf16 or bytes. Both operands are panels, one slab deep.
template <class Format, int kWidth>
struct WarpgroupProduct {
  typedef typename Format::Wide Sum;

  Sum sums[kWidth / 8][4] = {};

  // Each instruction takes 32 bytes of the depth.
  INLINE void start(const void* a, const void* b) {
    pin(sums);
    begin_products();
    LANES(Panel::kRowBytes / 32) {
      const u64 left = Panel::descriptor(a) + 2 * l, right = Panel::descriptor(b) + 2 * l;
      if constexpr (sizeof(typename Format::Stored) == 1) {
        start_product_of_byte_panels(sums, true, left, right);
      } else {
        start_product_of_panels<Format::kIsF16>(sums, true, left, right);
      }
    }
    commit_products();
  }

  INLINE void wait() {
    wait_for_products<0>();
    pin(sums);
  }

  // The warp's 16 rows.
  template <int kPitch>
  INLINE void save(Sum* to) const {
    save_fragments<kPitch>(sums, to);
  }
};
