#pragma once

#include "tensor_cores.cuh"

// The two products of attend() for one warp, in f16 or bf16. A thread holds kRows rows of the scores and of
// the result, and shares each with kLanesPerRow - 1 neighbours.
template <class Tiles>
struct TensorCoreAttention {
  typedef typename Tiles::Format Format;
  static constexpr int kRows = Tiles::kWarpRows / 8, kLanesPerRow = 4;
  static constexpr int kScores = Tiles::kKeys / 4, kSums = Tiles::kPaddedWidth / 4;
  static constexpr int kAdjacentSums = 2;
  static constexpr int kBlocks = Tiles::kWarpRows / 16;

  f32 scores[kBlocks][Tiles::kKeys / 8][4];
  f32 sums[kBlocks][Tiles::kPaddedWidth / 8][4] = {};

  static INLINE int row(int r) { return 8 * r + SumFragment::row(); }
  static INLINE int key(int i) { return i / 2 * 8 + SumFragment::column() + i % 2; }
  static INLINE int column(int c) { return key(c); }
  INLINE f32& score(int r, int i) { return scores[r / 2][i / 2][r % 2 * 2 + i % 2]; }
  INLINE f32& sum(int r, int c) { return sums[r / 2][c / 2][r % 2 * 2 + c % 2]; }

  INLINE void score_keys(const u16* queries, const u16* keys) {
    UNROLL for (int r = 0; r < kRows; ++r) LANES(kScores) score(r, l) = 0;
    UNROLL for (int d = 0; d < Tiles::kPaddedDepth; d += 16) {
      u32 a[kBlocks][4], b[4];
      LANES(kBlocks)
      load_matrices(a[l],
                    queries + 16 * l * Tiles::kQueryPitch + RowMajorFragment::offset<Tiles::kQueryPitch>(d));
      UNROLL for (int n = 0; n < Tiles::kKeys / 8; n += 2) {
        load_matrices(b, keys + 8 * n * Tiles::kKeyPitch + ColumnMajorFragment::offset<Tiles::kKeyPitch>(d));
        LANES(kBlocks) {
          multiply_add(Format(), scores[l][n], a[l], b[0], b[1]);
          multiply_add(Format(), scores[l][n + 1], a[l], b[2], b[3]);
        }
      }
    }
  }

  // Two neighbouring fragments of sums are laid out as one left operand, so the weights stay in registers.
  INLINE void pack_weights(u32 (&a)[4], int block, int sixteen_keys) const {
    LANES(4) {
      const f32* pair = scores[block][2 * sixteen_keys + l / 2] + l % 2 * 2;
      a[l] = pack(Format(), pair[0], pair[1]);
    }
  }

  INLINE void mix_values(const u16* values, u8* /*scratch*/) {
    UNROLL for (int j = 0; j < Tiles::kKeys / 8; j += 2) {
      u32 a[kBlocks][4], b[4];
      LANES(kBlocks) pack_weights(a[l], l, j / 2);
      UNROLL for (int n = 0; n < Tiles::kPaddedWidth / 8; n += 2) {
        load_matrices_transposed(
            b, values + 8 * j * Tiles::kValuePitch + RowMajorFragment::offset<Tiles::kValuePitch>(8 * n));
        LANES(kBlocks) {
          multiply_add(Format(), sums[l][n], a[l], b[0], b[1]);
          multiply_add(Format(), sums[l][n + 1], a[l], b[2], b[3]);
        }
      }
    }
  }
};
