// The simplifier's rules for movement. Like views compose, and a broadcast moves outwards, where other rules
// can see it. A transpose of unit axes stays a transpose: assign_layouts still needs its order.
#include <algorithm>

#include "ir/axes.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/rewriter.h"
#include "ir/passes/rules.h"

namespace graphrun::ir {
namespace {

/// Possible unless the reshape merges a repeated axis with one that is not.
Value reshape_before_broadcast(Value broadcast, const Dims& shape) {
  const Value source = broadcast.operand(0);
  Dims unrepeated = shape;
  for (const AxisGroup& group : reshape_groups(broadcast.dims(), shape)) {
    const auto is_repeated = [&](int64_t axis) { return source.extent(axis) == 1; };
    if (std::ranges::none_of(group.from, is_repeated)) continue;
    if (!std::ranges::all_of(group.from, is_repeated)) return {};
    for (const int64_t axis : group.to) unrepeated[axis] = 1;
  }
  return broadcast_to(reshape(source, unrepeated), shape);
}

Value simplify_reshape(Value value, Value x) {
  if (x.is(Primitive::Reshape) || x.dims() == value.dims()) return reshape(x, value.dims());
  return x.is(Primitive::Broadcast) ? reshape_before_broadcast(x, value.dims()) : Value{};
}

Value simplify_transpose(Value value, Value x) {
  const Integers& order = value.settings().axes;
  if (std::ranges::is_sorted(order)) return x;
  if (x.is(Primitive::Transpose)) return transpose(x.operand(0), permuted(x.settings().axes, order));
  return x.is(Primitive::Broadcast) ? broadcast_to(transpose(x.operand(0), order), value.dims()) : Value{};
}

Value simplify_broadcast(Value value, Value x) {
  // The two may spell a size differently, and still be the same in every run.
  if (std::ranges::count(x.dims(), 1) == std::ranges::count(value.dims(), 1)) return x;
  return x.is(Primitive::Broadcast) ? broadcast_to(x.operand(0), value.dims()) : Value{};
}

/// A slice whose settings can be moved onto another operand.
struct SliceRange {
  Dims starts;
  Dims shape;
  Integers strides;

  Value of(Value x) const { return slice(x, starts, shape, strides); }

  bool lies_within(int64_t axis, const Dim& extent) const {
    const auto is_inside = [&](const Dim& at) { return always_at_most(0, at) && always_less(at, extent); };
    return is_inside(starts[axis]) && is_inside(starts[axis] + (shape[axis] - 1) * strides[axis]);
  }
};

Value slice_of_slice(SliceRange range, Value inner) {
  const Dims inner_starts = inner.definition().offsets();
  for (int64_t axis = 0; axis < inner.rank(); ++axis) {
    const int64_t stride = inner.settings().strides[axis];
    range.starts[axis] = inner_starts[axis] + range.starts[axis] * stride;
    range.strides[axis] = range.shape[axis] == 1 ? 1 : range.strides[axis] * stride;
  }
  return range.of(inner.operand(0));
}

Value slice_of_broadcast(SliceRange range, Value source) {
  const Dims shape = range.shape;
  for (int64_t axis = 0; axis < source.rank(); ++axis) {
    if (source.extent(axis) != 1) continue;
    range.starts[axis] = 0;
    range.shape[axis] = 1;
  }
  return broadcast_to(range.of(source), shape);
}

Value slice_of_concat(SliceRange range, Value concatenation) {
  constexpr size_t kMostPiecesSearched = 1024;  // keeps n slices of n pieces from taking n² steps
  const int64_t axis = concatenation.settings().axes[0];
  const size_t pieces = std::min(concatenation.definition().operands.size(), kMostPiecesSearched);
  for (size_t index = 0; index < pieces && always_at_most(0, range.starts[axis]); ++index) {
    const Value piece = concatenation.operand(index);
    if (range.lies_within(axis, piece.extent(axis))) return range.of(piece);
    range.starts[axis] = range.starts[axis] - piece.extent(axis);
  }
  return {};
}

Value slice_of_pad(SliceRange range, Value padded) {
  const Value x = padded.operand(0);
  const Dims before = padded.definition().offsets();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    range.starts[axis] = range.starts[axis] - before[axis];
    if (!range.lies_within(axis, x.extent(axis))) return {};
  }
  return range.of(x);
}

Value simplify_slice(Value value, Value x) {
  const SliceRange range{value.definition().offsets(), value.dims(), value.settings().strides};
  switch (x.definition().primitive) {
    case Primitive::Slice: return slice_of_slice(range, x);
    case Primitive::Broadcast: return slice_of_broadcast(range, x.operand(0));
    case Primitive::Concat: return slice_of_concat(range, x);
    case Primitive::Pad: return slice_of_pad(range, x);
    default: return x.dims() == value.dims() && range.of(x) == x ? x : Value{};
  }
}

Value gather_before_broadcast(Value value, Value x, Value indices) {
  return broadcast_to(with_operands(value, {x, indices.operand(0)}), value.dims());
}

/// Indices that rise or fall evenly, a single one among them, select a slice.
Value gather_as_slice(Value value, Value x, Value indices) {
  const int64_t axis = value.settings().axes[0];
  const Dim count = indices.count();
  if (indices.is(Primitive::Reshape)) indices = indices.operand(0);
  if (indices.is(Primitive::Iota) && guard_at_most(count, x.extent(axis)))
    return reshape(slice_axis(x, axis, 0, count), value.dims());
  if (!is_at_hand(indices)) return {};
  Integers positions = contents_of(indices).to_integers();
  if (!x.extent(axis).is_static() &&
      !always_less(std::clamp<int64_t>(std::ranges::max(positions), 0, INT32_MAX), x.extent(axis)))
    return {};
  for (int64_t& position : positions)
    position = x.extent(axis).is_static() ? std::clamp<int64_t>(position, 0, x.dim(axis) - 1)
                                          : std::max<int64_t>(position, 0);
  const int64_t step = count == 1 ? 1 : positions[1] - positions[0];
  const auto breaks_run = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(positions, breaks_run) != positions.end()) return {};
  return reshape(slice_axis(x, axis, positions[0], count, step), value.dims());
}

bool moves_one_number(Value value) {
  const std::optional<Scalar> splat = splat_of(value.operand(0));
  if (!splat || value.is(Primitive::Broadcast) || value.is(Primitive::Update)) return false;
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
  if (moves_one_number(value)) return value.builder->full_like(value, *splat_of(x));
  switch (value.definition().primitive) {
    case Primitive::Reshape: return simplify_reshape(value, x);
    case Primitive::Transpose: return simplify_transpose(value, x);
    case Primitive::Broadcast: return simplify_broadcast(value, x);
    case Primitive::Slice: return simplify_slice(value, x);
    case Primitive::Pad:
    case Primitive::Concat: return x.dims() == value.dims() ? x : Value{};
    case Primitive::Gather: {
      const Value indices = value.operand(1);
      return indices.is(Primitive::Broadcast) ? gather_before_broadcast(value, x, indices)
                                              : gather_as_slice(value, x, indices);
    }
    default: return {};
  }
}

}  // namespace graphrun::ir
