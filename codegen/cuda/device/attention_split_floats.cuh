#pragma once

#include "split_floats.cuh"
#include "tensor_cores.cuh"

// The two products of attend() for one warp of 16 rows, in f32. A thread holds two rows of the scores and of
// the result, and shares each with three neighbours.
template <class Tiles>
struct SplitFloatAttention {
  static constexpr int kRows = 2, kLanesPerRow = 4, kAdjacentSums = 2;
  static constexpr int kScores = Tiles::kKeys / 4, kSums = Tiles::kPaddedWidth / 4;

  f32 scores[Tiles::kKeys / 8][4];
  f32 sums[Tiles::kPaddedWidth / 8][4] = {};

  static INLINE int row(int r) { return 8 * r + SumFragment::row(); }
  static INLINE int key(int i) { return i / 2 * 8 + SumFragment::column() + i % 2; }
  static INLINE int column(int c) { return key(c); }
  INLINE f32& score(int r, int i) { return scores[i / 2][r * 2 + i % 2]; }
  INLINE f32& sum(int r, int c) { return sums[c / 2][r * 2 + c % 2]; }

  struct Left {
    u32 whole[4], remainders[4];

    INLINE void split() { LANES(4) remainders[l] = tf32_remainder(whole[l]); }

    INLINE void multiply_add(f32 (&to)[4], f32 (&corrections)[4], u32 b0, u32 b1) const {
      multiply_add_tf32(corrections, remainders, b0, b1);
      multiply_add_tf32(corrections, whole, tf32_remainder(b0), tf32_remainder(b1));
      multiply_add_tf32(to, whole, b0, b1);
    }
  };

  // An f32 takes the place of two f16 in every fragment.
  INLINE void score_keys(const f32* queries, const f32* keys) {
    constexpr int kQueryPitch = 2 * Tiles::kQueryPitch, kKeyPitch = 2 * Tiles::kKeyPitch;
    LANES(kScores) score(0, l) = score(1, l) = 0;
    f32 corrections[Tiles::kKeys / 8][4] = {};  // apart, so that more products overlap
#pragma unroll 4
    for (int d = 0; d < 2 * Tiles::kPaddedDepth; d += 16) {
      Left a;
      load_matrices(a.whole, (const u16*)queries + RowMajorFragment::offset<kQueryPitch>(0) + d);
      a.split();
      UNROLL for (int n = 0; n < Tiles::kKeys / 8; n += 2) {
        u32 b[4];
        load_matrices(b,
                      (const u16*)keys + 8 * n * kKeyPitch + ColumnMajorFragment::offset<kKeyPitch>(0) + d);
        a.multiply_add(scores[n], corrections[n], b[0], b[1]);
        a.multiply_add(scores[n + 1], corrections[n + 1], b[2], b[3]);
      }
    }
    UNROLL for (int n = 0; n < Tiles::kKeys / 8; ++n) LANES(4) scores[n][l] += corrections[n][l];
  }

  // A left operand wants keys four apart from each lane, which has neighbours. The values follow that order.
  INLINE void mix_values(const f32* values, u8* /*scratch*/) {
    const u32* const own =
        (const u32*)values + SumFragment::column() * Tiles::kValuePitch + SumFragment::row();
    Left weights[Tiles::kKeys / 8];
    UNROLL for (int j = 0; j < Tiles::kKeys / 8; ++j) {
      LANES(4) weights[j].whole[l] = __float_as_uint(scores[j][l % 2 * 2 + l / 2]);
      weights[j].split();
    }
    UNROLL for (int n = 0; n < Tiles::kPaddedWidth / 8; ++n) {
      f32 stretch[4] = {};
      LANES(Tiles::kKeys / 8) {
        const u32* const value = own + 8 * l * Tiles::kValuePitch + 8 * n;
        weights[l].multiply_add(stretch, stretch, value[0], value[Tiles::kValuePitch]);
      }
      LANES(4) sums[n][l] += stretch[l];
    }
  }
};
