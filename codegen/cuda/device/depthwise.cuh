// A depthwise convolution with channels last. A thread takes kLanes channels of kPixels neighbouring pixels
// of a line, which share their weights and most of their inputs. A block takes kGroups such groups of
// channels, and goes down the image, so that the lines that its threads share meet in the first-level cache.
// The channels are those of the result; kMultiplier neighbours come from one of the input.
#pragma once

#include "formats.cuh"

// They are constants unless they vary from run to run.
struct ImageSides {
  u32 depth, height, width;
};

template <class Tile>
struct Depthwise {
  typedef typename Tile::Format Format;
  typedef typename Format::Stored T;
  static constexpr int kLanes = Tile::kLanes, kPixels = Tile::kPixels;
  static constexpr int kTaps = Tile::kTapsDeep * Tile::kTapsDown * Tile::kTapsAcross,
                       kBlockChannels = Tile::kGroups * kLanes;
  static constexpr int kStagedTaps = Tile::kStagedLines * Tile::kTapsAcross;
  static constexpr int kInputChannels = Tile::kChannels / Tile::kMultiplier,
                       kInputLanes = (kLanes + Tile::kMultiplier - 1) / Tile::kMultiplier;
  static constexpr int kMostUnrolledTaps = 7;
  static constexpr int span_of(int taps) {
    return (kPixels - 1) * Tile::kStrideAcross + (taps - 1) * Tile::kDilationAcross + 1;
  }
  typedef Vec<typename Format::Wide, kLanes> Sums;

  const ImageSides from, to;
  u32 first_channel, channel, image, z, y, first_x;
  Sums sums[kPixels] = {};

  INLINE Depthwise(ImageSides from, ImageSides to) : from(from), to(to) {
    constexpr u32 kChannelBlocks = (Tile::kChannels + kBlockChannels - 1) / kBlockChannels;
    const u32 strips = (to.width + kPixels - 1) / kPixels;
    first_channel = blockIdx.x % kChannelBlocks * kBlockChannels;
    channel = first_channel + threadIdx.x % Tile::kGroups * kLanes;
    const u32 strip =
        blockIdx.x / kChannelBlocks * (Tile::kThreads / Tile::kGroups) + threadIdx.x / Tile::kGroups;
    y = strip % to.height;
    first_x = strip / to.height % strips * kPixels;
    z = strip / to.height / strips % to.depth;
    image = strip / to.height / strips / to.depth;
  }

  static constexpr bool kFillsBlocks = Tile::kChannels % kBlockChannels == 0;
  INLINE bool is_spare() const { return !kFillsBlocks && channel >= Tile::kChannels; }

  // As [tap][group]. The extra group spreads the transposing stores over the banks.
  static INLINE Sums& weights_of(int tap, int group) {
    __shared__ Sums staged[kStagedTaps][Tile::kGroups + 1];
    return staged[tap][group];
  }

  // `weights` are [channel][tap].
  INLINE void stage_weights(const T* weights, u32 first_tap = 0) const {
    const u32 channels =
        kFillsBlocks ? kBlockChannels : minimum<u32>(kBlockChannels, Tile::kChannels - first_channel);
#pragma unroll 4
    for (u32 i = threadIdx.x; i < channels * kStagedTaps; i += Tile::kThreads) {
      const u32 own = i / kStagedTaps, tap = i % kStagedTaps;
      const u32 place = kStagedTaps == kTaps ? i : own * kTaps + minimum<u32>(first_tap + tap, kTaps - 1);
      weights_of(tap, own / kLanes)[own % kLanes] = Format::widen(weights[first_channel * kTaps + place]);
    }
    __syncthreads();
  }

  template <int kCount>
  INLINE void add_taps(const T* input, int deep, int down, int first_tap) {
    constexpr int kSpan = span_of(kCount);
    const int slice = (int)z * Tile::kStrideDeep + deep * Tile::kDilationDeep - Tile::kAhead;
    const int line = (int)y * Tile::kStrideDown + down * Tile::kDilationDown - Tile::kAbove;
    const int left = (int)first_x * Tile::kStrideAcross + first_tap * Tile::kDilationAcross - Tile::kLeft;
    const i64 plane = (i64)image * from.depth + slice;
    const T* const start = input + ((plane * from.height + line) * from.width + left) * kInputChannels +
                           channel / Tile::kMultiplier;
    const bool has_line = (u32)slice < from.depth && (u32)line < from.height;
    const int line_of_taps = deep * Tile::kTapsDown + down;
    const int staged_line = kStagedTaps == kTaps ? line_of_taps : line_of_taps % Tile::kStagedLines;
    Fetched<T, kInputLanes> pixels[kSpan];
    UNROLL for (int i = 0; i < kSpan; ++i) {
      const bool is_inside = has_line && (u32)(left + i) < from.width;
      pixels[i] = Fetched<T, kInputLanes>::from(start + i * kInputChannels, is_inside);
    }
    UNROLL for (int across = 0; across < kCount; ++across) {
      const Sums weight =
          weights_of(staged_line * Tile::kTapsAcross + first_tap + across, threadIdx.x % Tile::kGroups);
      UNROLL for (int x = 0; x < kPixels; ++x) {
        const auto value =
            widen<Format>(pixels[x * Tile::kStrideAcross + across * Tile::kDilationAcross].elements());
        LANES(kLanes) sums[x][l] += value[l / Tile::kMultiplier] * weight[l];
      }
    }
  }

  INLINE void add_line(const T* input, int deep, int down) {
    constexpr int kRun = Tile::kRunTaps, kWhole = Tile::kTapsAcross / kRun * kRun;
    if constexpr (kWhole == kRun || kWhole <= kMostUnrolledTaps) {
      LANES(kWhole / kRun) add_taps<kRun>(input, deep, down, l * kRun);
    } else {
#pragma unroll 1
      for (int tap = 0; tap < kWhole; tap += kRun) add_taps<kRun>(input, deep, down, tap);
    }
    if constexpr (kWhole < Tile::kTapsAcross) add_taps<Tile::kTapsAcross - kWhole>(input, deep, down, kWhole);
  }

  // A small window has all its loads in flight at once. The lines of a large one have work enough to hide
  // theirs.
  INLINE void add_slice(const T* input, int deep) {
    if constexpr (Tile::kTapsDown * span_of(Tile::kTapsAcross) <= 36) {
      LANES(Tile::kTapsDown) add_line(input, deep, l);
    } else {
#pragma unroll 1
      for (int down = 0; down < Tile::kTapsDown; ++down) add_line(input, deep, down);
    }
  }

  INLINE void convolve(const T* input) {
#pragma unroll 1
    for (int deep = 0; deep < Tile::kTapsDeep; ++deep) add_slice(input, deep);
  }

  // For a window whose weights do not fit at once. The first are staged already, and all threads take part.
  INLINE void convolve_in_stages(const T* input, const T* weights, bool is_live) {
#pragma unroll 1
    for (int line = 0; line < Tile::kTapsDeep * Tile::kTapsDown; ++line) {
      if (line > 0 && line % Tile::kStagedLines == 0) {
        __syncthreads();
        stage_weights(weights, line * Tile::kTapsAcross);
      }
      if (is_live) add_line(input, line / Tile::kTapsDown, line % Tile::kTapsDown);
    }
  }
};
