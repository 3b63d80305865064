// A convolution by Winograd's method, in patches of pixels. Summed over channels, the elementwise product is
// one matrix product for each position of the transforms.
//
// A window that the transforms do not span is cut into pieces, whose inputs count as further channels: the
// slices of a volume, the phases of a stride, and runs of a few taps, of which the last ends in zeros.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/cpu/schedule/product.h"
#include "codegen/cpu/schedule/winograd_transforms.h"

namespace graphrun::codegen::cpu {

/// The patches along one axis. With a dilation d, a patch takes every d-th pixel, and d of them interleave.
struct PatchAxis {
  MinimalFilter filter;
  WindowAxis window;

  int64_t span() const { return filter.size * window.dilation; }
  int64_t count() const {
    return window.extent / span() * window.dilation + std::min(window.extent % span(), window.dilation);
  }
  int64_t start(int64_t patch) const { return patch / window.dilation * span() + patch % window.dilation; }

  /// Of the patch that starts there, within the result.
  int64_t pixels(int64_t start) const {
    return std::min<int64_t>(filter.size, ceil_div(window.extent - start, window.dilation));
  }

  /// Where the pieces of the window start. The taps of each are a stride apart.
  Integers first_taps() const;

  /// Between the pixels that a patch reads.
  int64_t gap() const { return window.stride * window.dilation; }

  bool reads_padding(int64_t start, int64_t first_tap) const {
    const int64_t first = window.source(start, first_tap);
    return first < 0 || first + (filter.positions() - 1) * gap() >= window.input_extent;
  }
};

/// More would round too much.
inline constexpr int kMostPatchPositions = 36;

struct WinogradMethod {
  MinimalFilter down;
  MinimalFilter across;
};

/// Of a convolution in up to three dimensions. An image is one slice deep, and a sound one line high.
struct Patches {
  Patches(const Kernel& kernel, WinogradMethod method);

  /// Its first taps.
  struct Piece {
    int64_t deep;
    int64_t down;
    int64_t across;
  };
  std::vector<Piece> pieces() const;

  int64_t positions() const { return int64_t{down.filter.positions()} * across.filter.positions(); }
  int64_t per_example() const { return deep.extent * down.count() * across.count(); }
  int64_t window_taps() const { return deep.taps * down.window.taps * across.window.taps; }

  WindowAxis deep;
  PatchAxis down;
  PatchAxis across;
};

/// The quickest for the kernel's head; nothing if that is no convolution to be done this way. It does not
/// depend on the batch, so all plans share the transformed weights. Bytes get F(m, 3) both ways, and whole
/// windows.
std::optional<WinogradMethod> choose_winograd_method(const Kernel& kernel);

/// A task takes a block of patches through a block of filters.
struct WinogradSchedule {
  TileShape tile;
  int64_t patches = 0;
  int64_t block_patches = 0;
  int64_t block_filters = 0;
  int64_t cycles = 0;  // roughly, on one core
};

WinogradSchedule schedule_winograd(const Kernel& kernel, const Patches& layout, const Machine& machine);

}  // namespace graphrun::codegen::cpu
