// A convolution of few channels, in f16 or bf16. As a matrix product it would fetch each pixel once for every
// tap, and wait for the second-level cache. Here a block keeps the filters of a group in shared memory, and
// goes through tiles of pixels. It copies the patch of the input under a tile once, and the tensor cores read
// their windows out of that.
//
// codegen/cuda/patch_conv.cpp writes `Tile`. Lengths in shared memory count runs of 16 bytes.
#pragma once

#include "tensor_cores.cuh"

template <class Tile>
struct PatchConv {
  typedef Vec<u16, 8> Run;
  static constexpr u32 kRuns = Tile::kChannelRuns, kDepthRuns = Tile::kTapsDown * Tile::kTapsAcross * kRuns;
  static constexpr u32 kBlocks = Tile::kWarpPixels / 16, kEighths = Tile::kFilters / 8;
  static constexpr u32 kTilesAcross = (Tile::kWidth + Tile::kTileWidth - 1) / Tile::kTileWidth;
  static constexpr u32 kTilesInImage =
      (Tile::kHeight + Tile::kTileHeight - 1) / Tile::kTileHeight * kTilesAcross;

  // The filters are staged in an order that gives a lane this many neighbouring ones.
  static constexpr u32 kAdjacent = kEighths % 4 == 0 ? 8 : kEighths % 2 == 0 ? 4 : 2;

  struct Place {
    u32 image, y, x;
  };

  f32 sums[kBlocks][kEighths][4];

  static INLINE Run* weights() { return (Run*)dynamic_shared(); }
  static INLINE Run* patch() { return weights() + Tile::kFilters * Tile::kFilterPitch; }

  static INLINE u32 group() { return blockIdx.x % Tile::kGroups; }
  static INLINE u32 first_tile() { return blockIdx.x / Tile::kGroups; }
  static INLINE u32 tile_step() { return gridDim.x / Tile::kGroups; }

  static INLINE Place corner_of(u32 tile) {
    return {tile / kTilesInImage, tile % kTilesInImage / kTilesAcross * Tile::kTileHeight,
            tile % kTilesInImage % kTilesAcross * Tile::kTileWidth};
  }

  static INLINE u32 in_patch(u32 y, u32 x) { return (y * Tile::kPatchWidth + x) * Tile::kPixelPitch; }

  static INLINE u32 of_depth(u32 run) {
    const u32 tap = min(run, kDepthRuns - 1) / kRuns;
    return in_patch(tap / Tile::kTapsAcross * Tile::kDilationDown,
                    tap % Tile::kTapsAcross * Tile::kDilationAcross) +
           run % kRuns;
  }

  static INLINE void fetch_weights(const u16* all) {
    constexpr u32 kEvenRuns = (kDepthRuns + 1) / 2 * 2;
    for (u32 i = threadIdx.x; i < Tile::kFilters * kEvenRuns; i += Tile::kThreads) {
      const u32 row = i / kEvenRuns, run = i % kEvenRuns, within = row % (4 * kAdjacent);
      const u32 filter = row - within + within % 8 / 2 * kAdjacent + within / 8 * 2 + within % 2;
      copy_async(weights() + row * Tile::kFilterPitch + run,
                 (const Run*)all + (group() * Tile::kGroupFilters + filter) * kDepthRuns + run,
                 filter < Tile::kGroupFilters && run < kDepthRuns);
    }
  }

  static INLINE void fetch_patch(const u16* input, u32 tile) {
    constexpr u32 kCount = Tile::kPatchHeight * Tile::kPatchWidth * kRuns, kInputRuns = Tile::kGroups * kRuns;
    const Place corner = corner_of(tile);
    const int top = corner.y * Tile::kStrideDown - Tile::kAbove, left = corner.x - Tile::kLeft;
    const Run* const start =
        (const Run*)input + group() * kRuns +
        (((i64)corner.image * Tile::kInputHeight + top) * Tile::kInputWidth + left) * kInputRuns;
#pragma unroll 2
    for (u32 i = threadIdx.x; i < kCount; i += Tile::kThreads) {
      const u32 y = i / kRuns / Tile::kPatchWidth, x = i / kRuns % Tile::kPatchWidth;
      copy_async(patch() + in_patch(y, x) + i % kRuns,
                 start + ((y * Tile::kInputWidth + x) * kInputRuns + i % kRuns),
                 top + y < Tile::kInputHeight && left + x < Tile::kInputWidth);
    }
  }

  // An odd depth ends with zeros on both sides, since a NaN would outlast those of the weights alone.
  INLINE void multiply_step(u32 step, const Run* const (&windows)[kBlocks]) {
    const u32 offset = kRuns % 2 == 0   ? of_depth(2 * step) + lane_id() / 16
                       : lane_id() < 16 ? of_depth(2 * step)
                                        : of_depth(2 * step + 1);
    u32 a[kBlocks][4], b[4];
    LANES(kBlocks) {
      load_matrices(a[l], (const u16*)(windows[l] + offset));
      if (2 * step + 1 == kDepthRuns) a[l][2] = a[l][3] = 0;
    }
    UNROLL for (u32 j = 0; j < kEighths; j += 2) {
      const u32 row = 8 * j + (j + 1 < kEighths ? lane_id() / 16 * 8 : 0) + lane_id() % 8;
      load_matrices(b, (const u16*)(weights() + row * Tile::kFilterPitch + lane_id() / 8 % 2 + 2 * step));
      LANES(kBlocks) {
        multiply_add(typename Tile::Format(), sums[l][j], a[l], b[0], b[1]);
        if (j + 1 < kEighths) multiply_add(typename Tile::Format(), sums[l][j + 1], a[l], b[2], b[3]);
      }
    }
  }

  INLINE void multiply() {
    constexpr u32 kSteps = (kDepthRuns + 1) / 2, kMostUnrolledSteps = 20;
    const Run* windows[kBlocks];
    UNROLL for (u32 block = 0; block < kBlocks; ++block) {
      const u32 pixel = min(warp_id() * Tile::kWarpPixels + 16 * block + lane_id() % 16,
                            (u32)Tile::kTileHeight * Tile::kTileWidth - 1);
      windows[block] =
          patch() + in_patch(pixel / Tile::kTileWidth * Tile::kStrideDown, pixel % Tile::kTileWidth);
      UNROLL for (u32 j = 0; j < kEighths; ++j) LANES(4) sums[block][j][l] = 0;
    }
    if constexpr (kSteps <= kMostUnrolledSteps) {
      LANES(kSteps) multiply_step(l, windows);
    } else {
#pragma unroll 3
      for (u32 step = 0; step < kSteps; ++step) multiply_step(step, windows);
    }
  }

  // Gives each run of kLanes of the thread's results. One that lies outside gets a place within, so that what
  // it loads need not wait for a branch.
  template <class Finish>
  INLINE void for_each_result(u32 tile, Finish finish) const {
    const Place corner = corner_of(tile);
    UNROLL for (u32 row = 0; row < 2 * kBlocks; ++row) {
      const u32 pixel = warp_id() * Tile::kWarpPixels + 8 * row + SumFragment::row();
      const u32 y = corner.y + pixel / Tile::kTileWidth, x = corner.x + pixel % Tile::kTileWidth;
      const bool has_pixel =
          pixel < Tile::kTileHeight * Tile::kTileWidth && y < Tile::kHeight && x < Tile::kWidth;
      const Place place{corner.image, min(y, Tile::kHeight - 1u), min(x, Tile::kWidth - 1u)};
      UNROLL for (u32 own = 0; own < 2 * kEighths; own += Tile::kLanes) {
        const u32 filter = (own / kAdjacent * 4 + lane_id() % 4) * kAdjacent + own % kAdjacent;
        Vec<f32, Tile::kLanes> total;
        LANES(Tile::kLanes) total[l] = sums[row / 2][(own + l) / 2][row % 2 * 2 + (own + l) % 2];
        const bool has_filter = Tile::kGroupFilters == Tile::kFilters || filter < Tile::kGroupFilters;
        finish(place, group() * Tile::kGroupFilters + (has_filter ? filter : 0), total,
               has_pixel && has_filter);
      }
    }
  }

  // The next patch arrives while a tile's results are finished. The weights are under way already.
  template <class Finish>
  INLINE void run(const u16* input, u32 images, Finish finish) {
    const u32 tiles = images * kTilesInImage;
    fetch_patch(input, first_tile());
    for (u32 tile = first_tile(); tile < tiles; tile += tile_step()) {
      commit_copies();
      wait_for_copies<0>();
      __syncthreads();
      multiply();
      __syncthreads();
      if (tile + tile_step() < tiles) fetch_patch(input, tile + tile_step());
      for_each_result(tile, finish);
    }
  }
};
