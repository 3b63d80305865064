#pragma once

#include "async_copy.cuh"
#include "warp.cuh"

// A warp's kHeight x kWidth sums, in f32. Both operands lie in shared memory along the depth. Lanes form
// 4 x 8, and each takes every fourth row and eighth column, so no read of shared memory conflicts.
template <int kHeight, int kWidth>
struct FloatProduct {
  f32 sums[kHeight / 4][kWidth / 8] = {};

  static INLINE u32 row(int i) { return 4 * i + lane_id() / 8; }
  static INLINE u32 column(int j) { return 8 * j + lane_id() % 8; }

  template <int kDepth, int kPitch>
  INLINE void multiply(const f32* a, const f32* b, u32 first) {
#pragma unroll 2
    for (int k = 0; k < kDepth; k += 4) {
      Vec<f32, 4> from_a[kHeight / 4];
      UNROLL for (int i = 0; i < kHeight / 4; ++i) from_a[i] =
          load<4>(a + row(i) * kPitch + swizzled_column<kPitch, f32>(row(i), first + k));
      UNROLL for (int j = 0; j < kWidth / 8; ++j) {
        const Vec<f32, 4> from_b =
            load<4>(b + column(j) * kPitch + swizzled_column<kPitch, f32>(lane_id(), first + k));
        LANES(4) UNROLL for (int i = 0; i < kHeight / 4; ++i) sums[i][j] += from_a[i][l] * from_b[l];
      }
    }
  }

  template <int kPitch>
  INLINE void save(f32* to) const {
    UNROLL for (int i = 0; i < kHeight / 4; ++i) {
      UNROLL for (int j = 0; j < kWidth / 8; ++j) to[row(i) * kPitch + column(j)] = sums[i][j];
    }
  }
};
