// ONNX has no op for sliding windows, so exporters gather them by an index for each tap of each window. As a
// view they need no indices, and are read in vectors.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// What the gather gives, or nothing unless the indices are a matrix that rises evenly along both axes,
/// within x.
Value gathered_windows(Value x, Value indices, int64_t axis);

}  // namespace graphrun::ir
