// The online softmax of FlashAttention (Dao et al., 2022): a block takes some rows of queries, and their
// scores come a tile of keys at a time and never reach global memory.
//
// codegen/cuda/attention.cpp writes `Tiles`, and the functions that find a query, a bias and a result.
#pragma once

#include "attention_rows.cuh"

// Its error is about 3e-7, however small the result.
INLINE f32 rough_tanh(f32 x) { return 1 - 2 * quick_reciprocal(quick_exp2(x * 2.88539008f) + 1); }

// The rows and keys of one task. A line is one batch, or one split of its keys. Late rows see the most keys
// under a causal mask, so they go first, among a section of lines whose keys fit the cache together. Without
// sections, a line's last tile of rows is followed by its first, and so on, which makes pairs of equal work.
template <class Tiles>
struct AttentionBlock {
  int rows, keys;
  int first_row, split, first_key, end_key;
  u32 batch;

  INLINE AttentionBlock(u32 number, u32 lines, u32 section, int rows, int keys, u32 splits, int split_keys)
      : rows(rows), keys(keys) {
    const u32 row_tiles = ((u32)rows + Tiles::kRows - 1) / Tiles::kRows;
    u32 line, tile;
    if (section == 0) {
      line = number / row_tiles;
      const u32 within = number % row_tiles;
      tile = within % 2 == 0 ? row_tiles - 1 - within / 2 : within / 2;
    } else {
      const u32 first_line = number / (section * row_tiles) * section;
      const u32 within = number - first_line * row_tiles, width = min(section, lines - first_line);
      line = first_line + within % width;
      tile = row_tiles - 1 - within / width;
    }
    first_row = tile * Tiles::kRows;
    split = Tiles::kSplitsKeys ? line % splits : 0;
    batch = Tiles::kSplitsKeys ? line / splits : line;
    first_key = split * split_keys;
    end_key = min(keys, first_key + split_keys);
  }

  // Among the splits' parts of all rows, which lie as [batch][row][split].
  INLINE i64 part(int row, int splits) const { return ((i64)batch * rows + row) * splits + split; }

  // Spare rows repeat the last one.
  INLINE int row(int within) const { return min(first_row + within, rows - 1); }
};

// The keys that any row of a block sees, and those that all of them do.
struct BlockKeys {
  KeyRange any;
  KeyRange all;

  template <class Tiles, class RangeOf>
  INLINE BlockKeys(const AttentionBlock<Tiles>& block, RangeOf range_of) {
    any = all = range_of(block.first_row);
    if constexpr (Tiles::kRangesSlide) {
      // Without shuffles the compiler knows that all lanes agree, and keeps the loops in uniform registers.
      const KeyRange last = range_of(block.row(Tiles::kRows - 1));
      any = {any.begin, last.end, Tiles::kHasBias};
      all = {last.begin, all.end};
    } else if constexpr (Tiles::kRangesVary) {
      for (int within = lane_id(); within < Tiles::kRows; within += 32) {
        const KeyRange own = range_of(block.row(within));
        any = {min(any.begin, own.begin), max(any.end, own.end), any.is_biased || own.is_biased};
        all = {max(all.begin, own.begin), min(all.end, own.end)};
      }
      any = {least_of_lanes<32>(any.begin), most_of_lanes<32>(any.end),
             Tiles::kHasBias && most_of_lanes<32>(+any.is_biased) != 0};
      all = {most_of_lanes<32>(all.begin), least_of_lanes<32>(all.end)};
    }
    constexpr int kTileKeys = Tiles::kKeys * Tiles::kKeyWarps;
    any.begin = max(any.begin / kTileKeys * kTileKeys, block.first_key);
    any.end = min(any.end, block.end_key);
  }
};

// For the rows of which a thread holds scores and sums in `Products`. Exponents are to the base 2.
template <class Tiles, class Products>
struct OnlineSoftmax {
  static constexpr int kRows = Products::kRows;
  static constexpr f32 kLog2E = 1.44269504f;

  // A row's shift follows its largest score only when that leads by this much, so most tiles rescale nothing.
  static constexpr f32 kMostLead = 6;

  // Beyond this, a product that is fused with subtracting its own rounded value leaves too much.
  static constexpr f32 kLargestFusedScore = 65536;

  Products products;
  f32 shift[kRows];
  f32 total[kRows];  // of this thread's keys alone
  f32 decay[kRows];  // of the sums so far

  static INLINE int within_block(int r) {
    return warp_id() / Tiles::kKeyWarps * Tiles::kWarpRows + Products::row(r);
  }

  INLINE OnlineSoftmax() { restart(); }

  // For other rows. Their sums are the caller's to clear.
  INLINE void restart() {
    LANES(kRows) shift[l] = -infinity();
    LANES(kRows) total[l] = 0;
  }

  // Turns the scores of the keys from `first` on into weights. add_biases() calls add_bias() for each.
  template <class RangeOf, class AddBiases>
  INLINE void weigh(const AttentionBlock<Tiles>& block, const BlockKeys& seen, int first, RangeOf range_of,
                    AddBiases add_biases) {
    for_each_score([](int, f32& score) { score = Tiles::squashed(score); });
    const bool is_biased = !Tiles::kScaleIsPositive || (Tiles::kHasBias && seen.any.is_biased);
    if (is_biased) add_biases();
    if (first < seen.all.begin || first + Tiles::kKeys > seen.all.end) hide_keys(block, first, range_of);
    exponentiate(is_biased ? 1 : Tiles::scale() * kLog2E);
  }

  // Comes between weigh() and adding that tile's values.
  INLINE void rescale_sums() {
    UNROLL for (int r = 0; r < kRows; ++r) {
      if (decay[r] != 1) LANES(Products::kSums) products.sum(r, l) *= guarded<Tiles::kGuarded>(decay[r]);
    }
  }

  INLINE f32 whole_total(int r) const { return sum_of_lanes<Products::kLanesPerRow>(total[r]); }
  INLINE f32 normalizer(int r) const { return normalized<Tiles::kGuarded>(1, whole_total(r)); }

  // kCount neighbouring sums of a row, from the thread's c-th on.
  template <int kCount>
  INLINE Vec<typename Tiles::Format::Stored, kCount> results(int r, int c, f32 normalizer) {
    Vec<f32, kCount> wide;
    LANES(kCount) wide[l] = products.sum(r, c + l) * normalizer;
    return narrow<typename Tiles::Format>(wide);
  }

  // Rounding towards zero keeps the lowest float finite, so a row that it masks wholly stays uniform.
  INLINE void add_bias(int r, int i, Bias bias) {
    f32& score = products.score(r, i);
    score = Tiles::kHidesScores && !bias.is_seen ? bias.offset : score * Tiles::scale() + bias.offset;
    score = __fmul_rz(score, kLog2E);
  }

  // bias_of() counts keys within the tile.
  template <class BiasOf>
  INLINE void add_each_bias(const AttentionBlock<Tiles>& block, BiasOf bias_of) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const int row = Tiles::kRowsShareBias ? 0 : block.row(within_block(r));
      LANES(Products::kScores) add_bias(r, l, bias_of(row, Products::key(l)));
    }
  }

 private:
  template <class RangeOf>
  INLINE void hide_keys(const AttentionBlock<Tiles>& block, int first, RangeOf range_of) {
    UNROLL for (int r = 0; r < kRows; ++r) {
      const KeyRange range = range_of(block.row(within_block(r)));
      // From the thread's first key, so that the others are constants and take no registers.
      const int origin = first + Products::key(0), begin = range.begin - origin, end = range.end - origin;
      LANES(Products::kScores) {
        const int key = Products::key(l) - Products::key(0);
        if ((Tiles::kHidesEarlyKeys && key < begin) || key >= end) products.score(r, l) = -infinity();
      }
    }
  }

  // The rows go through each step together, so that their latencies overlap.
  INLINE void exponentiate(f32 factor) {
    f32 largest[kRows];
    bool is_huge = false;
    UNROLL for (int r = 0; r < kRows; ++r) {
      largest[r] = products.score(r, 0);
      LANES(Products::kScores) largest[r] = fmaxf(largest[r], products.score(r, l));
      largest[r] = __fmul_rn(most_of_lanes<Products::kLanesPerRow>(largest[r]), factor);
      is_huge |= fabsf(largest[r]) > kLargestFusedScore;
    }
    if (is_huge) {
      for_each_score([&](int, f32& score) { score = __fmul_rn(score, factor); });
      factor = 1;
    }
    LANES(kRows) {
      const bool moves = largest[l] > shift[l] + kMostLead;
      decay[l] = moves ? quick_exp2(shift[l] - largest[l]) : 1;
      shift[l] = moves ? largest[l] : shift[l];
      total[l] *= decay[l];
    }
    for_each_score([&](int r, f32& score) {
      total[r] += score = quick_exp2(fmaf(score, factor, -shift_for(shift[r])));
    });
    bool has_nan = false;
    LANES(kRows) has_nan |= total[l] != total[l];
    if (Tiles::kGuarded && has_nan) for_each_score([](int, f32& score) { score = guarded<true>(score); });
  }

  template <class Visit>
  INLINE void for_each_score(Visit visit) {
    LANES(Products::kScores) UNROLL for (int r = 0; r < kRows; ++r) visit(r, products.score(r, l));
  }
};
