#include <utility>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

Var reversed_axes(Var x) { return apply("transpose", x); }

Results reshape_in_order(OpCall& c) {
  const int64_t first = c.integers(0, 0);
  const bool has_order = first == -'c' || first == -'f' || (c.has_input(1) && (first == 'c' || first == 'f'));
  const Var shape = c.input_or_integers(1, has_order ? 1 : 0);
  if (!has_order || first == -'c' || first == 'c') return reshape(c.input(0), shape);
  return reversed_axes(
      reshape(reversed_axes(c.input(0)), combine("reverse", as_vector(shape), c.g.integers({0}))));
}

Results permute(OpCall& c) {
  return combine("transpose", c.input(0),
                 c.has_input(1) || c.integers.has(0) ? c.input_or_integers(1, 0) : Var{});
}

/// Here the I arguments win over the input.
Var integers_or_input(OpCall& c, size_t index) {
  if (!c.integers.has(0)) return c.has_input(index) ? c.indices(index) : Var{};
  c.ignore_inputs_from(index);
  return c.g.integers(c.integers.from(0));
}

/// A listed axis that is longer than 1 stays.
Results squeeze_where_possible(OpCall& c) {
  const Var x = c.input(0);
  const Var listed = integers_or_input(c, 1);
  if (!listed) return apply("squeeze", x);
  const Var axes = as_vector(listed);
  return combine("squeeze", x, combine("compress", axes, combine("equal", gather(shape_of(x), axes), 1)));
}

Results flatten_all(OpCall& c) {
  Vars pieces = c.inputs();
  for (Var& piece : pieces) piece = as_vector(c.integers(0) == 'f' ? reversed_axes(piece) : piece);
  return concat(pieces);
}

Results concatenate(OpCall& c) {
  const bool axis_is_input = c.flags(0, false);
  const int64_t listed = c.integers(0, 0);
  Vars pieces;
  for (size_t k = 0; k + (axis_is_input ? 1 : 0) < c.input_count(); ++k) pieces.push_back(c.input(k));
  return c.g.op(
      "concat", pieces,
      {{"axis", axis_is_input ? c.constant_integer(c.input_count() - 1) : listed}, {"loose", true}});
}

Results split_evenly(OpCall& c) {
  if (c.integers(0) != static_cast<int64_t>(c.output_count()))
    fail_argument("{} parts have {} outputs", c.integers(0), c.output_count());
  const auto is_one_integer = [&](size_t k) {
    return c.has_input(1) && is_integer(c.operand(k).dtype) &&
           c.constant_integers(k).value_or(Integers{}).size() == 1;
  };
  const size_t data =
      is_one_integer(0) && (!is_one_integer(1) || c.operand(0).fixed->data->rank() == 0) ? 1 : 0;
  c.ignore_inputs_from(0);
  const int64_t axis = c.integers.has(1) || !c.has_input(1) ? c.integers(1, 0) : c.constant_integer(1 - data);
  return split(c.input(data), c.output_count(), axis);
}

Results split_by_sizes(OpCall& c) {
  const int64_t axis = c.integers.has(0) || !c.has_input(2) ? c.integers(0, 0) : c.constant_integer(2);
  c.integers.ignore_from(1);  // the number of parts
  c.ignore_inputs_from(2);
  return c.g.op_with_outputs("split", c.output_count(), {c.input(0), c.indices(1)}, {{"axis", axis}});
}

Results slice_by_size(OpCall& c) {
  const size_t rank = c.integers.size() / 2;
  const Var begin = c.has_input(2) ? c.indices(1) : c.g.integers(c.integers.range(0, rank));
  const Var size = as_vector(c.has_input(2) ? c.indices(2) : c.g.integers(c.integers.range(rank, rank)));
  if (c.has_input(2)) c.integers.ignore_from(0);
  const Var x = c.input(0);
  const Var end = where(combine("equal", size, -1), shape_of(x), as_vector(begin) + size);
  // The graph's slice would clamp, and count negative bounds from the end.
  const Var fits = combine("and", combine("greater_equal", combine("minimum", as_vector(begin), size + 1), 0),
                           combine("less_equal", end, shape_of(x)));
  return c.g.op(
      "slice",
      {x, begin, c.g.op("assert", {fits, end}, {{"message", "the slice reaches outside its input"}})});
}

Results strided_slice(OpCall& c) {
  constexpr size_t kMasks = 5;
  const Attributes masks{{"start_mask", c.integers(0)},
                         {"ellipsis_mask", c.integers(1)},
                         {"end_mask", c.integers(2)},
                         {"new_axis_mask", c.integers(3)},
                         {"shrink_mask", c.integers(4)}};
  const size_t count = (c.integers.size() - kMasks) / 3;
  Vars inputs{c.input(0)};
  for (size_t k = 0; k < 3; ++k) {
    if (count > 0) inputs.push_back(c.g.integers(c.integers.range(kMasks + k * count, count)));
    if (count == 0 && c.has_input(k + 1)) inputs.push_back(c.indices(k + 1));
  }
  c.ignore_inputs_from(1);
  return c.g.op("strided_slice", inputs, masks);
}

/// SameDiff lists a (before, after) pair for each axis.
Var padded(OpCall& c, const char* mode, Var fill) {
  const Var amounts = reversed_axes(reshape(c.indices(1), Shape{-1, 2}));
  return c.g.op("pad", {c.input(0), as_vector(amounts), fill}, {{"mode", mode}});
}

Results pad_in_mode(OpCall& c) {
  const double value = c.reals(0, 0);
  const Var fill = c.has_input(2) ? c.input(2) : c.scalar(value);
  return padded(c, c.choice(0, {"constant", "reflect", "symmetric"}), fill);
}

/// One count for all positions on the axis, or one for each.
Results repeat_along_axis(OpCall& c) {
  if (c.integers.size() < 2) fail_argument("the counts are missing");
  const Integers counts = c.integers.range(0, c.integers.size() - 1);
  const int64_t axis = c.integers(counts.size());
  const Var x = c.input(0);
  const Var ends =
      combine("cumsum", combine("broadcast", c.g.integers(counts), as_vector(size_of(x, axis))), c.index(0));
  const Var outputs = expand_dims(iota(reduce("reduce_max", ends, {})), {1});
  return gather(x, reduce_sum(cast(combine("greater_equal", outputs, ends), DType::I64), {1}), axis);
}

Results fill(OpCall& c) {
  const Scalar listed = c.reals.has(0) ? Scalar(c.reals(0)) : Scalar(c.integers(0, 0));
  return combine("full", c.indices(0), c.has_input(1) ? c.input(1) : c.scalar(listed));
}

Results arithmetic_range(OpCall& c) {
  const Integers integers = c.integers.from(0);
  const Reals reals = c.reals.from(0);
  Vars bounds;
  DType dtype = integers.empty() ? DType::F64 : DType::I64;
  if (c.has_input(0)) {
    bounds = c.inputs();
    dtype = c.dtype();
  } else {
    const Tensor listed =
        integers.empty() ? Tensor::of({std::ssize(reals)}, reals) : Tensor::integers(integers);
    for (int64_t k = 0; k < listed.size(); ++k)
      bounds.push_back(c.g.constant(Tensor::scalar(dtype, listed.at(k))));
  }
  if (bounds.empty() || bounds.size() > 3) fail_argument("there are {} bounds", bounds.size());
  if (bounds.size() == 1) bounds.insert(bounds.begin(), c.g.scalar_like(bounds[0], 0));
  if (bounds.size() == 2) bounds.push_back(c.g.scalar_like(bounds[0], 1));
  return c.with_dtype(dtype, c.g.op("range", bounds));
}

Results linear_space(OpCall& c) {
  const auto bound = [&](size_t k) {
    return c.has_input(2) ? reshape(converted(c.operand(k), DType::F64), Shape{})
                          : c.g.constant(Tensor::scalar(DType::F64, c.reals(k)));
  };
  const Var count = c.has_input(2) ? reshape(c.indices(2), Shape{}) : c.index(c.integers(0));
  c.reals.ignore_from(0);
  c.integers.ignore_from(0);
  const Var step = divide_or_zero(bound(1) - bound(0), cast(count - 1, DType::F64));
  return c.with_dtype(DType::F64, bound(0) + cast(iota(count), DType::F64) * step);
}

Results mesh_grid(OpCall& c) {
  const Vars vectors = c.inputs();
  Integers axes = axis_range(0, std::ssize(vectors));
  if (c.integers(0, 1) != 0 && axes.size() > 1) std::swap(axes[0], axes[1]);
  Vars sizes;
  for (const int64_t k : axes) sizes.push_back(size_of(vectors[k]));
  const Var like = combine("full", stack(sizes), c.index(0));
  Vars grids;
  for (size_t k = 0; k < vectors.size(); ++k) {
    grids.push_back(
        combine("broadcast", c.g.op("along_axis", {vectors[k], like}, {{"axis", axes[k]}}), shape_of(like)));
  }
  return grids;
}

template <int kValue>
Results filled_as_input(OpCall& c) {
  return combine("full", shape_of(c.operand(0).var), c.scalar(kValue));
}

template <OpName kOp>
Results measure(OpCall& c) {
  c.integers.ignore_from(0);  // the dtype
  return c.with_dtype(DType::I64, apply(kOp.text, c.operand(0).var));
}

Results shapes_of(OpCall& c) {
  Vars shapes;
  for (size_t k = 0; k < c.input_count(); ++k)
    shapes.push_back(c.with_dtype(DType::I64, shape_of(c.operand(k).var)));
  return shapes;
}

constexpr OpTranslation kShapingOps[] = {
    {"reshape", 0, reshape_in_order},
    {"permute transpose", 0, permute},
    {"expand_dims", 0,
     [](OpCall& c) -> Results { return combine("expand_dims", c.input(0), integers_or_input(c, 1)); }},
    {"squeeze", 0, squeeze_where_possible},
    {"flatten_2d", 0,
     [](OpCall& c) -> Results { return apply("flatten", c.input(0), {{"axis", c.integers(0)}}); }},
    {"flatten", 0, flatten_all},
    {"concat", 0, concatenate},
    {"stack parallel_stack", 0, [](OpCall& c) -> Results { return stack(c.inputs(), c.integers(0, 0)); }},
    {"unstack", 0,
     [](OpCall& c) -> Results {
       return c.g.op_with_outputs("unstack", c.output_count(), {c.input(0)}, {{"axis", c.integers(0, 0)}});
     }},
    {"split", 0, split_evenly},
    {"split_v", 0, split_by_sizes},
    {"slice", 0, slice_by_size},
    {"strided_slice stridedslice", 0, strided_slice},
    {"pad", 0, pad_in_mode},
    {"mirror_pad", 0,
     [](OpCall& c) -> Results { return padded(c, c.choice(0, {"reflect", "symmetric"}), {}); }},
    {"tile", 0, [](OpCall& c) -> Results { return combine("tile", c.input(0), c.input_or_integers(1, 0)); }},
    {"repeat", 0, repeat_along_axis},
    {"reverse reverse_v2", 0,
     [](OpCall& c) -> Results { return combine("reverse", c.input(0), c.input_or_integers(1, 0)); }},
    {"reverse_sequence", 0,
     [](OpCall& c) -> Results {
       return c.g.op("reverse_sequence", {c.input(0), c.indices(1)},
                     {{"time_axis", c.integers(0)}, {"batch_axis", c.integers(1, 0)}});
     }},
    {"broadcast_to", 0, [](OpCall& c) -> Results { return combine("broadcast", c.input(0), c.indices(1)); }},

    {"shape_of", 0, measure<"shape_of">},
    {"size", 0, measure<"size_of">},
    {"rank", 0, measure<"rank_of">},
    {"shapes_of", 0, shapes_of},
    {"size_at", 0,
     [](OpCall& c) -> Results { return c.with_dtype(DType::I64, size_of(c.operand(0).var, c.integers(0))); }},
    {"zeroslike zeros_like zeros_as", 0, filled_as_input<0>},
    {"ones_as", 0, filled_as_input<1>},
    {"fill", 0, fill},
    {"create", 0,
     [](OpCall& c) -> Results {
       c.integers.ignore_from(0);  // the order of the elements and the dtype
       c.flags.ignore_from(0);     // whether zeros are needed
       return combine("full", c.indices(0), c.scalar(0));
     }},
    {"range", kAllInputs, arithmetic_range},
    {"lin_space", 0, linear_space},
    {"meshgrid", kAllInputs, mesh_grid},
};

}  // namespace

OpGroup shape_group() { return {"Shapes", Role::Custom, kShapingOps}; }

}  // namespace graphrun::samediff
