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

Value reshape(Value x, const Dims& dims) {
  if (x.is(Primitive::Reshape) && dims.count() == x.count()) x = x.operand(0);
  if (x.dims() == dims) return x;
  return x.builder->add(Operation{Primitive::Reshape, {x.dtype()}}.set_dims(dims), {x});
}

Value expand_dims(Value x, const Integers& axes) {
  const Integers positions = normalize_axes(axes, x.rank() + std::ssize(axes));
  if (positions.size() != axes.size()) fail_argument("axes {} repeat", axes);
  Dims dims = x.dims();
  for (const int64_t axis : positions) dims.insert(dims.begin() + axis, 1);
  return reshape(x, dims);
}

Value squeeze(Value x, const Integers& axes) {
  const Integers removed = normalize_axes(axes, x.rank());
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!contains(removed, axis)) {
      dims.push_back(x.extent(axis));
    } else if (x.dim(axis) != 1) {
      fail_argument("axis {} of {} does not have size 1", axis, x.type());
    }
  }
  return reshape(x, dims);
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

Value broadcast_to(Value x, const Dims& dims) {
  if (x.rank() > std::ssize(dims)) fail_argument("cannot broadcast {} to {}", x.type(), dims);
  if (x.rank() < std::ssize(dims)) x = reshape(x, Dims(dims.size() - x.rank(), 1).followed_by(x.dims()));
  if (x.dims() == dims) return x;
  return x.builder->add(Operation{Primitive::Broadcast, {x.dtype()}}.set_dims(dims), {x});
}

Value repeat_axis(Value x, int64_t axis, const Dim& count, bool each_element) {
  if (count == 1) return x;
  axis = normalize_axis(axis, x.rank());
  const int64_t added = each_element ? axis + 1 : axis;
  Dims spread = x.dims();
  spread.insert(spread.begin() + added, count);
  Dims merged = x.dims();
  merged[axis] = Dims{merged[axis], count}.count();
  return reshape(broadcast_to(expand_dims(x, {added}), spread), merged);
}

Value along_axis(Value vector, int64_t axis, int64_t rank) {
  Dims dims(rank, 1);
  dims[normalize_axis(axis, rank)] = vector.count();
  return reshape(vector, dims);
}

Value positions_along(Value x, int64_t axis) {
  return along_axis(x.builder->iota(x.extent(axis)), axis, x.rank());
}

Value slice(Value x, const Dims& starts, const Dims& dims, const Integers& strides) {
  Operation operation{Primitive::Slice, {x.dtype()}, {.strides = strides}};
  for (size_t axis = 0; axis < std::min(dims.size(), strides.size()); ++axis) {
    if (dims[axis] == 1) operation.settings.strides[axis] = 1;
  }
  if (dims == x.dims() && starts == Dims(x.rank(), 0) && operation.settings.strides == Integers(x.rank(), 1))
    return x;
  return x.builder->add(operation.set_dims(dims).set_offsets(starts), {x});
}

Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t stride) {
  axis = normalize_axis(axis, x.rank());
  Dims starts(x.rank(), 0);
  Dims dims = x.dims();
  Integers strides(x.rank(), 1);
  starts[axis] = start;
  dims[axis] = count;
  strides[axis] = stride;
  return slice(x, starts, dims, strides);
}

Value reverse(Value x, const Integers& axes) {
  for (const int64_t axis : normalize_axes(axes, x.rank()))
    x = slice_axis(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
  return x;
}

Value window(Value x, const Integers& axes, const Integers& sizes, const Integers& strides,
             const Integers& dilations) {
  const Settings settings{
      .axes = normalize_each(axes, x.rank()), .sizes = sizes, .strides = strides, .dilations = dilations};
  return x.builder->add({Primitive::Window, {}, settings}, {x});
}

Value pad(Value x, const Dims& before, const Dims& after, Value fill) {
  return pad_axes(x, axis_range(0, x.rank()), before, after, fill);
}

Value pad_axes(Value x, const Integers& axes, const Dims& before, const Dims& after, Value fill) {
  const auto is_sane = [](int64_t amount) {
    return amount > -limits::kElements && amount < limits::kElements;
  };
  if (before.size() != axes.size() || after.size() != axes.size() ||
      !std::ranges::all_of(before.followed_by(after).example(), is_sane)) {
    fail_argument("padding {} and {} does not fit axes {} of {}", before, after, axes, x.type());
  }
  Dims growth(2 * x.rank(), 0);
  Dims starts(x.rank(), 0);
  Dims dims = x.dims();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], x.rank());
    growth[axis] = guard_max(before[i], 0);
    growth[x.rank() + axis] = guard_max(after[i], 0);
    starts[axis] = growth[axis] - before[i];
    dims[axis] = dims[axis] + before[i] + after[i];
  }
  if (growth != Dims(growth.size(), 0))
    x = x.builder->add(Operation{Primitive::Pad}.set_offsets(growth), {x, reshape(fill, {})});
  return slice(x, starts, dims, Integers(x.rank(), 1));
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

Value scatter(Combiner combiner, Value x, Value indices, Value updates, int64_t segment_rows) {
  return x.builder->add(
      {Primitive::Scatter, {}, {}, ScatterSettings{.combiner = combiner, .segment_rows = segment_rows}},
      {x, convert(indices, DType::I64), updates});
}

Value checked_indices(Value indices, const Dim& extent) {
  if (!is_integer(indices.dtype())) fail_argument("indices must be integers, not {}", indices.type());
  const Value wide = convert(indices, DType::I64);
  const Value wrapped = is_signed(indices.dtype()) ? select(less(wide, 0), wide + extent, wide) : wide;
  check(greater_equal(wrapped, 0) & less(wrapped, extent),
        extent.is_static() ? format("an index is out of range for an axis of size {}", extent)
                           : "an index is out of range for its axis");
  return wrapped;
}

}  // namespace graphrun::ir
