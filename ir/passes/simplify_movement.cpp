// The simplifier's rules for movement. Like views compose, and a broadcast moves outwards, where other rules
// can see it. A transpose of unit axes stays a transpose: assign_layouts still needs its order.
#include <algorithm>

#include "ir/movement.h"
#include "ir/passes/axes.h"
#include "ir/passes/constants.h"
#include "ir/passes/rewriter.h"
#include "ir/passes/rules.h"

namespace graphrun::ir {
namespace {

/// Possible unless the reshape merges a repeated axis with one that is not.
Value reshape_before_broadcast(Value broadcast, const Shape& shape) {
  const Value source = broadcast.operand(0);
  Shape unrepeated = shape;
  for (const AxisGroup& group : reshape_groups(broadcast.shape(), shape)) {
    const auto is_repeated = [&](int64_t axis) { return source.dim(axis) == 1; };
    if (std::ranges::none_of(group.from, is_repeated)) continue;
    if (!std::ranges::all_of(group.from, is_repeated)) return {};
    for (const int64_t axis : group.to) unrepeated[axis] = 1;
  }
  return broadcast_to(reshape(source, unrepeated), shape);
}

Value simplify_reshape(Value value, Value x) {
  if (x.is(Primitive::Reshape) || x.shape() == value.shape()) return reshape(x, value.shape());
  return x.is(Primitive::Broadcast) ? reshape_before_broadcast(x, value.shape()) : Value{};
}

Value simplify_transpose(Value value, Value x) {
  const Integers& order = value.settings().axes;
  if (std::ranges::is_sorted(order)) return x;
  if (x.is(Primitive::Transpose)) return transpose(x.operand(0), permuted(x.settings().axes, order));
  return x.is(Primitive::Broadcast) ? broadcast_to(transpose(x.operand(0), order), value.shape()) : Value{};
}

Value simplify_broadcast(Value value, Value x) {
  if (x.shape() == value.shape()) return x;
  return x.is(Primitive::Broadcast) ? broadcast_to(x.operand(0), value.shape()) : Value{};
}

/// A slice whose settings can be moved onto another operand.
struct SliceRange {
  Integers starts;
  Shape shape;
  Integers strides;

  Value of(Value x) const { return slice(x, starts, shape, strides); }

  bool lies_within(int64_t axis, int64_t extent) const {
    const int64_t last = starts[axis] + (shape[axis] - 1) * strides[axis];
    return std::min(starts[axis], last) >= 0 && std::max(starts[axis], last) < extent;
  }
};

Value slice_of_slice(SliceRange range, Value inner) {
  for (int64_t axis = 0; axis < inner.rank(); ++axis) {
    const int64_t stride = inner.settings().strides[axis];
    range.starts[axis] = inner.settings().starts[axis] + range.starts[axis] * stride;
    range.strides[axis] = range.shape[axis] == 1 ? 1 : range.strides[axis] * stride;
  }
  return range.of(inner.operand(0));
}

Value slice_of_broadcast(SliceRange range, Value source) {
  const Shape shape = range.shape;
  for (int64_t axis = 0; axis < source.rank(); ++axis) {
    if (source.dim(axis) != 1) continue;
    range.starts[axis] = 0;
    range.shape[axis] = 1;
  }
  return broadcast_to(range.of(source), shape);
}

Value slice_of_concat(SliceRange range, Value concatenation) {
  constexpr size_t kMostPiecesSearched = 1024;  // keeps n slices of n pieces from taking n² steps
  const int64_t axis = concatenation.settings().axes[0];
  const size_t pieces = std::min(concatenation.definition().operands.size(), kMostPiecesSearched);
  for (size_t index = 0; index < pieces && range.starts[axis] >= 0; ++index) {
    const Value piece = concatenation.operand(index);
    if (range.lies_within(axis, piece.dim(axis))) return range.of(piece);
    range.starts[axis] -= piece.dim(axis);
  }
  return {};
}

Value slice_of_pad(SliceRange range, Value padded) {
  const Value x = padded.operand(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    range.starts[axis] -= padded.settings().before[axis];
    if (!range.lies_within(axis, x.dim(axis))) return {};
  }
  return range.of(x);
}

Value simplify_slice(Value value, Value x) {
  const SliceRange range{value.settings().starts, value.shape(), value.settings().strides};
  switch (x.definition().primitive) {
    case Primitive::Slice: return slice_of_slice(range, x);
    case Primitive::Broadcast: return slice_of_broadcast(range, x.operand(0));
    case Primitive::Concat: return slice_of_concat(range, x);
    case Primitive::Pad: return slice_of_pad(range, x);
    default: return x.shape() == value.shape() && range.of(x) == x ? x : Value{};
  }
}

Value gather_before_broadcast(Value value, Value x, Value indices) {
  return broadcast_to(with_operands(value, {x, indices.operand(0)}), value.shape());
}

/// Indices that rise or fall evenly, a single one among them, select a slice.
Value gather_as_slice(Value value, Value x, Value indices) {
  const int64_t axis = value.settings().axes[0];
  const int64_t count = indices.size();
  if (indices.is(Primitive::Reshape)) indices = indices.operand(0);
  if (indices.is(Primitive::Iota) && count <= x.dim(axis))
    return reshape(slice_axis(x, axis, 0, count), value.shape());
  if (!is_at_hand(indices)) return {};
  Integers positions = contents_of(indices).to_integers();
  for (int64_t& position : positions) position = std::clamp<int64_t>(position, 0, x.dim(axis) - 1);
  const int64_t step = count == 1 ? 1 : positions[1] - positions[0];
  const auto breaks_run = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(positions, breaks_run) != positions.end()) return {};
  return reshape(slice_axis(x, axis, positions[0], count, step), value.shape());
}

bool moves_one_number(Value value) {
  const std::optional<Scalar> splat = splat_of(value.operand(0));
  if (!splat || value.is(Primitive::Broadcast)) return false;
  if (!value.is(Primitive::Pad) && !value.is(Primitive::Concat)) return true;
  const Tensor number = Tensor::scalar(value.dtype(), *splat);
  return std::ranges::all_of(operands_of(value), [&](Value operand) {
    const std::optional<Scalar> other = splat_of(operand);
    return other && Tensor::scalar(value.dtype(), *other) == number;
  });
}

}  // namespace

Value apply_movement_rules(Value value) {
  const Value x = value.operand(0);
  if (moves_one_number(value)) return value.builder->full(value.type(), *splat_of(x));
  switch (value.definition().primitive) {
    case Primitive::Reshape: return simplify_reshape(value, x);
    case Primitive::Transpose: return simplify_transpose(value, x);
    case Primitive::Broadcast: return simplify_broadcast(value, x);
    case Primitive::Slice: return simplify_slice(value, x);
    case Primitive::Pad:
    case Primitive::Concat: return x.shape() == value.shape() ? x : Value{};
    case Primitive::Gather: {
      const Value indices = value.operand(1);
      return indices.is(Primitive::Broadcast) ? gather_before_broadcast(value, x, indices)
                                              : gather_as_slice(value, x, indices);
    }
    default: return {};
  }
}

}  // namespace graphrun::ir
