// What the kernels of attention know of a row of scores.
#pragma once

#include "formats.cuh"
#include "warp.cuh"

INLINE f32 infinity() { return __uint_as_float(0x7f800000u); }

// What a mask does to one score. One that is not seen counts as 0, even if it is a NaN.
struct __align__(8) Bias {
  f32 offset;
  bool is_seen;
};

// The keys outside [begin, end) have no weight. Unless `is_biased`, those within keep their scores.
struct __align__(16) KeyRange {
  int begin;
  int end;
  bool is_biased;
};

// Where a mask hides the whole window, its biases decide.
INLINE KeyRange within_window(KeyRange unmasked, int begin, int end, int keys) {
  const KeyRange both{max(unmasked.begin, begin), min(unmasked.end, end), unmasked.is_biased};
  return both.begin < both.end ? both : KeyRange{max(begin, 0), min(end, keys), true};
}

// Over some of the keys: about the largest score, and the sum of 2^(score - shift).
struct __align__(8) SoftmaxState {
  f32 shift;
  f32 total;
};

// What to subtract from scores. While every key is masked, that keeps their weights at 0.
INLINE f32 shift_for(f32 largest) { return largest == -infinity() ? 0 : largest; }

// With kGuarded, a row whose softmax is NaN has weights of 0. So a NaN reaches its total, but not its sums.
template <bool kGuarded>
INLINE f32 guarded(f32 weight) {
  return kGuarded ? fmaxf(weight, 0) : weight;
}

template <bool kGuarded>
INLINE f32 normalized(f32 sum, f32 total) {
  return sum * (kGuarded && !(total > 0) ? 0 : 1 / total);
}

// One column of a row's result, over some of the keys.
struct SoftmaxPart {
  SoftmaxState state;
  f32 sum;
};

template <bool kGuarded, int kCount, class PartAt>
INLINE SoftmaxPart join_parts(PartAt part_at) {
  SoftmaxPart parts[kCount], joined{{-infinity(), 0}, 0};
  LANES(kCount) parts[l] = part_at(l);
  LANES(kCount) joined.state.shift = fmaxf(joined.state.shift, parts[l].state.shift);
  LANES(kCount) {
    const f32 weight = quick_exp2(parts[l].state.shift - shift_for(joined.state.shift));
    joined.state.total += weight * parts[l].state.total;
    joined.sum += guarded<kGuarded>(weight) * parts[l].sum;
  }
  return joined;
}

// For a block that joins the splits of one row's keys, as in Flash-Decoding (Dao et al., 2023). All its loads
// are in flight at once.
template <class Tiles, int kWarps, int kMostSplits, class Epilogue>
INLINE void join_splits(const SoftmaxState* states, const f32* sums, int splits, Epilogue epilogue) {
  constexpr int kColumns = (Tiles::kWidth + 31) / 32, kOwn = kMostSplits / kWarps;
  __shared__ f32 parts[kWarps][32 * kColumns];
  const auto state_of = [&](int split) {
    return split < splits ? states[split] : SoftmaxState{-infinity(), 0};
  };
  SoftmaxState all[kMostSplits / 32];
  LANES(kMostSplits / 32) all[l] = state_of(32 * l + lane_id());
  f32 own_shifts[kOwn], own_sums[kOwn][kColumns];
  UNROLL for (int i = 0; i < kOwn; ++i) {
    const int split = i * kWarps + warp_id();
    own_shifts[i] = state_of(split).shift;
    LANES(kColumns) {
      const int column = 32 * l + lane_id();
      own_sums[i][l] = split < splits && column < Tiles::kWidth ? sums[split * Tiles::kWidth + column] : 0;
    }
  }

  f32 largest = -infinity(), total = 0, own[kColumns] = {};
  LANES(kMostSplits / 32) largest = fmaxf(largest, all[l].shift);
  const f32 shift = shift_for(most_of_lanes<32>(largest));
  LANES(kMostSplits / 32) total += all[l].total * quick_exp2(all[l].shift - shift);
  total = sum_of_lanes<32>(total);
  UNROLL for (int i = 0; i < kOwn; ++i) {
    const f32 weight = guarded<Tiles::kGuarded>(quick_exp2(own_shifts[i] - shift));
    LANES(kColumns) own[l] += weight * own_sums[i][l];
  }
  LANES(kColumns) parts[warp_id()][32 * l + lane_id()] = own[l];
  __syncthreads();
  for (int column = threadIdx.x; column < Tiles::kWidth; column += 32 * kWarps) {
    f32 sum = 0;
    LANES(kWarps) sum += parts[l][column];
    epilogue(column, narrow<typename Tiles::Format>(Vec<f32, 1>{{normalized<Tiles::kGuarded>(sum, total)}}));
  }
}

// Where rows are many, a thread joins kColumns of one by itself. `sums` points to its first.
template <class Tiles, int kColumns>
INLINE Vec<typename Tiles::Format::Stored, kColumns> join_columns(const SoftmaxState* states, const f32* sums,
                                                                  int splits) {
  f32 largest = -infinity(), total = 0;
#pragma unroll 4
  for (int split = 0; split < splits; ++split) largest = fmaxf(largest, states[split].shift);
  Vec<f32, kColumns> joined{};
#pragma unroll 4
  for (int split = 0; split < splits; ++split) {
    const SoftmaxState state = states[split];
    const Vec<f32, kColumns> part = load<kColumns>(sums + split * Tiles::kWidth);
    const f32 weight = quick_exp2(state.shift - shift_for(largest));
    total += weight * state.total;
    LANES(kColumns) joined[l] += guarded<Tiles::kGuarded>(weight) * part[l];
  }
  LANES(kColumns) joined[l] = normalized<Tiles::kGuarded>(joined[l], total);
  return narrow<typename Tiles::Format>(joined);
}

// For a warp that finds which keys one row of a mask leaves. Beside an offset above kVisible, and any
// plausible scores, one of kHidden or less has a weight of exactly 0.
template <class BiasOf>
INLINE KeyRange measure_mask_row(int keys, BiasOf bias_of) {
  constexpr f32 kHidden = -6e4f, kVisible = -1e4f;
  int begin = keys, end = 0, untouched = 0;
  f32 largest = -infinity();
#pragma unroll 8
  for (int key = lane_id(); key < keys; key += 32) {
    const Bias bias = bias_of(key);
    if (bias.offset <= kHidden) continue;
    begin = min(begin, key);
    end = key + 1;
    largest = fmaxf(largest, bias.offset);
    untouched += bias.offset == 0 && bias.is_seen;
  }
  begin = least_of_lanes<32>(begin);
  end = most_of_lanes<32>(end);
  const bool is_biased = sum_of_lanes<32>(untouched) < end - begin;
  return most_of_lanes<32>(largest) > kVisible ? KeyRange{begin, end, is_biased} : KeyRange{0, keys, true};
}

// A warp copies a row of halves, and repeats the last up to a whole run.
template <class ElementOf>
INLINE void align_mask_row(u16* aligned, int keys, ElementOf element_of) {
  constexpr int kRun = 8;
  for (int first = lane_id() * kRun; first < keys; first += 32 * kRun) {
    Vec<u16, kRun> run;
    LANES(kRun) run[l] = element_of(min(first + (int)l, keys - 1));
    store(aligned + first, run);
  }
}
