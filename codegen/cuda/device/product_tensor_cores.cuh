#pragma once

#include "tensor_cores.cuh"

// A warp's kHeight x kWidth sums, in f16 or bf16. Both operands lie in shared memory along the depth.
template <class Format, int kHeight, int kWidth>
struct TensorCoreProduct {
  f32 sums[kHeight / 16][kWidth / 8][4] = {};

  template <int kDepth, int kPitch>
  INLINE void multiply(const u16* a, const u16* b) {
    UNROLL for (int k = 0; k < kDepth; k += 16) {
      u32 from_a[kHeight / 16][4], from_b[4];
      UNROLL for (int i = 0; i < kHeight / 16; ++i) {
        load_matrices(from_a[i], a + RowMajorFragment::offset(kPitch) + 16 * i * kPitch + k);
      }
      UNROLL for (int j = 0; j < kWidth / 8; j += 2) {
        load_matrices(from_b, b + ColumnMajorFragment::offset(kPitch) + 8 * j * kPitch + k);
        UNROLL for (int i = 0; i < kHeight / 16; ++i) {
          multiply_add(Format(), sums[i][j], from_a[i], from_b[0], from_b[1]);
          multiply_add(Format(), sums[i][j + 1], from_a[i], from_b[2], from_b[3]);
        }
      }
    }
  }

  template <int kPitch>
  INLINE void save(f32* to) const {
    UNROLL for (int i = 0; i < kHeight / 8; ++i) {
      UNROLL for (int j = 0; j < kWidth / 8; ++j) {
        const f32* pair = sums[i / 2][j] + i % 2 * 2;
        store(to + (8 * i + SumFragment::row()) * kPitch + 8 * j + SumFragment::column(),
              Vec<f32, 2>{{pair[0], pair[1]}});
      }
    }
  }
};
