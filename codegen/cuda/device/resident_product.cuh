// One row by a matrix that a block holds for all the turns of a loop. A team of neighbouring lanes takes four
// columns, and its lanes take runs of four terms in turn. The first runs stay in registers, and the others in
// shared memory. Each block of a cluster has kOwnColumns of the matrix.
//
// `Sizes` has a Format, kDepth, kColumns, kOwnColumns, kBlocks, kTeam, kRuns, kRunsInRegisters, kThreads and
// kLoadsRuns.
#pragma once

#include "async_copy.cuh"
#include "cluster.cuh"
#include "formats.cuh"
#include "warp.cuh"

template <class Sizes>
struct ResidentProduct {
  typedef typename Sizes::Format Format;
  typedef typename Format::Stored T;
  static constexpr u32 kTeam = Sizes::kTeam, kHeld = Sizes::kRunsInRegisters;

  Vec<f32, 4> held[kHeld > 0 ? kHeld : 1][4];
  Vec<T, 4>* others;

  static INLINE u32 first_own_column() { return threadIdx.x / kTeam * 4; }
  static INLINE u32 first_column() {
    return blockIdx.x % Sizes::kBlocks * Sizes::kOwnColumns + first_own_column();
  }
  static INLINE u32 first_term(u32 run) { return (run * kTeam + threadIdx.x % kTeam) * 4; }

  // Whose sum the thread gets, and whether it is the one to go on with that.
  static INLINE u32 column() { return first_column() + threadIdx.x % 2 * 2 + threadIdx.x / 2 % 2; }
  static INLINE bool is_live() {
    return threadIdx.x % kTeam < 4 && first_own_column() < Sizes::kOwnColumns && column() < Sizes::kColumns;
  }

  INLINE Vec<T, 4>& other(u32 run, u32 column) const {
    return others[((run - kHeld) * 4 + column) * Sizes::kThreads + threadIdx.x];
  }

  INLINE ResidentProduct(const T* matrix, u32 term_stride, u32 column_stride, u32 shared_offset)
      : others((Vec<T, 4>*)(dynamic_shared() + shared_offset)) {
    UNROLL for (u32 run = 0; run < Sizes::kRuns; ++run) UNROLL for (u32 i = 0; i < 4; ++i) {
      const u32 term = first_term(run), column = first_column() + i;
      const T* const from = matrix + (term * term_stride + column * column_stride);
      Vec<T, 4> weights{};
      if constexpr (Sizes::kLoadsRuns) {
        weights = Fetched<T, 4>::from(from, column < Sizes::kColumns && term < Sizes::kDepth).elements();
      } else {
        LANES(4) if (column < Sizes::kColumns && term + l < Sizes::kDepth) weights[l] = from[l * term_stride];
      }
      if (run < kHeld) {
        held[run][i] = widen<Format>(weights);
      } else {
        other(run, i) = weights;
      }
    }
  }

  // The row is in shared memory, with zeros after it to the end of the last run.
  INLINE f32 multiply(const T* row) const {
    f32 sums[4] = {};
    UNROLL for (u32 run = 0; run < Sizes::kRuns; ++run) {
      const Vec<f32, 4> terms = widen<Format>(load<4>(row + first_term(run)));
      UNROLL for (u32 i = 0; i < 4; ++i) {
        const Vec<f32, 4> weights = run < kHeld ? held[run][i] : widen<Format>(other(run, i));
        LANES(4) sums[i] = fmaf(terms[l], weights[l], sums[i]);
      }
    }
    // Each exchange halves the columns that a lane has.
    const auto keep_one = [](f32 first, f32 second, u32 flip) {
      const bool keeps_second = threadIdx.x & flip;
      return (keeps_second ? second : first) +
             __shfl_xor_sync(kAllLanes, keeps_second ? first : second, flip);
    };
    const f32 even = keep_one(sums[0], sums[2], 1);
    f32 total = keep_one(even, keep_one(sums[1], sums[3], 1), 2);
    UNROLL for (u32 flip = 4; flip < kTeam; flip *= 2) total += __shfl_xor_sync(kAllLanes, total, flip);
    return total;
  }
};

// At the same place in the shared memory of each block.
template <u32 kBlocks, class T, class Value>
INLINE void store_in_cluster(T* own, Value value) {
  LANES(kBlocks) * in_block(own, l) = value;
}
