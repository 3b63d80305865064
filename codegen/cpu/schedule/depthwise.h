// A convolution with one filter for each channel, a line of the result at a time. Channels lie along the
// vectors. A tile is several neighbouring pixels, which share their weights and most of their inputs.
#pragma once

#include <optional>
#include <string>

#include "codegen/cpu/isa.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

/// How a window moves along one spatial axis.
struct WindowAxis {
  int64_t input_extent = 1;
  int64_t extent = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;

  /// What a tap reads for a position of the result. Outside the input, that is padding.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - before; }
  bool is_inside(int64_t source) const { return source >= 0 && source < input_extent; }
  bool reads_padding(int64_t first, int64_t end) const {
    return !is_inside(source(first, 0)) || !is_inside(source(end - 1, taps - 1));
  }
};

struct Depthwise {
  WindowAxis down;  // a single line, for a convolution in one dimension
  WindowAxis across;
  int64_t channels = 0;
  int64_t tile_pixels = 0;

  int64_t tiles() const { return ceil_div(across.extent, tile_pixels); }
};

/// Nothing if the kernel's head is no convolution to be done this way.
std::optional<Depthwise> depthwise_of(const Kernel& kernel, Isa isa);

/// All that the code for a line depends on.
std::string to_string(const Depthwise& depthwise);

}  // namespace graphrun::codegen::cpu
