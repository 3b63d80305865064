#include "ir/math.h"

#include <algorithm>

#include "graph/error.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

Value broadcast_elementwise(Primitive primitive, Values operands) {
  Dims dims;
  for (const Value operand : operands) dims = broadcast_dims(dims, operand.dims());
  for (Value& operand : operands) operand = broadcast_to(operand, dims);
  return operands[0].builder->add({primitive}, operands);
}

Dim reduced_count(Value x, const Integers& axes) {
  return x.dims().permuted(normalize_axes(axes, x.rank())).count();
}

bool has_product_kernels(Value a, Value b) {
  return is_float(a.dtype()) || (a.dtype() == DType::U8 && b.dtype() == DType::I8);
}

Value batched_matmul(Value a, Value b) {
  if (has_product_kernels(a, b)) return a.builder->add({Primitive::MatMul}, {a, b});
  return squeeze(sum(expand_dims(a, {-1}) * expand_dims(b, {-3}), {-2}), {-2});
}

/// Most integer convolutions have no kernel of their own: they are windows times weights, summed.
Value windowed_conv(Value x, Value w, const ConvSettings& geometry, const Shape& result) {
  const int64_t space = x.rank() - 2;
  const Integers axes = axis_range(1, space + 1);
  const Integers sizes = permuted(w.shape(), axes);
  const Value windows =
      window(pad_axes(x, axes, geometry.before, geometry.after, x.builder->scalar(x.dtype(), 0)), axes, sizes,
             geometry.strides, geometry.dilations);
  const int64_t depth = w.dim(-1) * element_count(sizes);
  const int64_t positions = element_count({result.begin(), result.end() - 1});
  const Value filters = reshape(move_axis(w, -1, 1), {geometry.groups, w.dim(0) / geometry.groups, depth});
  return reshape(sum(reshape(windows, {positions, geometry.groups, 1, depth}) * filters, {3}), result);
}

}  // namespace

Value Operand::beside(Value other) const {
  if (number_ || size_ ? !other : !value_) fail_argument("a required operand is missing");
  if (size_ && size_->is_static()) return other.builder->scalar(other.dtype(), size_->fixed());
  if (size_) return convert(other.builder->size(*size_), other.dtype());
  return number_ ? other.builder->scalar(other.dtype(), *number_) : value_;
}

Value unary(Primitive primitive, Value x) { return x.builder->add({primitive}, {x}); }

Value binary(Primitive primitive, Operand a, Operand b) {
  return broadcast_elementwise(primitive, {a.beside(b.value()), b.beside(a.value())});
}

Value select(Value condition, Operand if_true, Operand if_false) {
  return broadcast_elementwise(
      Primitive::Select, {condition, if_true.beside(if_false.value()), if_false.beside(if_true.value())});
}

Value convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder->add({Primitive::Convert, {dtype}}, {x});
}

Value bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder->add({Primitive::Bitcast, {dtype}}, {x});
}

Value reduce(Combiner combiner, Value x, const Integers& axes) {
  Integers reduced = normalize_axes(axes, x.rank());
  std::erase_if(reduced, [&](int64_t axis) { return x.extent(axis) == 1; });
  if (reduced.empty()) return x;
  return x.builder->add({Primitive::Reduce, {}, {.axes = reduced, .combiner = combiner}}, {x});
}

Value mean(Value x, const Integers& axes) {
  const DType wide = is_float(x.dtype())    ? compute_dtype(x.dtype())
                     : is_signed(x.dtype()) ? DType::I64
                                            : DType::U64;
  return convert(sum(convert(x, wide), axes) / reduced_count(x, axes), x.dtype());
}

Value variance(Value x, const Integers& axes, int64_t correction) {
  const Value centred = widen(x) - mean(widen(x), axes);
  return convert(sum(centred * centred, axes) / (reduced_count(x, axes) - correction), x.dtype());
}

Value arg_extreme(Combiner max_or_min, Value x, int64_t axis, bool last_of_ties) {
  if (x.extent(axis) == 0) fail_argument("axis {} of {} is empty", axis, x.type());
  Value found = equal(x, reduce(max_or_min, x, {axis}));
  if (is_float(x.dtype())) found = found | is_nan(x);
  // Vectors of i32 compare far faster.
  const Value along =
      convert(positions_along(x, axis), guard_less(x.extent(axis), INT32_MAX) ? DType::I32 : DType::I64);
  const Value positions = select(found, along, last_of_ties ? 0 : x.extent(axis) - 1);
  return convert(reduce(last_of_ties ? Combiner::Max : Combiner::Min, positions, {axis}), DType::I64);
}

Value softmax(Value x, int64_t axis) {
  const Value weights = exp(widen(x) - reduce(Combiner::Max, widen(x), {axis}));
  return convert(weights * (1 / sum(weights, {axis})), x.dtype());
}

Value log_softmax(Value x, int64_t axis) {
  const Value shifted = widen(x) - reduce(Combiner::Max, widen(x), {axis});
  // The largest term is exactly 1. Leaving it out of the sum keeps the digits of a result near 0.
  const Value is_largest = equal(shifted, 0);
  const Value ties = sum(convert(is_largest, shifted.dtype()), {axis}) - 1;
  return convert(shifted - log1p(sum(select(is_largest, 0, exp(shifted)), {axis}) + ties), x.dtype());
}

Value scan(Combiner combiner, Value x, int64_t axis) {
  return x.builder->add({Primitive::Scan, {}, {}, ScanSettings{combiner, normalize_axis(axis, x.rank())}},
                        {x});
}

Value arg_sort(Value x, bool descending, int64_t kept) {
  return x.builder->add({Primitive::ArgSort, {}, {}, SortSettings{descending, kept}}, {x});
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) fail_argument("a scalar is no matrix: {} and {}", a.type(), b.type());
  if (!unify(a.extent(-1), b.extent(b.rank() == 1 ? 0 : -2)))
    fail_argument("inner sizes differ: {} and {}", a.type(), b.type());
  if (b.rank() == 1) return squeeze(matmul(a, expand_dims(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(expand_dims(a, {0}), b), {-2});

  const Dims a_batch = a.dims().first(a.rank() - 2);
  const Dims b_batch = b.dims().first(b.rank() - 2);
  const Dims batch = broadcast_dims(a_batch, b_batch);
  const Dims a_matrix = a.dims().from(a.rank() - 2);
  const Dims b_matrix = b.dims().from(b.rank() - 2);
  if (b_batch.count() == 1) {  // one right-hand matrix, so the batch is just more rows
    const Value rows = reshape(a, {a_batch.count() * a_matrix[0], a_matrix[1]});
    return reshape(batched_matmul(rows, reshape(b, b_matrix)), batch.followed_by({a_matrix[0], b_matrix[1]}));
  }
  // One matrix by a batch of vectors. With a few long rows, dot products beat so narrow a product.
  constexpr int64_t kNarrowSide = 8;
  const bool has_few_long_rows = a_matrix[0].typical() < kNarrowSide && a_matrix[1].typical() > kNarrowSide;
  if (a_batch.count() == 1 && b_matrix[1] == 1 && a.dtype() == b.dtype() && !has_few_long_rows)
    return reshape(matmul(squeeze(b, {-1}), swap_axes(reshape(a, a_matrix), 0, 1)),
                   batch.followed_by({a_matrix[0], 1}));
  return batched_matmul(broadcast_to(a, batch.followed_by(a_matrix)),
                        broadcast_to(b, batch.followed_by(b_matrix)));
}

Value conv(Value x, Value w, ConvSettings geometry) {
  Integers crop_before;
  Integers crop_after;
  for (int64_t& amount : geometry.before) amount -= crop_before.emplace_back(std::min<int64_t>(amount, 0));
  for (int64_t& amount : geometry.after) amount -= crop_after.emplace_back(std::min<int64_t>(amount, 0));
  x = pad_axes(x, axis_range(1, x.rank() - 1), crop_before, crop_after, x.builder->scalar(x.dtype(), 0));

  const Operation operation{Primitive::Conv, {}, {}, geometry};
  if (has_product_kernels(x, w)) return x.builder->add(operation, {x, w});
  const TensorType as_floats[] = {{DType::F32, x.shape()}, {DType::F32, w.shape()}};
  return windowed_conv(x, w, geometry, result_type(operation, as_floats).shape);
}

void check(Value condition, const std::string& message) {
  Builder& builder = *condition.builder;
  if (condition.dtype() == DType::Bool && builder.is_worth_folding(condition)) {
    if (!contains(builder.fold(condition).value().to_integers(), 0)) return;
    fail(ErrorKind::RunFailed, "{}", message);
  }
  const std::string where = builder.origin().empty() ? "" : "node " + quote(builder.origin()) + ": ";
  builder.add({Primitive::Check, {}, {.message = where + message}}, {condition});
}

}  // namespace graphrun::ir
