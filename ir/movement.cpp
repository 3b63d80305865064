#include "ir/movement.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/math.h"

namespace graphrun::ir {
namespace {

Integers normalize_each(Integers axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

}  // namespace

Integers joined(Integers front, const Integers& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value reshape(Value x, const Shape& shape) {
  if (x.is(Primitive::Reshape) && element_count(shape) == x.size()) x = x.operand(0);
  return x.shape() == shape ? x : x.builder->add({Primitive::Reshape, {x.dtype(), shape}}, {x});
}

Value expand_dims(Value x, const Integers& axes) {
  const Integers positions = normalize_axes(axes, x.rank() + std::ssize(axes));
  if (positions.size() != axes.size()) fail_argument("axes {} repeat", axes);
  Shape shape = x.shape();
  for (const int64_t axis : positions) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value squeeze(Value x, const Integers& axes) {
  const Integers removed = normalize_axes(axes, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!contains(removed, axis)) {
      shape.push_back(x.dim(axis));
    } else if (x.dim(axis) != 1) {
      fail_argument("axis {} of {} does not have size 1", axis, x.type());
    }
  }
  return reshape(x, shape);
}

Value transpose(Value x, const Integers& order) {
  const Integers axes = normalize_each(order, x.rank());
  if (axes == axis_range(0, x.rank())) return x;
  return x.builder->add({Primitive::Transpose, {}, {.axes = axes}}, {x});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalize_axis(from, x.rank());
  Integers order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, order);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  Integers order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(a, x.rank())], order[normalize_axis(b, x.rank())]);
  return transpose(x, order);
}

Value broadcast_to(Value x, const Shape& shape) {
  if (x.rank() > std::ssize(shape)) fail_argument("cannot broadcast {} to {}", x.type(), shape);
  x = reshape(x, joined(Shape(shape.size() - x.rank(), 1), x.shape()));
  return x.shape() == shape ? x : x.builder->add({Primitive::Broadcast, {x.dtype(), shape}}, {x});
}

Value along_axis(Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[normalize_axis(axis, rank)] = vector.size();
  return reshape(vector, shape);
}

Value positions_along(Value x, int64_t axis) {
  return along_axis(x.builder->iota(x.dim(axis)), axis, x.rank());
}

Value slice(Value x, const Integers& starts, const Shape& shape, const Integers& strides) {
  Settings settings{.starts = starts, .strides = strides};
  for (size_t axis = 0; axis < std::min(shape.size(), strides.size()); ++axis) {
    if (shape[axis] == 1) settings.strides[axis] = 1;
  }
  if (shape == x.shape() && starts == Integers(x.rank(), 0) && settings.strides == Integers(x.rank(), 1))
    return x;
  return x.builder->add({Primitive::Slice, {x.dtype(), shape}, settings}, {x});
}

Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count, int64_t stride) {
  axis = normalize_axis(axis, x.rank());
  Integers starts(x.rank(), 0);
  Shape shape = x.shape();
  Integers strides(x.rank(), 1);
  starts[axis] = start;
  shape[axis] = count;
  strides[axis] = stride;
  return slice(x, starts, shape, strides);
}

Value reverse(Value x, const Integers& axes) {
  for (const int64_t axis : normalize_axes(axes, x.rank()))
    x = slice_axis(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
  return x;
}

Value window(Value x, const Integers& axes, const Integers& sizes, const Integers& strides,
             const Integers& dilations) {
  const Settings settings{
      .axes = normalize_each(axes, x.rank()), .sizes = sizes, .strides = strides, .dilations = dilations};
  return x.builder->add({Primitive::Window, {}, settings}, {x});
}

Value pad(Value x, const Integers& before, const Integers& after, Value fill) {
  return pad_axes(x, axis_range(0, x.rank()), before, after, fill);
}

Value pad_axes(Value x, const Integers& axes, const Integers& before, const Integers& after, Value fill) {
  const auto is_sane = [](int64_t amount) {
    return amount > -limits::kElements && amount < limits::kElements;
  };
  if (before.size() != axes.size() || after.size() != axes.size() ||
      !std::ranges::all_of(joined(before, after), is_sane)) {
    fail_argument("padding {} and {} does not fit axes {} of {}", before, after, axes, x.type());
  }
  Settings grow{.before = Integers(x.rank(), 0), .after = Integers(x.rank(), 0)};
  Integers starts(x.rank(), 0);
  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], x.rank());
    grow.before[axis] = std::max<int64_t>(before[i], 0);
    grow.after[axis] = std::max<int64_t>(after[i], 0);
    starts[axis] = grow.before[axis] - before[i];
    shape[axis] += before[i] + after[i];
  }
  if (joined(grow.before, grow.after) != Integers(2 * x.rank(), 0)) {
    x = x.builder->add({Primitive::Pad, {}, grow}, {x, reshape(fill, {})});
  }
  return slice(x, starts, shape, Integers(x.rank(), 1));
}

Value concat(const Values& pieces, int64_t axis) {
  if (pieces.empty()) fail_argument("there is nothing to join");
  axis = normalize_axis(axis, pieces[0].rank());
  return pieces.size() == 1 ? pieces[0]
                            : pieces[0].builder->add({Primitive::Concat, {}, {.axes = {axis}}}, pieces);
}

Value stack(const Values& pieces, int64_t axis) {
  Values expanded;
  for (const Value piece : pieces) expanded.push_back(expand_dims(piece, {axis}));
  return concat(expanded, axis);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.builder->add({Primitive::Gather, {}, {.axes = {normalize_axis(axis, x.rank())}}},
                        {x, convert(indices, DType::I64)});
}

Value scatter(Combiner combiner, Value x, Value indices, Value updates) {
  return x.builder->add({Primitive::Scatter, {}, {}, ScatterSettings{combiner}},
                        {x, convert(indices, DType::I64), updates});
}

Value checked_indices(Value indices, int64_t extent) {
  if (!is_integer(indices.dtype())) fail_argument("indices must be integers, not {}", indices.type());
  const Value wide = convert(indices, DType::I64);
  const Value wrapped = is_signed(indices.dtype()) ? select(less(wide, 0), wide + extent, wide) : wide;
  check(greater_equal(wrapped, 0) & less(wrapped, extent),
        format("an index is out of range for an axis of size {}", extent));
  return wrapped;
}

}  // namespace graphrun::ir
