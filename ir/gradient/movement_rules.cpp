// Each element of the operand gets the sum of the gradients of the places that it was moved to.
#include <cstdlib>

#include "graph/error.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/transposed_conv.h"

namespace graphrun::ir {
namespace {

/// x within zeros, from `start` on an axis of this extent. What reaches past the end is dropped.
Value placed(Value x, int64_t axis, const Dim& start, const Dim& extent) {
  return pad_axes(x, {axis}, {start}, {extent - start - x.extent(axis)}, x.builder->scalar(x.dtype(), 0));
}

Value broadcast_gradient(Value y, Value g) {
  Integers repeated = axis_range(0, y.rank());
  std::erase_if(repeated, [&](int64_t axis) { return y.extent(axis) == y.operand(0).extent(axis); });
  return sum(g, repeated);
}

Value slice_gradient(Value y, Value g) {
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    const int64_t stride = y.settings().strides[axis];
    Dim lowest = y.definition().offsets()[axis];
    if (stride < 0) {
      g = reverse(g, {axis});
      lowest = lowest + (y.extent(axis) - 1) * stride;
    }
    g = stride == 0 ? sum(g, {axis}) : spread_out(g, axis, std::abs(stride));
    g = placed(g, axis, lowest, y.operand(0).extent(axis));
  }
  return g;
}

/// Overlap-add along one axis, whose taps are on g's last axis. Runs of `stride` taps do not overlap between
/// windows, so each run is a reshape, and pooling without overlap needs no sum at all.
Value overlap_add(Value g, int64_t axis, int64_t stride, int64_t dilation, int64_t extent) {
  if (g.dim(axis) == 1) stride = extent;
  const Value taps = move_axis(spread_out(g, g.rank() - 1, g.dim(-1) == 1 ? 1 : dilation), -1, axis + 1);
  Dims merged = g.dims().first(g.rank() - 1);
  merged[axis] = merged[axis] * stride;
  Value total;
  for (int64_t first = 0; first < taps.dim(axis + 1); first += stride) {
    const Value run = placed(taps, axis + 1, -first, stride);
    const Value term = placed(reshape(run, merged), axis, first, extent);
    total = total ? total + term : term;
  }
  return total;
}

Value window_gradient(Value y, Value g) {
  const Settings& settings = y.settings();
  for (int64_t i = std::ssize(settings.axes) - 1; i >= 0; --i) {
    const int64_t axis = settings.axes[i];
    g = overlap_add(g, axis, settings.strides[i], settings.dilations[i], y.operand(0).dim(axis));
  }
  return g;
}

Value pad_gradient(Value y, size_t operand, Value g) {
  const Dims growth = y.definition().offsets();
  const Dims before = growth.first(y.rank());
  const Dims inner = y.operand(0).dims();
  if (operand == 0) return slice(g, before, inner, Integers(y.rank(), 1));
  Builder& builder = *y.builder;
  const Value is_fill = pad(builder.full(DType::Bool, inner, false), before, growth.from(y.rank()),
                            builder.scalar(DType::Bool, true));
  return reshape(sum(select(is_fill, g, 0), axis_range(0, y.rank())), {});
}

Value concat_gradient(Value y, size_t operand, Value g) {
  const int64_t axis = y.settings().axes[0];
  Dim start = 0;
  for (size_t earlier = 0; earlier < operand; ++earlier) start = start + y.operand(earlier).extent(axis);
  return slice_axis(g, axis, start, y.operand(operand).extent(axis));
}

Value gather_gradient(Value y, Value g) {
  const int64_t axis = y.settings().axes[0];
  const Value x = y.operand(0);
  const Value indices = clamp(flatten(y.operand(1)), 0, x.extent(axis) - 1);
  Dims picked = x.dims();
  picked[axis] = indices.count();
  const Value zeros = move_axis(y.builder->full_like(x, 0), axis, 0);
  return move_axis(scatter(Combiner::Sum, zeros, indices, move_axis(reshape(g, picked), axis, 0)), 0, axis);
}

}  // namespace

Value movement_gradient(Value y, size_t operand, Value g) {
  switch (as_movement(y.definition().primitive)) {
    case Movement::Reshape: return reshape(g, y.operand(0).dims());
    case Movement::Transpose: return transpose(g, inverse_permutation(y.settings().axes));
    case Movement::Broadcast: return broadcast_gradient(y, g);
    case Movement::Slice: return slice_gradient(y, g);
    case Movement::Window: return window_gradient(y, g);
    case Movement::Pad: return pad_gradient(y, operand, g);
    case Movement::Concat: return concat_gradient(y, operand, g);
    case Movement::Gather: return gather_gradient(y, g);
    case Movement::Update: fail_internal("updates are made after gradients are taken");
    case Movement::Iota:
    case Movement::Size: break;
  }
  fail_internal("{} has no operand to move", y.definition().primitive);
}

}  // namespace graphrun::ir
