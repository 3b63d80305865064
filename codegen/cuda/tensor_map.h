#pragma once

#include <optional>

#include "graph/shape.h"

namespace graphrun::codegen::cuda {

/// How Hopper's copy engine sees a buffer of halves, innermost axis first. A copy fills one of wgmma's
/// panels: 64 elements of the first axis by `rows` of the second, with zeros for what lies outside.
struct TensorMap {
  /// With these, the rows of a panel are instead a convolution's successive windows, at one of their taps.
  struct Windows {
    Integers lower;  // where the first starts, on each axis of an image
    Integers upper;  // where the last may start, from the last pixel
    Integers strides;
  };

  int buffer = 0;
  Integers extents;
  Integers strides;  // in bytes, from the second axis on
  int rows = 0;
  bool is_batched = false;  // its last extent is then the kernel's first scalar
  std::optional<Windows> windows;
};

}  // namespace graphrun::codegen::cuda
