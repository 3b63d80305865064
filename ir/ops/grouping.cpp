// Sums over groups that the caller picks.
#include <algorithm>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Outputs lower_segment_reduce(OpContext& c) {
  enum Kind { kSum, kProduct, kMax, kMin, kMean, kSumOverRoot };
  const int kind = c.attributes.choice("combine", {"sum", "product", "max", "min", "mean", "sum_over_root"});
  const Value x = c.input(0);
  const Value ids = convert(c.input(1), DType::I64);
  const Dim count = c.known_size(c.input(2));
  if (ids.rank() > x.rank() || !unify(ids.dims(), x.dims().first(ids.rank()))) {
    fail_argument("ids {} do not fit {}", ids.type(), x.type());
  }
  check(less(ids, count), count.is_static() ? format("a segment id is not below the count of {}", count)
                                            : "a segment id is not below the count");

  const Dims row = x.dims().from(ids.rank());
  const Value rows = reshape(widen(x), Dims{ids.count()}.followed_by(row));
  constexpr Combiner kCombiners[] = {Combiner::Sum, Combiner::Product, Combiner::Max,
                                     Combiner::Min, Combiner::Sum,     Combiner::Sum};
  const auto combined = [&](Value values, const Dims& shape) {
    const Value start = c.builder.full(values.dtype(), shape, identity_of(kCombiners[kind], values.dtype()));
    return scatter(kCombiners[kind], start, flatten(ids), values);
  };
  Value result = combined(rows, Dims{count}.followed_by(row));
  if (kind >= kMean) {
    const Value members = maximum(combined(c.builder.full(DType::I64, {ids.count()}, 1), {count}), 1);
    const Value divisor = along_axis(convert(members, rows.dtype()), 0, rows.rank());
    result = result / (kind == kMean ? divisor : sqrt(divisor));
  }
  return convert(result, x.dtype());
}

/// x as a matrix whose columns run over `summed`. Appends the sizes of its other axes to `kept_shape`.
Value contracted_matrix(Value x, Integers summed, Dims& kept_shape) {
  Integers kept = axis_range(0, x.rank());
  for (int64_t& axis : summed) {
    axis = normalize_axis(axis, x.rank());
    std::erase(kept, axis);
  }
  const Dims rows = x.dims().permuted(kept);
  kept_shape = kept_shape.followed_by(rows);
  return reshape(transpose(x, joined(kept, summed)), {rows.count(), x.dims().permuted(summed).count()});
}

Outputs lower_tensordot(OpContext& c) {
  const Value a = c.input(0);
  const Value b = c.input(1);
  const Integers of_a = c.known_integers(2);
  const Integers of_b = c.known_integers(3);
  if (!std::ranges::equal(of_a, of_b,
                          [&](int64_t i, int64_t j) { return unify(a.extent(i), b.extent(j)); })) {
    fail_argument("axes {} of {} do not match axes {} of {}", of_a, a.type(), of_b, b.type());
  }
  Dims shape;
  const Value left = contracted_matrix(a, of_a, shape);
  const Value right = contracted_matrix(b, of_b, shape);
  return reshape(matmul(left, swap_axes(right, 0, 1)), shape);
}

constexpr OpDefinition kGroupingOps[] = {
    {"segment_reduce", "x ids count", "combine=sum",
     "Row i joins the rows of x whose id is i; negative ids are dropped. Also `product`, `max`, `min`, "
     "`mean`, `sum_over_root` (of their number)",
     lower_segment_reduce},
    {"tensordot", "a b axes_of_a axes_of_b", "", "NumPy's tensordot", lower_tensordot},
};

}  // namespace

OpFamily grouping_ops() { return {"Segments and contractions", kGroupingOps}; }

}  // namespace graphrun::ir
