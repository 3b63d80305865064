// GEMV: a few rows by a matrix that is stored along its depth, and read just once. A team of kWarpsDeep warps
// takes two columns. Its first loads of them can be in flight before the kernel that makes the rows has
// ended.
#pragma once

#include "column_pairs.cuh"
#include "constant_loads.cuh"
#include "formats.cuh"
#include "warp.cuh"

template <class Tile>
struct MatrixVector {
  typedef typename Tile::Format Format;
  typedef typename Format::Stored T;
  typedef typename Format::Wide Wide;
  static constexpr int kRun = 16 / sizeof(T), kRows = Tile::kRows, kColumns = 2;
  static constexpr int kTeamThreads = 32 * Tile::kWarpsDeep, kTeams = Tile::kThreads / kTeamThreads;
  static constexpr int kRoundDepth = Tile::kLoads * kTeamThreads * kRun;

  Vec<T, kRun> weights[Tile::kLoads][kColumns];

  // The result that a thread finishes, if it is one of the block's first.
  static INLINE u32 row() { return threadIdx.x / (kTeams * kColumns); }
  static INLINE u32 column() { return column_of(threadIdx.x / kColumns % kTeams, threadIdx.x % kColumns); }

  static INLINE u32 column_of(u32 team, u32 member) {
    return column_of_pair<Tile::kPartnerDistance>(blockIdx.x * kTeams + team, member);
  }

  template <class Value>
  static INLINE Value from_partner(Value own) {
    return (Value)__shfl_xor_sync(kAllLanes, +own, 1);
  }

  static INLINE u32 depth_of(u32 first, int load) {
    return first + (load * kTeamThreads + threadIdx.x % kTeamThreads) * kRun;
  }
  static INLINE bool is_within(u32 depth) { return Tile::kDepth % kRoundDepth == 0 || depth < Tile::kDepth; }

  INLINE void fetch(const T* matrix, u32 first) {
    UNROLL for (int c = 0; c < kColumns; ++c) {
      const u32 own = column_of(threadIdx.x / kTeamThreads, c);
      const T* const start = matrix + (i64)min(own, Tile::kColumns - 1u) * Tile::kColumnStride;
      LANES(Tile::kLoads) {
        const T* const from = start + depth_of(first, l);
        if (is_within(depth_of(first, l)))
          weights[l][c] = Tile::kIsConstant ? load_constant_once<kRun>(from) : load<kRun>(from);
      }
    }
  }

  // After fetch(matrix, 0). Returns the sum at row() and column().
  INLINE Wide multiply(const T* rows, const T* matrix) {
    Wide sums[kRows][kColumns] = {};
#pragma unroll 1
    for (u32 first = 0; first < Tile::kDepth; first += kRoundDepth) {
      if (first > 0) fetch(matrix, first);
      UNROLL for (int i = 0; i < Tile::kLoads; ++i) {
        if (!is_within(depth_of(first, i))) break;
        UNROLL for (int r = 0; r < kRows; ++r) {
          const auto values = widen<Format>(load<kRun>(rows + r * Tile::kRowStride + depth_of(first, i)));
          UNROLL for (int c = 0; c < kColumns; ++c) LANES(kRun) sums[r][c] +=
              values[l] * Format::widen(weights[i][c][l]);
        }
      }
    }

    __shared__ Wide parts[kRows * kTeams * kColumns][Tile::kWarpsDeep];
    UNROLL for (int r = 0; r < kRows; ++r) {
      UNROLL for (int c = 0; c < kColumns; ++c) {
        const Wide sum = sum_of_lanes<32>(sums[r][c]);
        if (lane_id() == 0)
          parts[(r * kTeams + threadIdx.x / kTeamThreads) * kColumns + c][warp_id() % Tile::kWarpsDeep] = sum;
      }
    }
    __syncthreads();
    Wide total = 0;
    if (row() < kRows) LANES(Tile::kWarpsDeep) total += parts[threadIdx.x][l];
    return total;
  }
};
