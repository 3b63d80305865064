#pragma once

#include "tensor_cores.cuh"

// A warp's kHeight x kWidth sums, of f16, bf16 or bytes. Both operands lie in shared memory along the depth.
template <class Format, int kHeight, int kWidth>
struct TensorCoreProduct {
  typedef typename Format::Stored T;
  typedef typename Format::Wide Sum;

  Sum sums[kHeight / 16][kWidth / 8][4] = {};

  // Two bytes take the place of one f16 in every fragment.
  template <int kDepth, int kPitch>
  INLINE void multiply(const T* a, const T* b, u32 first) {
    multiply_words<kDepth * sizeof(T) / 2, kPitch * sizeof(T) / 2>((const u16*)a, (const u16*)b,
                                                                   first * sizeof(T) / 2);
  }

  template <int kDepth, int kPitch>
  INLINE void multiply_words(const u16* a, const u16* b, u32 first) {
    UNROLL for (int k = 0; k < kDepth; k += 16) {
      u32 from_a[kHeight / 16][4], from_b[4];
      UNROLL for (int i = 0; i < kHeight / 16; ++i) {
        load_matrices(from_a[i], a + 16 * i * kPitch + RowMajorFragment::offset<kPitch>(first + k));
      }
      UNROLL for (int j = 0; j < kWidth / 8; j += 2) {
        load_matrices(from_b, b + 8 * j * kPitch + ColumnMajorFragment::offset<kPitch>(first + k));
        UNROLL for (int i = 0; i < kHeight / 16; ++i) {
          multiply_add(Format(), sums[i][j], from_a[i], from_b[0], from_b[1]);
          multiply_add(Format(), sums[i][j + 1], from_a[i], from_b[2], from_b[3]);
        }
      }
    }
  }

  template <int kPitch>
  INLINE void save(Sum* to) const {
    LANES(kHeight / 16) save_fragments<kPitch>(sums[l], to + 16 * l * kPitch);
  }
};
