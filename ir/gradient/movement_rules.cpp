// Each element of the operand gets the sum of the gradients of the places that it was moved to.
#include <cstdlib>

#include "graph/error.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/overlap_add.h"

namespace graphrun::ir {
namespace {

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

Value window_gradient(Value y, Value g) {
  const Settings& settings = y.settings();
  return overlap_add(g, settings.axes, settings.strides, settings.dilations, y.operand(0).shape());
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
