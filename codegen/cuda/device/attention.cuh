// Attention on any GPU. A block brings the keys and values through shared memory in tiles, the next while it
// works on this one. Its warps divide the rows, or if those are few, the keys of each tile.
#pragma once

#include "async_copy.cuh"
#include "attention_softmax.cuh"
#include "cluster.cuh"

// Copies kRows rows of kWidth elements to shared memory, with zeros up to kPadded and from row `valid_rows`
// on.
template <class Tiles, int kRows, int kWidth, int kPadded, int kPitch, class T, class RowStart>
INLINE void fetch_tile(T* tile, int valid_rows, RowStart row_start) {
  constexpr int kRun = Tiles::kRun, kRuns = kPadded / kRun;
  const auto fetch_run = [&](u32 number) {
    const int row = number / kRuns, column = number % kRuns * kRun;
    const bool valid = row < valid_rows && (kWidth == kPadded || column < kWidth);
    const T* const from = valid ? row_start(row) + column : row_start(0);
    T* const to = tile + row * kPitch + swizzled_column<kPitch, T>(row, column);
    if constexpr (kRun > 1) {
      copy_async(to, from, valid);
    } else {
      *to = valid ? *from : 0;
    }
  };
  if constexpr (kRun > 1 && kRows * kRuns % Tiles::kThreads == 0) {
    LANES(kRows * kRuns / Tiles::kThreads) fetch_run(l * Tiles::kThreads + threadIdx.x);
  } else {
    for (u32 number = threadIdx.x; number < kRows * kRuns; number += Tiles::kThreads) fetch_run(number);
  }
}

template <class Tiles, class Products>
struct Attention {
  typedef typename Tiles::Format::Stored T;
  static constexpr int kKeys = Tiles::kKeys * Tiles::kKeyWarps, kRows = Products::kRows,
                       kWidth = Tiles::kWidth;
  static constexpr int kStageElements = kKeys * (Tiles::kKeyPitch + Tiles::kValuePitch);
  static constexpr int kBiasesPerThread = (kKeys + Tiles::kThreads - 1) / Tiles::kThreads;

  const AttentionBlock<Tiles>& block;
  OnlineSoftmax<Tiles, Products> softmax;

  // Shared memory holds the queries, two stages of the keys' biases, scratch, and two stages of keys and
  // values. With one tile of keys, a launch may leave out the last.
  static INLINE T* queries() { return (T*)dynamic_shared(); }
  static INLINE T* own_queries() {
    return queries() + warp_id() / Tiles::kKeyWarps * Tiles::kWarpRows * Tiles::kQueryPitch;
  }
  static INLINE int own_first_key() { return warp_id() % Tiles::kKeyWarps * Tiles::kKeys; }
  static INLINE Bias* key_biases(int stage) {
    return (Bias*)(queries() + Tiles::kRows * Tiles::kQueryPitch) + stage * kKeys;
  }
  static INLINE u8* scratch() { return (u8*)key_biases(2); }
  static INLINE T* keys(int stage) { return (T*)(scratch() + Tiles::kScratchBytes) + stage * kStageElements; }
  static INLINE T* values(int stage) { return keys(stage) + kKeys * Tiles::kKeyPitch; }

  INLINE explicit Attention(const AttentionBlock<Tiles>& block) : block(block) {}

  // A cache of keys is mostly old, so it can be on its way while the previous kernel runs. Asking for it
  // row by row would cost more than it saves.
  template <class KeyAt, class ValueAt>
  INLINE void prefetch(KeyAt key_at, ValueAt value_at) const {
    const int first = block.first_key, count = min(block.end_key - first, 2 * kKeys);
    if (threadIdx.x > 0 || count <= 0) return;
    if (key_at(1) - key_at(0) == Tiles::kDepth)
      prefetch_bytes(key_at(first), count * Tiles::kDepth * sizeof(T));
    if (value_at(1) - value_at(0) == Tiles::kWidth)
      prefetch_bytes(value_at(first), count * Tiles::kWidth * sizeof(T));
  }

  template <class QueryAt, class KeyAt, class ValueAt, class RangeOf, class BiasOf>
  INLINE void attend(QueryAt query_at, KeyAt key_at, ValueAt value_at, RangeOf range_of, BiasOf bias_of) {
    fetch_tile<Tiles, Tiles::kRows, Tiles::kDepth, Tiles::kPaddedDepth, Tiles::kQueryPitch>(
        queries(), Tiles::kRows, [&](int within) { return query_at(block.row(within)); });
    const BlockKeys seen(block, range_of);

    Bias next_biases[kBiasesPerThread];
    const auto fetch = [&](int first, int stage) {
      fetch_tile<Tiles, kKeys, Tiles::kDepth, Tiles::kPaddedDepth, Tiles::kKeyPitch>(
          keys(stage), block.keys - first, [&](int key) { return key_at(first + key); });
      fetch_tile<Tiles, kKeys, Tiles::kWidth, Tiles::kPaddedWidth, Tiles::kValuePitch>(
          values(stage), block.keys - first, [&](int key) { return value_at(first + key); });
      if constexpr (Tiles::kRowsShareBias) {
        LANES(kBiasesPerThread) {
          next_biases[l] = bias_of(0, min(first + (int)(l * Tiles::kThreads + threadIdx.x), block.keys - 1));
        }
      }
    };
    if (seen.any.begin < seen.any.end) fetch(seen.any.begin, 0);
    commit_copies();

#pragma unroll 1
    for (int first = seen.any.begin, stage = 0; first < seen.any.end; first += kKeys, stage ^= 1) {
      if constexpr (Tiles::kRowsShareBias) {
        LANES(kBiasesPerThread) {
          const int key = l * Tiles::kThreads + threadIdx.x;
          if (key < kKeys) key_biases(stage)[key] = next_biases[l];
        }
      }
      wait_for_copies<0>();
      __syncthreads();
      if (first + kKeys < seen.any.end) fetch(first + kKeys, stage ^ 1);
      commit_copies();

      const int own = own_first_key();
      softmax.products.score_keys(own_queries(), keys(stage) + own * Tiles::kKeyPitch);
      softmax.weigh(block, seen, first + own, range_of, [&] {
        softmax.add_each_bias(block, [&](int row, int key) {
          return Tiles::kRowsShareBias ? key_biases(stage)[own + key]
                                       : bias_of(row, min(first + own + key, block.keys - 1));
        });
      });
      softmax.rescale_sums();
      softmax.products.mix_values(values(stage) + own * Tiles::kValuePitch, scratch());
    }
    wait_for_copies<0>();
    if (seen.any.begin >= seen.any.end) __syncthreads();  // other warps' copies land among these results
  }

  // The results take the place of the warp's queries, from where they leave in whole runs.
  template <class Epilogue>
  INLINE void finish(Epilogue epilogue) {
    constexpr int kAdjacent = Products::kAdjacentSums, kRuns = Tiles::kWidth / Tiles::kRun;
    __syncwarp();
    UNROLL for (int r = 0; r < kRows; ++r) {
      const f32 normalizer = softmax.normalizer(r);
      UNROLL for (int c = 0; c < Products::kSums; c += kAdjacent) {
        store(own_queries() + Products::row(r) * Tiles::kQueryPitch + Products::column(c),
              softmax.template results<kAdjacent>(r, c, normalizer));
      }
    }
    __syncwarp();
#pragma unroll 4
    for (u32 run = lane_id(); run < Tiles::kWarpRows * kRuns; run += 32) {
      const int within = run / kRuns, column = run % kRuns * Tiles::kRun;
      const int row = block.first_row + warp_id() * Tiles::kWarpRows + within;
      if (row < block.rows)
        epilogue(row, column, load<Tiles::kRun>(own_queries() + within * Tiles::kQueryPitch + column));
    }
  }

  // Leaves this split's part of each row for a joining kernel.
  INLINE void save_split(SoftmaxState* states, f32* sums, int splits) {
    const i64 first = block.part(block.first_row, splits);
    if constexpr (Tiles::kKeyWarps == 1) return save_parts(states + first, sums + first * kWidth, splits);
    join_warps([&](u32 row, u32 column, SoftmaxPart part) {
      if (column == 0) states[first + row * splits] = part.state;
      sums[(first + row * splits) * kWidth + column] = part.sum;
    });
  }

  // Where the warps divide the keys, and the splits are the kBlocks of a cluster.
  template <int kBlocks, class Epilogue>
  INLINE void finish_with_cluster(Epilogue epilogue) {
    const auto give = [&](u32 row, u32 column, SoftmaxPart whole) {
      const Vec<f32, 1> result{{normalized<Tiles::kGuarded>(whole.sum, whole.state.total)}};
      epilogue(block.first_row + row, column, narrow<typename Tiles::Format>(result));
    };
    if constexpr (kBlocks == 1) {
      join_warps(give);
    } else {
      __shared__ SoftmaxState states[Tiles::kRows];
      join_warps([&](u32 row, u32 column, SoftmaxPart part) {
        if (column == 0) states[row] = part.state;
        *warp_sums(row, 0, column) = part.sum;
      });
      sync_cluster();
      for_each_result(block.split * Tiles::kThreads, kBlocks * Tiles::kThreads, [&](u32 row, u32 column) {
        give(row, column, join_parts<Tiles::kGuarded, kBlocks>([&](u32 rank) {
               return SoftmaxPart{*in_block(states + row, rank), *in_block(warp_sums(row, 0, column), rank)};
             }));
      });
      sync_cluster();
    }
  }

 private:
  // The warps' parts take the place of the keys.
  static INLINE SoftmaxState* warp_states(u32 row, u32 warp) {
    return (SoftmaxState*)keys(0) + row * Tiles::kKeyWarps + warp;
  }
  static INLINE f32* warp_sums(u32 row, u32 warp, u32 column) {
    return (f32*)warp_states(Tiles::kRows, 0) + (row * Tiles::kKeyWarps + warp) * kWidth + column;
  }

  template <class Visit>
  INLINE void for_each_result(u32 first, u32 step, Visit visit) const {
    const u32 count = min(Tiles::kRows, block.rows - block.first_row) * kWidth;
    for (u32 number = first + threadIdx.x; number < count; number += step)
      visit(number / kWidth, number % kWidth);
  }

  template <class Take>
  INLINE void join_warps(Take take) {
    __syncthreads();
    save_parts(warp_states(0, warp_id()), warp_sums(0, warp_id(), 0), Tiles::kKeyWarps);
    __syncthreads();
    for_each_result(0, Tiles::kThreads, [&](u32 row, u32 column) {
      take(row, column, join_parts<Tiles::kGuarded, Tiles::kKeyWarps>([&](u32 warp) {
             return SoftmaxPart{*warp_states(row, warp), *warp_sums(row, warp, column)};
           }));
    });
  }

  // The warp's, of which a row has `parts` in all.
  INLINE void save_parts(SoftmaxState* states, f32* sums, int parts) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = softmax.within_block(r);
      const f32 total = softmax.whole_total(r);
      if (block.first_row + row >= block.rows) continue;
      if (lane_id() % Products::kLanesPerRow == 0) states[row * parts] = {softmax.shift[r], total};
      LANES(Products::kSums) {
        const int column = Products::column(l);
        if (column < Tiles::kWidth) sums[row * parts * Tiles::kWidth + column] = softmax.products.sum(r, l);
      }
    }
  }
};
