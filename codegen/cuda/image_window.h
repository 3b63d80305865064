// The window of a convolution in one or two dimensions, for the kernels that go through its image.
#pragma once

#include "codegen/cuda/source.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

struct WindowAxis {
  int64_t input = 1;
  int64_t extent = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;

  /// The inputs from the first tap of this many neighbouring results to the last.
  int64_t span(int64_t results) const { return (results - 1) * stride + (taps - 1) * dilation + 1; }
};

/// A convolution in one dimension has a single line.
struct ImageWindow {
  explicit ImageWindow(const Kernel& conv);

  static bool describes(const Kernel& kernel);

  int64_t taps() const { return down.taps * across.taps; }

  /// As static members of a structure.
  void declare(Source& source) const;

  WindowAxis down;
  WindowAxis across;
};

}  // namespace graphrun::codegen::cuda
