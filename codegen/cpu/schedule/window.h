// Where the windows of a convolution lie in its input.
#pragma once

#include "codegen/window_axis.h"

namespace graphrun::codegen::cpu {

/// Those of a convolution in two dimensions, without groups or dilation.
struct PaddedWindows {
  WindowAxis down;
  WindowAxis across;
  int64_t channels = 0;

  int64_t per_image() const { return down.extent * across.extent; }

  /// How many of those read padding.
  int64_t on_border() const { return per_image() - down.inner_positions() * across.inner_positions(); }
};

}  // namespace graphrun::codegen::cpu
