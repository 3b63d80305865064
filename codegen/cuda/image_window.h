// The window of a convolution in up to three dimensions, for the kernels that go through its image.
#pragma once

#include "codegen/cuda/source.h"
#include "codegen/window_axis.h"

namespace graphrun::codegen::cuda {

/// A convolution in one dimension has a single line, and one in two a single slice.
struct ImageWindow {
  explicit ImageWindow(const Kernel& conv);

  static bool describes(const Kernel& kernel, int most_dimensions);

  int64_t taps() const { return deep.taps * down.taps * across.taps; }

  /// All but its extents, as static members of a structure.
  void declare(Source& source) const;

  WindowAxis deep;
  WindowAxis down;
  WindowAxis across;
};

}  // namespace graphrun::codegen::cuda
