#include <algorithm>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Integers reduced_axes(const OpContext& c) {
  const int64_t rank = c.input(0).rank();
  return c.has_input(1) ? normalize_axes(c.known_integers(1), rank) : axis_range(0, rank);
}

Value drop_unless_kept(const OpContext& c, Value reduced, const Integers& axes) {
  return c.attributes.flag("keep_dims") ? reduced : squeeze(reduced, axes);
}

template <Combiner kCombiner>
Outputs lower_reduce(OpContext& c) {
  const Integers axes = reduced_axes(c);
  return drop_unless_kept(c, reduce(kCombiner, c.input(0), axes), axes);
}

Outputs lower_reduce_mean(OpContext& c) {
  const Integers axes = reduced_axes(c);
  return drop_unless_kept(c, mean(c.input(0), axes), axes);
}

Outputs lower_reduce_variance(OpContext& c) {
  const Integers axes = reduced_axes(c);
  return drop_unless_kept(c, variance(c.input(0), axes, c.attributes.flag("unbiased") ? 1 : 0), axes);
}

Outputs lower_reduce_logsumexp(OpContext& c) {
  const Integers axes = reduced_axes(c);
  const Value x = is_float(c.input(0).dtype()) ? widen(c.input(0)) : convert(c.input(0), DType::F64);
  const Value largest = reduce(Combiner::Max, x, axes);
  const Value shift = select(less(abs(largest), Scalar::highest(x.dtype())), largest, 0);
  return drop_unless_kept(c, convert(log(sum(exp(x - shift), axes)) + shift, c.input(0).dtype()), axes);
}

template <Combiner kCombiner>
Outputs lower_arg_extreme(OpContext& c) {
  const Value x = c.input(0);
  const Integers axes = reduced_axes(c);
  Dims kept = x.dims();
  Integers others = axis_range(0, x.rank());
  for (const int64_t axis : axes) {
    kept[axis] = 1;
    std::erase(others, axis);
  }
  const Value rows =
      reshape(transpose(x, joined(others, axes)), {kept.count(), x.dims().permuted(axes).count()});
  return drop_unless_kept(c, reshape(arg_extreme(kCombiner, rows, 1, c.attributes.flag("last")), kept), axes);
}

template <Combiner kCombiner>
Outputs lower_cumulative(OpContext& c) {
  // The axes are brought together behind the first of them, and merged into it.
  const Integers axes = reduced_axes(c);
  if (axes.empty() && c.input(0).rank() > 0) fail_argument("the list of axes is empty");
  const int64_t axis = axes.empty() ? 0 : axes[0];
  Integers later = axis_range(axis, c.input(0).rank());
  std::erase_if(later, [&](int64_t other) { return contains(axes, other); });
  const Integers order = joined(joined(axis_range(0, axis), axes), later);
  const Dims dims = c.input(0).dims();
  const Value together = transpose(c.input(0), order);
  Value x =
      reshape(together,
              dims.first(axis).followed_by({dims.permuted(axes).count()}).followed_by(dims.permuted(later)));

  const Integers reversed = c.attributes.flag("reverse") ? Integers{axis} : Integers{};
  x = reverse(x, reversed);
  if (c.attributes.flag("exclusive")) {
    x = pad_axes(x, {axis}, {1}, {-1}, c.builder.scalar(x.dtype(), identity_of(kCombiner, x.dtype())));
  }
  return transpose(reshape(reverse(scan(kCombiner, x, axis), reversed), together.dims()),
                   inverse_permutation(order));
}

/// Doubles the length of the summed run at each step. A running maximum could not rescale earlier terms.
Outputs lower_cumlogsumexp(OpContext& c) {
  const int64_t axis = c.attributes.integer("axis");
  Value x = widen(c.input(0));
  for (int64_t run = 1; guard_less(run, x.extent(axis)); run *= 2) {
    const Value earlier =
        pad_axes(x, {axis}, {run}, {-run}, c.builder.scalar(x.dtype(), Scalar::lowest(x.dtype())));
    const Value gap = select(equal(x, earlier), 0, abs(x - earlier));  // 0 for equal infinities too
    x = maximum(x, earlier) + log1p(exp(-gap));
  }
  return convert(x, c.input(0).dtype());
}

Outputs lower_top_k(OpContext& c) {
  constexpr int64_t kLongestRowOfArgMax = 4096;  // a selection passes over most of a longer one
  const int64_t axis = c.attributes.integer("axis");
  const Value x = move_axis(c.input(0), axis, -1);
  const Dim k = c.known_size(c.input(1));
  if (guard_less(k, 0) || guard_less(x.extent(-1), k))
    fail_argument("k is {}, but the axis has {} elements", k, x.dim(-1));
  const bool largest = c.attributes.flag("largest");
  const Value indices = largest && k == 1 && x.extent(-1).typical() <= kLongestRowOfArgMax
                            ? arg_extreme(Combiner::Max, x, -1)
                            : slice_axis(arg_sort(x, largest, k.is_static() ? k.fixed() : 0), -1, 0, k);
  const Dims rows = x.dims().first(x.rank() - 1);
  const Value row_starts = reshape(c.builder.iota(rows.count()) * x.extent(-1), rows.followed_by({1}));
  return Values{move_axis(gather(flatten(x), indices + row_starts, 0), -1, axis),
                move_axis(indices, -1, axis)};
}

constexpr OpDefinition kReductionOps[] = {
    {"reduce_sum", "x axes?", "keep_dims=0", "The sum; without `axes` over all, with an empty list over none",
     lower_reduce<Combiner::Sum>},
    {"reduce_product", "x axes?", "keep_dims=0", "The product", lower_reduce<Combiner::Product>},
    {"reduce_max", "x axes?", "keep_dims=0", "The largest; for bools, whether any is true",
     lower_reduce<Combiner::Max>},
    {"reduce_min", "x axes?", "keep_dims=0", "The smallest; for bools, whether all are true",
     lower_reduce<Combiner::Min>},
    {"reduce_mean", "x axes?", "keep_dims=0", "The mean", lower_reduce_mean},
    {"reduce_variance", "x axes?", "keep_dims=0 unbiased=0", "The variance, over n or n − 1",
     lower_reduce_variance},
    {"reduce_logsumexp", "x axes?", "keep_dims=0", "ln Σ eˣ", lower_reduce_logsumexp},
    {"arg_max", "x axes?", "keep_dims=0 last=0", "The i64 row-major position of the first or last largest",
     lower_arg_extreme<Combiner::Max>},
    {"arg_min", "x axes?", "keep_dims=0 last=0", "Likewise, of the smallest",
     lower_arg_extreme<Combiner::Min>},
    {"cumsum", "x axes?", "exclusive=0 reverse=0",
     "Running sums, in row-major order over the axes or over all", lower_cumulative<Combiner::Sum>},
    {"cumprod", "x axes?", "exclusive=0 reverse=0", "Running products", lower_cumulative<Combiner::Product>},
    {"cumlogsumexp", "x", "axis=0", "Running ln Σ eˣ", lower_cumlogsumexp},
    {"top_k", "x k", "axis=-1 largest=1", "The k best values in order, and their i64 positions", lower_top_k},
};

}  // namespace

OpFamily reduction_ops() { return {"Reductions", kReductionOps}; }

}  // namespace graphrun::ir
