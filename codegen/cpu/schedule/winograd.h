// Winograd's minimal filtering for 3x3 convolutions (Lavin and Gray, 2016). An m by m tile of the result is
//
//   A [(G w G') * (B x B')] A'
//
// where the elementwise product, summed over channels, is one matrix product for each of (m + 2)^2 positions.
// In a volume, the slices under the window count as further channels.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/cpu/schedule/product.h"

namespace graphrun::codegen::cpu {

using Matrix = std::vector<std::vector<double>>;

struct WinogradTransforms {
  Matrix input;        // B: m + 2 by m + 2
  Matrix weights;      // G: m + 2 by 3
  Matrix output;       // A: m by m + 2
  int64_t excess = 1;  // the formula gives the result times this
};

/// For m = 2 or 4.
WinogradTransforms winograd_transforms(int tile_size);

/// The same in whole numbers, with which u8 pixels and i8 weights stay within i16. The sums may wrap around
/// in i32. An odd factor of the excess is undone even so, but each factor of 2 takes a bit from the range.
WinogradTransforms integer_winograd_transforms(int tile_size);

/// Of a convolution in two or three dimensions. An image is one slice deep.
struct WinogradAxes {
  explicit WinogradAxes(const Kernel& kernel);

  WindowAxis deep;
  WindowAxis down;
  WindowAxis across;
};

/// The patches along one axis. With a dilation d, a patch takes every d-th pixel, and d of them interleave.
struct PatchAxis {
  int64_t size;
  WindowAxis window;

  int64_t span() const { return size * window.dilation; }
  int64_t count() const {
    return window.extent / span() * window.dilation + std::min(window.extent % span(), window.dilation);
  }
  int64_t start(int64_t patch) const { return patch / window.dilation * span() + patch % window.dilation; }

  /// Of the patch that starts there, within the result.
  int64_t pixels(int64_t start) const {
    return std::min(size, ceil_div(window.extent - start, window.dilation));
  }
};

/// The m that is quickest for the kernel's head; nothing if that is no convolution to be done this way. It
/// does not depend on the batch, so all plans share the transformed weights.
std::optional<int> winograd_tile_size(const Kernel& kernel);

/// A task takes a block of patches, each m by m pixels of the result, through a block of filters.
struct WinogradSchedule {
  TileShape tile;
  int64_t patches = 0;
  int64_t block_patches = 0;
  int64_t block_filters = 0;
  int64_t cycles = 0;  // roughly, on one core
};

WinogradSchedule schedule_winograd(const Kernel& kernel, int tile_size, const Machine& machine);

}  // namespace graphrun::codegen::cpu
