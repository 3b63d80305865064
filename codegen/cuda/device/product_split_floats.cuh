#pragma once

#include "split_floats.cuh"
#include "warpgroups.cuh"

// A warpgroup's 64 x kWidth sums, of f32. Both operands are panels, one slab deep.
template <int kWidth>
struct SplitFloatProduct {
  static constexpr u32 kSteps = Panel::kRowBytes / 32;

  f32 sums[kWidth / 8][4] = {};
  f32 slab_sums[kWidth / 8][4];
  u32 left[kSteps][4], left_remainders[kSteps][4];

  // Of the runs that this thread has copied, which it may read before any barrier.
  template <int kRows, int kThreads>
  static INLINE void split_own_runs(const f32* panel, f32* remainders) {
    constexpr u32 kRuns = Panel::kRowBytes / 16;
    UNROLL for (u32 row = threadIdx.x / kRuns, i = 0; i < kRows * kRuns / kThreads; ++i) {
      const u32 place = (Panel::offset(row, threadIdx.x % kRuns) + 16 * i * kThreads) / sizeof(f32);
      Vec<u32, 4> run = load<4>((const u32*)panel + place);
      LANES(4) run[l] = tf32_remainder(run[l]);
      store((u32*)remainders + place, run);
    }
  }

  // `a` is the warp's 16 rows. An f32 takes the place of two f16 in every fragment.
  INLINE void start(const f32* a, const f32* b, const f32* b_remainders) {
    UNROLL for (u32 step = 0; step < kSteps; ++step) {
      load_matrices(left[step], (const u16*)a + RowMajorFragment::offset<Panel::kColumns>(16 * step));
      LANES(4) left_remainders[step][l] = tf32_remainder(left[step][l]);
    }
    pin_registers();
    begin_products();
    const u64 right = Panel::descriptor(b), right_remainders = Panel::descriptor(b_remainders);
    LANES(kSteps) start_tf32_product(slab_sums, l > 0, left_remainders[l], right + 2 * l);
    LANES(kSteps) start_tf32_product(slab_sums, true, left[l], right_remainders + 2 * l);
    LANES(kSteps) start_tf32_product(slab_sums, true, left[l], right + 2 * l);
    commit_products();
  }

  INLINE void wait() {
    wait_for_products<0>();
    pin_registers();
    UNROLL for (int i = 0; i < kWidth / 8; ++i) LANES(4) sums[i][l] += slab_sums[i][l];
  }

  template <int kPitch>
  INLINE void save(f32* to) const {
    save_fragments<kPitch>(sums, to);
  }

  INLINE void pin_registers() {
    pin(slab_sums);
    pin(left);
    pin(left_remainders);
  }
};
