#pragma once

#include "formats.cuh"
#include "warp.cuh"

// The two products of attend() for one warp, without tensor cores. A thread holds four rows of the scores and
// of the result, and shares each with kLanesPerRow - 1 neighbours.
template <class Tiles>
struct FloatAttention {
  typedef typename Tiles::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kRows = 4, kTeams = Tiles::kWarpRows / kRows, kLanesPerRow = 32 / kTeams;
  static constexpr int kScores = Tiles::kKeys / kLanesPerRow, kSums = Tiles::kPaddedWidth / kLanesPerRow;
  static constexpr int kAdjacentSums = kSums % 4 == 0 ? 4 : kSums % 2 == 0 ? 2 : 1;

  Vec<f32, kRows> scores[kScores];
  Vec<f32, kRows> sums[kSums] = {};

  static INLINE int team() { return lane_id() / kLanesPerRow; }
  static INLINE int row(int r) { return r * kTeams + team(); }
  static INLINE int key(int i) { return i * kLanesPerRow + lane_id() % kLanesPerRow; }
  static INLINE int column(int c) { return key(c / kAdjacentSums) * kAdjacentSums + c % kAdjacentSums; }
  INLINE f32& score(int r, int i) { return scores[i][r]; }
  INLINE f32& sum(int r, int c) { return sums[c][r]; }

  INLINE void score_keys(const T* queries, const T* keys) {
    LANES(kScores) scores[l] = {};
#pragma unroll 4
    for (int d = 0; d < Tiles::kPaddedDepth; d += 4) {
      Vec<f32, 4> a[kRows];
      LANES(kRows) a[l] = widen<Format>(load<4>(queries + row(l) * Tiles::kQueryPitch + d));
      UNROLL for (int i = 0; i < kScores; ++i) {
        const Vec<f32, 4> b = widen<Format>(load<4>(keys + key(i) * Tiles::kKeyPitch + d));
        UNROLL for (int j = 0; j < 4; ++j) LANES(kRows) scores[i][l] += a[l][j] * b[j];
      }
    }
  }

  // The weights reach the other lanes of their rows through `scratch`.
  INLINE void mix_values(const T* values, u8* scratch) {
    Vec<f32, kRows>* const weights = (Vec<f32, kRows>*)scratch + warp_id() * Tiles::kKeys * kTeams + team();
    LANES(kScores) weights[key(l) * kTeams] = scores[l];
    __syncwarp();
#pragma unroll 8
    for (int k = 0; k < Tiles::kKeys; ++k) {
      const Vec<f32, kRows> weight = weights[k * kTeams];
      UNROLL for (int c = 0; c < kSums; c += kAdjacentSums) {
        const auto value = widen<Format>(load<kAdjacentSums>(values + k * Tiles::kValuePitch + column(c)));
        UNROLL for (int j = 0; j < kAdjacentSums; ++j) LANES(kRows) sums[c + j][l] += weight[l] * value[j];
      }
    }
  }
};
