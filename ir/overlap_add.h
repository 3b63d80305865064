// The transposes of slicing and of taking windows, which put elements back among zeros.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// x within zeros, from `start` on an axis of this extent. What reaches past the end is dropped.
Value placed(Value x, int64_t axis, const Dim& start, const Dim& extent);

/// Puts stride - 1 zeros between the elements of an axis.
Value spread_out(Value x, int64_t axis, int64_t stride);

/// Adds up what window() gives, each tap where it came from in a value of this shape.
Value overlap_add(Value windows, const Integers& axes, const Integers& strides, const Integers& dilations,
                  const Shape& shape);

/// The same from [n, tap..., position...] to [n, image...]. What it stores on the way has long lines.
Value overlap_add_planes(Value planes, const Integers& strides, const Integers& dilations, const Dims& image);

}  // namespace graphrun::ir
