#include <algorithm>
#include <cmath>

#include "graph/limits.h"
#include "ir/ops/op.h"
#include "ir/symbolic/size_values.h"

namespace graphrun::ir {
namespace {

Outputs lower_scalar_like(OpContext& c) {
  return c.builder.scalar(c.input(0).dtype(), c.attributes.real("value"));
}
Outputs lower_full_like(OpContext& c) { return c.builder.full_like(c.input(0), c.attributes.real("value")); }
Outputs lower_full(OpContext& c) { return broadcast_to(reshape(c.input(1), {}), c.known_sizes(0)); }

int64_t range_length(Scalar start, Scalar limit, Scalar step, bool exact) {
  if (step.as<double>() == 0) fail_argument("the step is 0");
  // long double holds the difference of any two 64-bit integers.
  const auto wide = [&](Scalar x) -> long double {
    return exact ? static_cast<long double>(x.as<int64_t>()) : x.as<double>();
  };
  const long double steps = (wide(limit) - wide(start)) / wide(step);
  if (!(steps <= limits::kElements))
    fail_argument("a range from {} to {} by {} is too long", start, limit, step);
  return static_cast<int64_t>(std::max(0.0, std::ceil(static_cast<double>(steps))));
}

Dim range_extent(const OpContext& c) {
  const bool is_exact = !is_float(c.input(0).dtype());
  const auto sizes_in = [&](size_t input) {
    return is_exact ? c.known_sizes(input) : c.sizes_without_a_run(c.input(input));
  };
  const std::optional<Dims> start = sizes_in(0);
  const std::optional<Dims> limit = sizes_in(1);
  const Scalar step = c.known(c.input(2)).at(0);
  const auto whole_step = step.as<int64_t>();
  const bool steps_up = whole_step >= 1 && whole_step <= limits::kElements &&
                        step.as<double>() == static_cast<double>(whole_step);
  if (start && limit && steps_up && !start->followed_by(*limit).is_static())
    return divide_up(guard_max(limit->at(0) - start->at(0), 0), whole_step);
  return range_length(c.known(c.input(0)).at(0), c.known(c.input(1)).at(0), step, is_exact);
}

Outputs lower_range(OpContext& c) {
  const Value start = reshape(c.input(0), {});
  const Value step = reshape(c.input(2), {});
  const Dim length = range_extent(c);
  return convert(widen(start) + convert(c.builder.iota(length), compute_dtype(start.dtype())) * widen(step),
                 start.dtype());
}

Outputs lower_one_hot(OpContext& c) {
  const int64_t axis = c.attributes.integer("axis");
  const Value indices = expand_dims(convert(c.input(0), DType::I64), {axis});
  const Value classes = along_axis(c.builder.iota(c.known_size(c.input(1))), axis, indices.rank());
  return select(equal(indices, classes), reshape(c.input(2), {}), reshape(c.input(3), {}));
}

constexpr OpDefinition kCreationOps[] = {
    {"scalar_like", "like", "value", "A scalar in the dtype of `like`", lower_scalar_like},
    {"full_like", "like", "value", "The dtype and shape of `like`, filled with the value", lower_full_like},
    {"full", "shape value", "", "The shape, filled with the one-element value", lower_full},
    {"range", "start limit step", "", "start, start + step, … short of the limit", lower_range},
    {"one_hot", "indices depth on off", "axis=-1", "`on` at each index along a new axis, else `off`",
     lower_one_hot},
    {"shape_of", "x", "", "The shape, as i64",
     [](OpContext& c) -> Outputs {
       return tensor_of_sizes(c.builder, {DType::I64, {c.input(0).rank()}}, c.input(0).dims());
     }},
    {"size_of", "x", "axis", "The number of elements, or the size of one axis, as i64",
     [](OpContext& c) -> Outputs {
       const Value x = c.input(0);
       return c.builder.size(c.attributes.has("axis") ? x.extent(c.attributes.integer("axis")) : x.count());
     }},
    {"rank_of", "x", "", "The rank, as i64",
     [](OpContext& c) -> Outputs { return c.builder.scalar(DType::I64, c.input(0).rank()); }},
};

}  // namespace

OpFamily creation_ops() { return {"Creation", kCreationOps}; }

}  // namespace graphrun::ir
