// A convolution that would make a poor matrix product, as a depthwise or finely grouped one does, or one with
// few channels or filters. It is computed a line at a time, with filters along the vectors. A tile is one
// vector for each of several neighbouring pixels, which share their weights and most of their inputs.
#pragma once

#include <optional>
#include <string>

#include "codegen/cpu/isa.h"
#include "codegen/cpu/schedule/window.h"

namespace graphrun::codegen::cpu {

/// Up to so many taps across are written out. More go in a loop, over lines that need no padding.
inline constexpr int64_t kMostTapsAcross = 32;

struct DirectConv {
  WindowAxis deep;  // a single slice, except in a volume
  WindowAxis down;  // a single line, for a convolution in one dimension
  WindowAxis across;
  int64_t groups = 1;
  int64_t group_channels = 1;
  int64_t group_filters = 1;
  int lanes = 0;
  int64_t tile_pixels = 0;

  /// Unless it is 0, a tile takes each line of its window for so many filters, whose sums wait in memory.
  int64_t filters_per_sweep = 0;

  /// The code is then told the ends of the line, and a tile that meets one tests each of its columns.
  bool has_any_width = false;

  int64_t channels() const { return groups * group_channels; }
  int64_t filters() const { return groups * group_filters; }
  int64_t lines_read() const { return deep.taps * down.taps; }
  int64_t depth() const { return lines_read() * across.taps * group_channels; }

  /// Then each lane of a vector of filters reads a channel of its own group. Otherwise all read the same
  /// ones.
  bool has_groups_within_vectors() const {
    return groups > 1 && group_channels <= 2 * group_filters && group_filters < lanes &&
           lanes % group_filters == 0;
  }

  /// Filters that would leave most lanes idle have a vector each instead, of sums over every so many
  /// channels.
  bool has_channels_along_vectors() const;

  int64_t tiles() const { return ceil_div(across.extent, tile_pixels); }

  /// The tiles of one task.
  int64_t block_tiles() const;

  /// Roughly, on one core.
  int64_t cycles_per_line() const;
};

/// The same method for another run of the kernel that it was chosen for.
DirectConv resized(DirectConv conv, const Kernel& kernel, bool has_any_width, const Isa& isa);

/// Nothing if the kernel's head is no convolution to be done this way.
std::optional<DirectConv> direct_conv_of(const Kernel& kernel, Isa isa);

std::string to_string(const DirectConv& conv);

}  // namespace graphrun::codegen::cpu
