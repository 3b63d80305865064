#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

Results gather_along_axis(OpCall& c) {
  const int64_t listed_axis = c.integers(0, 0);
  const int64_t axis = c.has_input(2) ? c.constant_integer(2) : listed_axis;
  const bool one_listed = !c.has_input(1) && c.integers.size() == 2;
  return gather(c.input(0), one_listed ? c.index(c.integers(1)) : c.input_or_integers(1, 1), axis);
}

Var updated(OpCall& c, const char* op, const char* combiner, Var updates) {
  c.flags.ignore_from(0);  // whether to lock, and whether to check the indices
  return c.g.op(op, {c.input(0), c.indices(1), updates}, {{"combine", combiner}});
}

template <OpName kOp, OpName kCombiner>
Results scattered(OpCall& c) {
  return updated(c, kOp.text, kCombiner.text, c.input(2));
}

template <OpName kOp>
Results scattered_negated(OpCall& c) {
  return updated(c, kOp.text, "sum", -c.input(2));
}

/// Divides once by the product of a row's divisors, which for integers too is the same as one by one.
Results scatter_divide(OpCall& c) {
  c.flags.ignore_from(0);
  c.widen();
  return c.input(0) /
         c.g.op("scatter", {filled_like(c.input(0), 1), c.indices(1), c.input(2)}, {{"combine", "product"}});
}

Results scatter_into_zeros(OpCall& c) {
  c.flags.ignore_from(0);
  return c.g.op("scatter_nd", {combine("full", c.indices(2), c.scalar(0)), c.indices(0), c.input(1)},
                {{"combine", "sum"}});
}

Results one_hot(OpCall& c) {
  const Var depth =
      c.integers.has(1) && (c.integers(1) > 0 || !c.has_input(1)) ? c.index(c.integers(1)) : c.indices(1);
  const Var on = c.has_input(3) ? c.input(2) : c.scalar(c.reals(0, 1));
  const Var off = c.has_input(3) ? c.input(3) : c.scalar(c.reals(1, 0));
  c.reals.ignore_from(0);
  c.ignore_inputs_from(1);
  return c.g.op("one_hot", {c.indices(0), depth, on, off}, {{"axis", c.integers(0, -1)}});
}

Results sequence_mask(OpCall& c) {
  const Var lengths = c.indices(0);
  const Var least = c.has_input(1) ? c.input_or_integers(1, 0) : c.index(c.integers(0, 0));
  const Var width = combine("maximum", reduce("reduce_max", lengths, {}), least);
  return c.with_dtype(DType::Bool, combine("less", iota(width), expand_dims(lengths, {-1})));
}

/// One row of `x` for each element of `ids`, whose shape is the start of x's.
Var rows_for(Var x, Var ids) {
  GraphBuilder& g = *x.builder;
  const Var row_shape = g.op("slice", {shape_of(x), as_vector(rank_of(ids)), as_vector(rank_of(x))});
  return reshape(x, concat({as_vector(size_of(ids)), row_shape}));
}

Results dynamic_partition(OpCall& c) {
  if (c.integers(0) != static_cast<int64_t>(c.output_count()))
    fail_argument("{} parts have {} outputs", c.integers(0), c.output_count());
  const Var ids = c.indices(1);
  const Var rows = rows_for(c.input(0), ids);
  Vars parts;
  while (parts.size() < c.output_count()) {
    parts.push_back(
        c.g.op("compress", {rows, combine("equal", ids, static_cast<double>(parts.size()))}, {{"axis", 0}}));
  }
  return parts;
}

Results dynamic_stitch(OpCall& c) {
  c.integers.ignore_from(0);  // the number of parts
  const size_t count = std::max<size_t>(c.input_count() / 2, 1);
  Vars positions;
  Vars rows;
  for (size_t k = 0; k < count; ++k) {
    positions.push_back(reshape(c.indices(k), as_vector(size_of(c.indices(k)))));
    rows.push_back(rows_for(c.input(count + k), c.indices(k)));
  }
  const Var all_positions = concat(positions);
  const Var all_rows = concat(rows);
  const Var shape =
      concat({as_vector(reduce("reduce_max", all_positions, {}) + 1), slice(shape_of(all_rows), 0, 1)});
  return c.g.op("scatter", {combine("full", shape, c.scalar(0)), all_positions, all_rows});
}

Results list_difference(OpCall& c) {
  const Var x = c.input(0);
  const Var kept = apply("not", reduce_max(combine("equal", expand_dims(x, {1}), c.input(1)), {1}));
  return Vars{combine("compress", x, kept),
              c.with_dtype(DType::I64, combine("compress", iota(size_of(x)), kept))};
}

Results invert_permutation(OpCall& c) {
  const Var positions = iota(size_of(c.indices(0)));
  return c.with_dtype(DType::I64, c.g.op("scatter", {positions, c.indices(0), positions}));
}

Results select_or_locate(OpCall& c) {
  if (!c.has_input(1)) return c.with_dtype(DType::I64, apply("nonzero", c.condition(0)));
  return where(align_leading(c.condition(0), c.input(1)), c.input(1), c.input(2));
}

/// The lone index -1 stands for all elements of a tensor array.
Var list_indices(OpCall& c) { return c.constant_integers(1) == Integers{-1} ? Var{} : c.indices(1); }

// lists.cpp has given the tensor array ops their list as input 0.
constexpr OpTranslation kAddressingOps[] = {
    {"gather", 0, gather_along_axis},
    {"gather_nd", 0, [](OpCall& c) -> Results { return combine("gather_nd", c.input(0), c.indices(1)); }},
    {"embedding_lookup", 0,
     [](OpCall& c) -> Results {
       c.integers.ignore_from(0);  // how a table in several parts would be laid out
       return gather(c.input(0), c.indices(1));
     }},
    {"scatter_upd scatter_update", 0, scattered<"scatter", "replace">},
    {"scatter_add", 0, scattered<"scatter", "sum">},
    {"scatter_mul", 0, scattered<"scatter", "product">},
    {"scatter_max", 0, scattered<"scatter", "max">},
    {"scatter_min", 0, scattered<"scatter", "min">},
    {"scatter_sub", 0, scattered_negated<"scatter">},
    {"scatter_div", 0, scatter_divide},
    {"scatter_nd_update", 0, scattered<"scatter_nd", "replace">},
    {"scatter_nd_add", 0, scattered<"scatter_nd", "sum">},
    {"scatter_nd_sub", 0, scattered_negated<"scatter_nd">},
    {"scatter_nd", 0, scatter_into_zeros},
    {"onehot", 0, one_hot},
    {"sequence_mask", 0, sequence_mask},
    {"dynamic_partition", 0, dynamic_partition},
    {"dynamic_stitch", 0, dynamic_stitch},
    {"listdiff", 2, list_difference},
    {"invert_permutation", 0, invert_permutation},
    {"select Where", 0, select_or_locate},

    {"create_list", 0, [](OpCall& c) -> Results { return c.g.op("list_create", {}); }},
    {"write_list", 0,
     [](OpCall& c) -> Results {
       return c.g.op("list_write", {c.operand(0).var, c.indices(1), c.operand(2).var});
     }},
    {"scatter_list", 0,
     [](OpCall& c) -> Results {
       return c.g.op("list_scatter", {c.operand(0).var, c.operand(2).var, list_indices(c)});
     }},
    {"split_list", 0,
     [](OpCall& c) -> Results { return combine("list_split", c.operand(1).var, c.indices(2)); }},
    {"read_list", 0,
     [](OpCall& c) -> Results { return combine("list_read", c.operand(0).var, c.indices(1)); }},
    {"gather_list", 0,
     [](OpCall& c) -> Results { return combine("list_stack", c.operand(0).var, list_indices(c)); }},
    {"stack_list", 0, [](OpCall& c) -> Results { return apply("list_concat", c.operand(0).var); }},
    {"size_list", 0,
     [](OpCall& c) -> Results { return c.with_dtype(DType::I64, apply("list_size", c.operand(0).var)); }},
};

}  // namespace

OpGroup indexing_group() { return {"Indexing and tensor arrays", Role::Custom, kAddressingOps}; }

}  // namespace graphrun::samediff
