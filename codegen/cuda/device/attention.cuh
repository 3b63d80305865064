// Attention with the online softmax of FlashAttention (Dao et al., 2022): the scores never reach global
// memory. A block takes some rows of queries, and brings the keys and values through shared memory in tiles,
// the next while it works on this one.
//
// codegen/cuda/attention.cpp writes `Tiles`, and the functions that find a query, a bias and a result.
#pragma once

#include "async_copy.cuh"
#include "attention_rows.cuh"

// The rows and keys of one block. Late rows see the most keys under a causal mask, so they go first.
template <class Tiles>
struct AttentionBlock {
  int rows, keys;
  int first_row, split, first_key, end_key;
  u32 batch;

  INLINE AttentionBlock(int rows, int keys, u32 splits, int split_keys) : rows(rows), keys(keys) {
    const u32 row_tiles = ((u32)rows + Tiles::kRows - 1) / Tiles::kRows;
    u32 rest = blockIdx.x;
    first_row = (row_tiles - 1 - rest % row_tiles) * Tiles::kRows;
    rest /= row_tiles;
    split = Tiles::kSplitsKeys ? rest % splits : 0;
    batch = Tiles::kSplitsKeys ? rest / splits : rest;
    first_key = split * split_keys;
    end_key = min(keys, first_key + split_keys);
  }

  // Spare rows repeat the last one.
  INLINE int row(int within) const { return min(first_row + within, rows - 1); }
};

// Copies kRows rows of kWidth elements to shared memory, with zeros up to kPadded and from row `valid_rows`
// on.
template <class Tiles, int kRows, int kWidth, int kPadded, int kPitch, class T, class RowStart>
INLINE void fetch_tile(T* tile, int valid_rows, RowStart row_start) {
  constexpr int kRun = Tiles::kRun, kRuns = kPadded / kRun;
  const auto fetch_run = [&](u32 number) {
    const int row = number / kRuns, column = number % kRuns * kRun;
    const bool valid = row < valid_rows && (kWidth == kPadded || column < kWidth);
    const T* const from = valid ? row_start(row) + column : row_start(0);
    if constexpr (kRun > 1) {
      copy_async(tile + row * kPitch + column, from, valid);
    } else {
      tile[row * kPitch + column] = valid ? *from : 0;
    }
  };
  if constexpr (kRun > 1 && kRows * kRuns % Tiles::kThreads == 0) {
    LANES(kRows * kRuns / Tiles::kThreads) fetch_run(l * Tiles::kThreads + threadIdx.x);
  } else {
    for (u32 number = threadIdx.x; number < kRows * kRuns; number += Tiles::kThreads) fetch_run(number);
  }
}

// The keys that any row of a block sees, and those that all of them do.
struct BlockKeys {
  KeyRange any;
  KeyRange all;

  template <class Tiles, class RangeOf>
  INLINE BlockKeys(const AttentionBlock<Tiles>& block, RangeOf range_of) {
    any = all = range_of(block.first_row);
    if constexpr (Tiles::kRangesVary) {
      for (int within = lane_id(); within < Tiles::kRows; within += 32) {
        const KeyRange own = range_of(block.row(within));
        any = {min(any.begin, own.begin), max(any.end, own.end), any.is_biased || own.is_biased};
        all = {max(all.begin, own.begin), min(all.end, own.end)};
      }
      any = {least_of_lanes<32>(any.begin), most_of_lanes<32>(any.end),
             Tiles::kHasBias && most_of_lanes<32>(+any.is_biased) != 0};
      all = {most_of_lanes<32>(all.begin), least_of_lanes<32>(all.end)};
    }
    any.begin = max(any.begin / Tiles::kKeys * Tiles::kKeys, block.first_key);
    any.end = min(any.end, block.end_key);
  }
};

template <class Tiles, class Products>
struct Attention {
  typedef typename Tiles::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kKeys = Tiles::kKeys, kRows = Products::kRows;
  static constexpr int kStageElements = kKeys * (Tiles::kKeyPitch + Tiles::kValuePitch);
  static constexpr int kBiasesPerThread = (kKeys + Tiles::kThreads - 1) / Tiles::kThreads;

  // Without a bias the scores stay unscaled, and the exponential applies the scale.
  static constexpr bool kScalesScores = Tiles::kHasBias || !Tiles::kScaleIsPositive;
  static INLINE f32 late_scale() { return kScalesScores ? 1 : Tiles::scale(); }

  const AttentionBlock<Tiles>& block;
  Products products;
  f32 largest[kRows];
  f32 total[kRows];  // of this thread's keys alone, until the end

  // Shared memory holds the queries, two stages of keys and values, two of the keys' biases, and scratch.
  static INLINE T* queries() { return (T*)dynamic_shared(); }
  static INLINE T* own_queries() { return queries() + warp_id() * Tiles::kWarpRows * Tiles::kQueryPitch; }
  static INLINE T* keys(int stage) {
    return queries() + Tiles::kRows * Tiles::kQueryPitch + stage * kStageElements;
  }
  static INLINE T* values(int stage) { return keys(stage) + kKeys * Tiles::kKeyPitch; }
  static INLINE Bias* key_biases(int stage) { return (Bias*)keys(2) + stage * kKeys; }
  static INLINE u8* scratch() { return (u8*)key_biases(2); }

  static INLINE int within_block(int r) { return warp_id() * Tiles::kWarpRows + Products::row(r); }

  INLINE explicit Attention(const AttentionBlock<Tiles>& block) : block(block) {
    LANES(kRows) largest[l] = -infinity();
    LANES(kRows) total[l] = 0;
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

      products.score_keys(own_queries(), keys(stage));
      if (Tiles::kHasBias && seen.any.is_biased) {
        add_bias(first, stage, bias_of);
      } else if (kScalesScores) {
        UNROLL for (int r = 0; r < kRows; ++r) LANES(Products::kScores) scale(products.score(r, l));
      }
      if (first < seen.all.begin || first + kKeys > seen.all.end) hide_keys(first, range_of);
      UNROLL for (int r = 0; r < kRows; ++r) turn_scores_into_weights(r);
      products.mix_values(values(stage), scratch());
    }
    wait_for_copies<0>();
    LANES(kRows) total[l] = sum_of_lanes<Products::kLanesPerRow>(total[l]);
  }

  // Never contracted with the subtraction of the largest score, which could then leave more than 0.
  static INLINE void scale(f32& score) { score = __fmul_rn(score, Tiles::scale()); }

  template <class BiasOf>
  INLINE void add_bias(int first, int stage, BiasOf bias_of) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = block.row(within_block(r));
      LANES(Products::kScores) {
        const int key = Products::key(l);
        const Bias bias =
            Tiles::kRowsShareBias ? key_biases(stage)[key] : bias_of(row, min(first + key, block.keys - 1));
        f32& score = products.score(r, l);
        score = Tiles::kHidesScores && !bias.is_seen ? bias.offset : score * Tiles::scale() + bias.offset;
      }
    }
  }

  template <class RangeOf>
  INLINE void hide_keys(int first, RangeOf range_of) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const KeyRange range = range_of(block.row(within_block(r)));
      LANES(Products::kScores) {
        const int key = first + Products::key(l);
        if (key < range.begin || key >= range.end) products.score(r, l) = -infinity();
      }
    }
  }

  INLINE void turn_scores_into_weights(int r) {
    f32 most = largest[r];
    LANES(Products::kScores) most = fmaxf(most, products.score(r, l));
    most = most_of_lanes<Products::kLanesPerRow>(most);
    const f32 shift = shift_for(most);
    const f32 decay = Products::exponential(largest[r] - shift, late_scale());
    largest[r] = most;
    total[r] *= decay;
    LANES(Products::kSums) products.sum(r, l) *= guarded<Tiles::kGuarded>(decay);
    LANES(Products::kScores) {
      const f32 weight = Products::exponential(products.score(r, l) - shift, late_scale());
      total[r] += weight;
      products.score(r, l) = guarded<Tiles::kGuarded>(weight);
    }
  }

  // The results take the place of the warp's queries, from where they leave in whole runs.
  template <class Epilogue>
  INLINE void finish(Epilogue epilogue) {
    constexpr int kAdjacent = Products::kAdjacentSums, kRuns = Tiles::kWidth / Tiles::kRun;
    __syncwarp();
    UNROLL for (int r = 0; r < kRows; ++r) {
      UNROLL for (int c = 0; c < Products::kSums; c += kAdjacent) {
        Vec<f32, kAdjacent> results;
        LANES(kAdjacent) results[l] = normalized<Tiles::kGuarded>(products.sum(r, c + l), total[r]);
        store(own_queries() + Products::row(r) * Tiles::kQueryPitch + Products::column(c),
              narrow<Format>(results));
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

  // Leaves this split's part of each row for join_splits(), as [batch][row][split].
  INLINE void save_split(SoftmaxState* states, f32* sums, int splits) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = block.first_row + within_block(r);
      if (row >= block.rows) continue;
      const i64 part = ((i64)block.batch * block.rows + row) * splits + block.split;
      if (lane_id() % Products::kLanesPerRow == 0) states[part] = {largest[r] * late_scale(), total[r]};
      LANES(Products::kSums) {
        const int column = Products::column(l);
        if (column < Tiles::kWidth) sums[part * Tiles::kWidth + column] = products.sum(r, l);
      }
    }
  }
};
