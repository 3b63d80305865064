#include <limits>
#include <string_view>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// A setting that is a B argument, or in older files a T argument.
bool flag_or_real(OpCall& c, size_t index) {
  const bool older = c.reals(index, 0) != 0;
  return c.flags(index, older) != 0;
}

Var reduce_custom(OpCall& c, const char* op, Var (*prepare)(Var) = nullptr) {
  c.widen();
  return reduce(op, prepare != nullptr ? prepare(c.input(0)) : c.input(0), axes_of(c, 1), flag_or_real(c, 0));
}

template <OpName kOp, Var (*kPrepare)(Var) = nullptr>
Results reduction(OpCall& c) {
  return reduce_custom(c, kOp.text, kPrepare);
}

Var custom_variance(OpCall& c) {
  c.widen();
  return c.g.op("reduce_variance", {c.input(0), axes_of(c, 1)},
                {{"keep_dims", flag_or_real(c, 0)}, {"unbiased", flag_or_real(c, 1)}});
}

/// Here the I arguments win over the input.
Var axes_from_arguments_first(OpCall& c) {
  if (!c.integers.has(0)) return axes_of(c, 1);
  c.ignore_inputs_from(1);
  return axes_or_all(c.g, c.integers.from(0));
}

template <OpName kOp, bool kByMagnitude = false>
Results position_of(OpCall& c) {
  const Var x = c.operand(0).var;
  return c.with_dtype(DType::I64, reduce(kOp.text, kByMagnitude ? abs(x) : x, axes_from_arguments_first(c),
                                         c.flags(0, false)));
}

Results moments(OpCall& c) {
  c.widen();
  const Var axes = axes_from_arguments_first(c);
  const bool keep_dims = flag_or_real(c, 0);
  return Vars{reduce("reduce_mean", c.input(0), axes, keep_dims),
              reduce("reduce_variance", c.input(0), axes, keep_dims)};
}

Results normalize_moments(OpCall& c) {
  c.widen();
  const Var count = reshape(c.input(0), Shape{});
  const Var shifted_mean = c.input(1) / count;
  return Vars{shifted_mean + c.reals(0, 0), c.input(2) / count - square(shifted_mean)};
}

template <OpName kOp>
Results cumulative(OpCall& c) {
  const Var listed = axes_or_all(c.g, c.integers.from(2));
  return c.g.op(kOp.text, {c.input(0), c.has_input(1) ? c.indices(1) : listed},
                {{"exclusive", c.integers(0, 0) != 0}, {"reverse", c.integers(1, 0) != 0}});
}

Results largest_k(OpCall& c) {
  // Java writes (sorted, k), and the kernel takes the first for k. The intended one is the last.
  const Integers arguments = c.integers.from(0);
  const Var k = c.has_input(1) ? c.indices(1) : c.index(arguments.empty() ? 1 : arguments.back());
  c.flags.ignore_from(0);  // sorted results do for unsorted ones
  const Vars best = c.g.op_with_outputs("top_k", 2, {c.input(0), k});
  return Vars{best[0], c.with_dtype(DType::I64, best[1])};
}

/// Or beyond it, for integers, which saturate.
double largest_finite(DType dtype) {
  if (dtype == DType::F16) return 0x1.ffcp15;
  if (dtype == DType::BF16) return 0x1.fep127;
  return dtype == DType::F32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Var count_of_ids(Var ids) { return combine("maximum", reduce("reduce_max", ids, {}), -1) + 1; }

/// Sorted ids say how many segments there are. For unsorted ones, that is an argument.
template <OpName kCombiner, bool kSorted>
Results segments(OpCall& c) {
  const Var ids = c.indices(1);
  const Var count = kSorted ? count_of_ids(ids) : c.input_or_integers(2, 0);
  const Var reduced = c.g.op("segment_reduce", {c.input(0), ids, count}, {{"combine", kCombiner.text}});
  const std::string_view combiner = kCombiner.text;
  if (combiner != "max" && combiner != "min") return reduced;

  // A segment without members gives 0 if the ids are sorted, else the far end of the finite numbers.
  const Var members = c.g.op("segment_reduce", {filled_like(ids, 1), ids, count});
  const Var empty = c.scalar(kSorted ? 0 : largest_finite(c.dtype()) * (combiner == "max" ? -1 : 1));
  return where(align_leading(combine("greater", members, 0), reduced), reduced, empty);
}

Results is_max(OpCall& c) {
  const Var x = c.operand(0).var;
  const Var axes = axes_or_all(c.g, c.integers.from(0));
  // Row-major positions rise along every axis, so the least among the largest elements is the first of them.
  const Var positions = reshape(iota(size_of(x)), shape_of(x));
  const Var candidates =
      where(combine("equal", x, reduce("reduce_max", x, axes, true)), positions, size_of(x));
  return c.with_dtype(DType::Bool, combine("equal", positions, reduce("reduce_min", candidates, axes, true)));
}

template <OpName kComparison>
Results is_ordered(OpCall& c) {
  const Var x = as_vector(c.input(0));
  return c.with_dtype(
      DType::Bool, reduce("reduce_min", combine(kComparison.text, slice(x, 0, 0, -1), slice(x, 0, 1)), {}));
}

Results confusion_matrix(OpCall& c) {
  const Var pairs = stack({as_vector(c.indices(0)), as_vector(c.indices(1))}, 1);
  const Var classes = c.integers.has(0) ? c.index(c.integers(0)) : count_of_ids(pairs);
  const Var zeros = combine("full", stack({classes, classes}), c.scalar(0));
  return c.g.op("scatter_nd", {zeros, pairs, c.has_input(2) ? as_vector(c.input(2)) : c.scalar(1)},
                {{"combine", "sum"}});
}

constexpr OpTranslation kReducingOps[] = {
    {"reduce_sum", 1, reduction<"reduce_sum">},
    {"reduce_prod", 1, reduction<"reduce_product">},
    {"reduce_max", 1, reduction<"reduce_max">},
    {"reduce_min", 1, reduction<"reduce_min">},
    {"reduce_mean", 1, reduction<"reduce_mean">},
    {"reduce_logsumexp", 1, reduction<"reduce_logsumexp">},
    {"reduce_norm1", 1, reduction<"reduce_sum", abs>},
    {"reduce_norm_max", 1, reduction<"reduce_max", abs>},
    {"reduce_sqnorm", 1, reduction<"reduce_sum", square>},
    {"reduce_norm2", 1, [](OpCall& c) -> Results { return sqrt(reduce_custom(c, "reduce_sum", square)); }},
    {"reduce_variance", 1, [](OpCall& c) -> Results { return custom_variance(c); }},
    {"reduce_stdev", 1, [](OpCall& c) -> Results { return sqrt(custom_variance(c)); }},
    {"moments", 1, moments},
    {"normalize_moments", 3, normalize_moments},
    {"argmax", 0, position_of<"arg_max">},
    {"argmin", 0, position_of<"arg_min">},
    {"argamax", 0, position_of<"arg_max", true>},
    {"argamin", 0, position_of<"arg_min", true>},
    {"cumsum", 1, cumulative<"cumsum">},
    {"cumprod", 1, cumulative<"cumprod">},
    {"top_k", 1, largest_k},
    {"segment_sum", 1, segments<"sum", true>},
    {"segment_prod", 1, segments<"product", true>},
    {"segment_max", 1, segments<"max", true>},
    {"segment_min", 1, segments<"min", true>},
    {"segment_mean", 1, segments<"mean", true>},
    {"unsorted_segment_sum", 1, segments<"sum", false>},
    {"unsorted_segment_prod", 1, segments<"product", false>},
    {"unsorted_segment_max", 1, segments<"max", false>},
    {"unsorted_segment_min", 1, segments<"min", false>},
    {"unsorted_segment_mean", 1, segments<"mean", false>},
    {"unsorted_segment_sqrt_n", 1, segments<"sum_over_root", false>},
    {"ismax", 0, is_max},
    {"zero_fraction", 0,
     [](OpCall& c) -> Results {
       return c.with_dtype(
           DType::F64, reduce("reduce_mean", cast(combine("equal", c.operand(0).var, 0), DType::F64), {}));
     }},
    {"is_non_decreasing", 1, is_ordered<"less_equal">},
    {"is_strictly_increasing", 1, is_ordered<"less">},
    {"confusion_matrix", 0, confusion_matrix},
};

}  // namespace

OpGroup reduction_group() { return {"Reductions and segments", Role::Custom, kReducingOps}; }

}  // namespace graphrun::samediff
