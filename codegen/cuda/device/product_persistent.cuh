// Large products of halves on Hopper. A block stays on its multiprocessor and takes one tile after another,
// in three roles that overlap. One thread has slabs of both operands copied into a ring of stages. Two
// warpgroups each multiply half of the tile, and leave its sums, rounded, in shared memory. From there two
// more take them through the epilogue, so the tensor cores go on meanwhile.
//
// In `Tiles`, a half has kBands of 64 rows and kWidth columns, and the two lie kSideBySide or else one above
// the other. The depth is kTaps runs of kChannels.
#pragma once

#include "tensor_copies.cuh"

#ifdef __CUDACC_RTC__
INLINE f32 quick_tanh(f32 x) {
  f32 y;
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
#endif

INLINE f32 gelu_for_halves(f32 x) {
  const f32 half = x / 2;
  return half * quick_tanh(x * (x * x * 0.0356774081f + 0.797884561f)) + half;
}

template <class Tiles>
struct PersistentProduct {
  typedef typename Tiles::Format Format;
  static constexpr u32 kBands = Tiles::kBands, kWidth = Tiles::kWidth, kHeight = 64 * kBands,
                       kStages = Tiles::kStages;
  static constexpr u32 kTileHeight = Tiles::kSideBySide ? kHeight : 2 * kHeight,
                       kTileWidth = Tiles::kSideBySide ? 2 * kWidth : kWidth;
  static constexpr u32 kStageBytes = (kTileHeight + kTileWidth) * Panel::kRowBytes;
  static constexpr u32 kSlabsOfTap = (Tiles::kChannels + Panel::kColumns - 1) / Panel::kColumns,
                       kSlabs = Tiles::kTaps * kSlabsOfTap;
  static constexpr u32 kSumsPitch = kWidth + 8;

  // The tiles under way at once share their rows and columns, so that the cache holds those.
  static constexpr u32 kRowTilesTogether = 16;

  // A block starts with 96 for each thread, which its roles then trade.
  static constexpr bool kHasManySums = kBands * kWidth > 192;
  static constexpr int kCopyingRegisters = 32, kMultiplyingRegisters = kHasManySums ? 160 : 128,
                       kFewFinishingRegisters = 64;

  struct Barriers {
    u64 filled[kStages], emptied[kStages], summed[2], finished[2];
  };
  static INLINE u8* left_panel(u32 stage) { return Panel::first() + stage * kStageBytes; }
  static INLINE u8* right_panel(u32 stage) { return left_panel(stage) + kTileHeight * Panel::kRowBytes; }
  static INLINE u16* sums_of(u32 half) { return (u16*)left_panel(kStages) + half * kHeight * kSumsPitch; }
  static INLINE Barriers& barriers() { return *(Barriers*)sums_of(2); }

  static INLINE u32 top_of(u32 half) { return Tiles::kSideBySide ? 0 : half * kHeight; }
  static INLINE u32 left_of(u32 half) { return Tiles::kSideBySide ? half * kWidth : 0; }

  struct Tile {
    u32 batch, top, left;
  };

  struct Slab {
    u32 tap, channel;
    u8* panel;
    u64* barrier;
  };

  struct Sums {
    u32 half, lap;

    INLINE void wait() const { wait_for_phase(&barriers().summed[half], lap); }

    template <int kLanes>
    INLINE Vec<f32, kLanes> at(u32 y, u32 x) const {
      return widen<Format>(load<kLanes>(sums_of(half) + y * kSumsPitch + x));
    }
  };

  u32 row_tiles, tiles;

  INLINE PersistentProduct(u32 batches, u32 rows)
      : row_tiles((rows + kTileHeight - 1) / kTileHeight), tiles(batches * row_tiles * Tiles::kColumnTiles) {}

  INLINE Tile tile_at(u32 number) const {
    constexpr u32 kColumnTiles = Tiles::kColumnTiles;
    constexpr u32 kTogether = kColumnTiles > kRowTilesTogether / 2 ? kRowTilesTogether : 1;
    const u32 first = number / (kTogether * kColumnTiles) * kTogether, place = number - first * kColumnTiles;
    const u32 height = kTogether == 1 ? 1 : min(kTogether, tiles / kColumnTiles - first);
    const u32 row = first + place % height, batch = Tiles::kHasBatches ? row / row_tiles : 0;
    return {batch, (row - batch * row_tiles) * kTileHeight, place / height * kTileWidth};
  }

  // The first slabs of weights are asked for before the previous kernel has ended.
  template <class CopyLeft, class CopyRight>
  INLINE void copy(CopyLeft copy_left, CopyRight copy_right) const {
    const auto slab_at = [](u32 number, u8* panel, u32 stage) {
      return Slab{number / kSlabsOfTap, number % kSlabsOfTap * Panel::kColumns, panel,
                  &barriers().filled[stage]};
    };
    const auto open_stage = [&](const Tile& tile, u32 slab, u32 stage) {
      expect_bytes(&barriers().filled[stage], kStageBytes);
      copy_right(tile, slab_at(slab, right_panel(stage), stage));
    };
    u32 opened = !Tiles::kHasWeights ? 0 : kSlabs < kStages ? kSlabs : kStages;
    for (u32 slab = 0; slab < opened; ++slab) open_stage(tile_at(blockIdx.x), slab, slab);
    wait_for_previous_kernel();
    RingPosition<kStages> ring;
#pragma unroll 1
    for (u32 number = blockIdx.x; number < tiles; number += gridDim.x, opened = 0) {
      const Tile tile = tile_at(number);
#pragma unroll 1
      for (u32 slab = 0; slab < kSlabs; ++slab, ring.advance()) {
        if (slab >= opened) {
          wait_for_phase(&barriers().emptied[ring.stage], ring.lap ^ 1);
          open_stage(tile, slab, ring.stage);
        }
        copy_left(tile, slab_at(slab, left_panel(ring.stage), ring.stage));
      }
    }
  }

  struct Multiplier {
    // With few stages, the copies need each one back at once.
    static constexpr bool kRunsAhead = kStages > 3;

    const u32 half;
    RingPosition<kStages> ring;
    u32 last_stage = 0;
    f32 sums[kBands][kWidth / 8][4];

    INLINE explicit Multiplier(u32 half) : half(half) {}

    template <u32 kDepth>
    INLINE void add_slab(bool is_first) {
      const u64 left = Panel::descriptor(left_panel(ring.stage) + top_of(half) * Panel::kRowBytes);
      const u64 right = Panel::descriptor(right_panel(ring.stage) + left_of(half) * Panel::kRowBytes);
      wait_for_phase(&barriers().filled[ring.stage], ring.lap);
      begin_products();
      UNROLL for (u32 step = 0; 16 * step < kDepth; ++step) LANES(kBands) {
        start_product_of_panels<Format::kIsF16>(sums[l], !is_first || step > 0,
                                                left + 2 * step + 64 * l * Panel::kRowBytes / 16,
                                                right + 2 * step);
      }
      commit_products();
      wait_for_products<kRunsAhead>();
      if (!kRunsAhead || !is_first) arrive_as_warp(&barriers().emptied[kRunsAhead ? last_stage : ring.stage]);
      last_stage = ring.stage;
      ring.advance();
    }

    INLINE void multiply() {
      constexpr u32 kWhole = Tiles::kChannels / Panel::kColumns, kRest = Tiles::kChannels % Panel::kColumns;
#pragma unroll 1
      for (u32 tap = 0; tap < Tiles::kTaps; ++tap) {
#pragma unroll 1
        for (u32 slab = 0; slab != kWhole; ++slab) add_slab<Panel::kColumns>(tap + slab == 0);
        if constexpr (kRest > 0) add_slab<kRest>(tap + kWhole == 0);
      }
      wait_for_products<0>();
      pin(sums);
      if (kRunsAhead) arrive_as_warp(&barriers().emptied[last_stage]);
    }

    INLINE void hand_over(u32 lap) {
      u16* const to = sums_of(half) + (warp_id() % 4 * 16 + lane_id() % 16) * kSumsPitch + lane_id() / 16 * 8;
      wait_for_phase(&barriers().finished[half], lap ^ 1);
      UNROLL for (u32 band = 0; band < kBands; ++band) {
        UNROLL for (u32 j = 0; j < kWidth / 8; j += 2) {
          u32 pairs[4];
          LANES(4)
          pairs[l] = pack(Format(), sums[band][j + l / 2][l % 2 * 2], sums[band][j + l / 2][l % 2 * 2 + 1]);
          store_matrices(to + 64 * band * kSumsPitch + 8 * j, pairs);
        }
      }
      arrive_as_warp(&barriers().summed[half]);
    }
  };

  // finish() takes a half of a tile, and may load what else it reads before it waits for the sums.
  template <class CopyLeft, class CopyRight, class Finish>
  INLINE void run(CopyLeft copy_left, CopyRight copy_right, Finish finish) const {
    if (blockIdx.x >= tiles) return;
    if (threadIdx.x == 0) {
      LANES(kStages) set_up_barrier(&barriers().filled[l], 1), set_up_barrier(&barriers().emptied[l], 8);
      LANES(2) set_up_barrier(&barriers().summed[l], 4), set_up_barrier(&barriers().finished[l], 4);
      publish_copies();
    }
    __syncthreads();
    const u32 group = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);  // known to be uniform
    if (group < 2) {
      set_warpgroup_registers<kMultiplyingRegisters, true>();
      wait_for_previous_kernel();
      Multiplier multiplier(group);
#pragma unroll 1
      for (u32 number = blockIdx.x, lap = 0; number < tiles; number += gridDim.x, lap ^= 1) {
        multiplier.multiply();
        multiplier.hand_over(lap);
      }
    } else if (group < 4) {
      if constexpr (kHasManySums) set_warpgroup_registers<kFewFinishingRegisters, false>();
      wait_for_previous_kernel();
      Sums sums{group - 2, 0};
#pragma unroll 1
      for (u32 number = blockIdx.x; number < tiles; number += gridDim.x, sums.lap ^= 1) {
        const Tile tile = tile_at(number);
        finish(Tile{tile.batch, tile.top + top_of(sums.half), tile.left + left_of(sums.half)}, sums);
        sums.wait();
        arrive_as_warp(&barriers().finished[sums.half]);
      }
    } else {
      set_warpgroup_registers<kCopyingRegisters, false>();
      if (threadIdx.x % kWarpgroupThreads == 0) copy(copy_left, copy_right);
    }
  }
};
