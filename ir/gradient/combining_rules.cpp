// Reduce, scan and scatter, which join terms with a combiner.
#include <functional>
#include <limits>

#include "graph/error.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// For each term, the combination of `values` over all the terms that are joined with it.
using GroupTotal = std::function<Value(Combiner, Value values)>;

/// The product of the others, without dividing by a term that is 0.
Value product_of_others(Value terms, const GroupTotal& total) {
  const Value is_zero = equal(terms, 0);
  const Value nonzero = select(is_zero, 1, terms);
  const Value zeros = convert(is_zero, DType::I32);
  return select(equal(total(Combiner::Sum, zeros), zeros), total(Combiner::Product, nonzero) / nonzero, 0);
}

/// `g` is the gradient of each term's group, and `positions` number the terms of a group in order.
Value terms_gradient(Combiner combiner, Value terms, Value positions, const GroupTotal& total, Value g) {
  Value is_chosen;
  switch (combiner) {
    case Combiner::Sum: return broadcast_to(g, terms.dims());
    case Combiner::Product: return g * product_of_others(terms, total);
    case Combiner::Replace: is_chosen = equal(positions, total(Combiner::Max, positions)); break;
    case Combiner::Max:
    case Combiner::Min: {
      const Value ties =
          select(equal(terms, total(combiner, terms)), positions, Scalar::highest(positions.dtype()));
      is_chosen = equal(positions, total(Combiner::Min, ties));
    }
  }
  return select(is_chosen, g, 0);
}

/// 0, 1, 2... in this shape, in the narrowest dtype that kernels are fast in.
Value numbered(Builder& builder, const Dims& dims) {
  const bool is_narrow = guard_less(dims.count(), std::numeric_limits<int32_t>::max());
  return convert(reshape(builder.iota(dims.count()), dims), is_narrow ? DType::I32 : DType::I64);
}

Value sums_to_end(Value x, int64_t axis) {
  return reverse(scan(Combiner::Sum, reverse(x, {axis}), axis), {axis});
}

/// Terms after the first zero get no gradient, and that zero's own is worked out with a 1 in its place.
Value running_product_gradient(Value y, int64_t axis, Value g) {
  const Value x = y.operand(0);
  const Value zeros_so_far = scan(Combiner::Sum, convert(equal(x, 0), DType::I32), axis);
  const Value is_first_zero = equal(zeros_so_far, 1) & equal(x, 0);
  const Value without_it = scan(Combiner::Product, select(is_first_zero, 1, x), axis);
  return select(equal(zeros_so_far, 0), sums_to_end(g * y, axis) / x,
                select(is_first_zero, sums_to_end(g * without_it, axis), 0));
}

}  // namespace

Value reduce_gradient(Value y, Value g) {
  const Integers& axes = y.settings().axes;
  const Value x = y.operand(0);
  Dims group(x.rank(), 1);
  for (const int64_t axis : axes) group[axis] = x.extent(axis);
  const auto total = [&](Combiner combiner, Value values) { return reduce(combiner, values, axes); };
  return terms_gradient(y.settings().combiner, x, numbered(*y.builder, group), total, g);
}

Value scan_gradient(Value y, Value g) {
  const auto [combiner, axis] = y.definition().as<ScanSettings>();
  if (combiner == Combiner::Sum) return sums_to_end(g, axis);
  if (combiner == Combiner::Product) return running_product_gradient(y, axis, g);
  fail_unsupported("a running {} has no gradient", combiner);
}

// The operand's own rows count as updates that come before the others.
Value scatter_gradient(Value y, size_t operand, Value g) {
  Builder& builder = *y.builder;
  const Dim rows = y.extent(0);
  const Combiner combiner = y.definition().as<ScatterSettings>().combiner;
  if (combiner == Combiner::Sum && operand == 0) return g;

  const Value terms = concat({y.operand(0), y.operand(2)}, 0);
  const Value destinations = concat({builder.iota(rows), y.operand(1)}, 0);
  const auto total = [&](Combiner joiner, Value values) {
    const Value start = builder.full(values.dtype(), y.dims(), identity_of(joiner, values.dtype()));
    return gather(scatter(joiner, start, destinations, broadcast_to(values, terms.dims())), destinations, 0);
  };
  const Value positions = along_axis(numbered(builder, {terms.extent(0)}), 0, y.rank());
  const Value all = terms_gradient(combiner, terms, positions, total, gather(g, destinations, 0));
  if (operand == 0) return slice_axis(all, 0, 0, rows);
  const Value lands = greater_equal(y.operand(1), 0) & less(y.operand(1), rows);
  return select(along_axis(lands, 0, y.rank()), slice_axis(all, 0, rows, lands.count()), 0);
}

}  // namespace graphrun::ir
