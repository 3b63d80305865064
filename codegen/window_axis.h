#pragma once

#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen {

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

  /// The inputs from the first tap of this many neighbouring positions to the last.
  int64_t span(int64_t positions) const { return (positions - 1) * stride + (taps - 1) * dilation + 1; }

  /// The positions that read no padding.
  int64_t inner_positions() const;

  /// Positions [begin, end), whose taps [first_tap, end_tap) are those inside the input.
  struct Stretch {
    int64_t begin;
    int64_t end;
    int64_t first_tap;
    int64_t end_tap;
  };
  std::vector<Stretch> stretches() const;

  /// Over all positions, the taps that are inside the input.
  int64_t inner_taps() const;
};

/// Of a kernel whose head is a Conv. The first spatial axis is 1.
WindowAxis window_axis(const Kernel& kernel, size_t axis);

}  // namespace graphrun::codegen
