// The window of a convolution in one or two dimensions, for the kernels that go through its image.
#pragma once

#include "codegen/cuda/source.h"
#include "codegen/window_axis.h"

namespace graphrun::codegen::cuda {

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
