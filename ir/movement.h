// Rearranging values under construction. Axes may be negative. A call that changes nothing adds nothing.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// `front` followed by `back`.
Integers joined(Integers front, const Integers& back);

Value reshape(Value x, const Dims& dims);
inline Value flatten(Value x) { return reshape(x, {x.count()}); }

/// Inserts axes of size 1 at these positions of the result.
Value expand_dims(Value x, const Integers& axes);

/// Removes these axes, which must have size 1.
Value squeeze(Value x, const Integers& axes);

/// Result axis k is axis order[k] of x.
Value transpose(Value x, const Integers& order);
Value move_axis(Value x, int64_t from, int64_t to);
Value swap_axes(Value x, int64_t a, int64_t b);

/// NumPy's rule, in one direction.
Value broadcast_to(Value x, const Dims& dims);

/// The axis `count` times as long: repeated whole, or element by element.
Value repeat_axis(Value x, int64_t axis, const Dim& count, bool each_element);

/// A vector, shaped to broadcast along `axis` of a tensor of rank `rank`.
Value along_axis(Value vector, int64_t axis, int64_t rank);

/// The i64 coordinate on `axis`, shaped to broadcast against x.
Value positions_along(Value x, int64_t axis);

/// Element i of each axis is element starts + i * strides of x.
Value slice(Value x, const Dims& starts, const Dims& dims, const Integers& strides);
Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t stride = 1);
Value reverse(Value x, const Integers& axes);

/// Each of `axes` becomes the position of a sliding window, and one axis for each is appended to hold the
/// window's taps: result[..., p, ..., t] = x[..., p * stride + t * dilation, ...].
Value window(Value x, const Integers& axes, const Integers& sizes, const Integers& strides,
             const Integers& dilations);

/// Surrounds x with the one-element `fill`. A negative amount crops.
Value pad(Value x, const Dims& before, const Dims& after, Value fill);
Value pad_axes(Value x, const Integers& axes, const Dims& before, const Dims& after, Value fill);

Value concat(const Values& pieces, int64_t axis);
Value stack(const Values& pieces, int64_t axis);

/// NumPy's take. An index out of range is clamped: pass one from a user through checked_indices first.
Value gather(Value x, Value indices, int64_t axis);

/// Joins row u of `updates` into row indices[u] of x, in order. An index out of range is dropped.
/// ScatterSettings explains the last.
Value scatter(Combiner combiner, Value x, Value indices, Value updates, int64_t segment_rows = 0);

/// As i64, with negative ones counted from the end. The run fails if any is out of range for `extent`.
Value checked_indices(Value indices, const Dim& extent);

}  // namespace graphrun::ir
