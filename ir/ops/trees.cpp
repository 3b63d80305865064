// Decision trees without branches: every tree takes the same number of steps for every row, and a leaf leads
// to itself. A step is a few gathers, so a whole walk fuses into one kernel.
#include "graph/limits.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// The largest numbers of `dtype` that do not exceed the bounds, so that x ≤ bound keeps its meaning.
Value rounded_down(Value bounds, DType dtype) {
  const Value nearest = convert(bounds, dtype);
  if (bounds.dtype() != DType::F64 || dtype != DType::F32) return nearest;
  const Value bits = bitcast(nearest, DType::I32);
  const Value lower = bitcast(select(less(bits, 0), bits + 1, bits - 1), DType::F32);
  return select(greater(convert(nearest, DType::F64), bounds), lower, nearest);
}

Outputs lower_decision_trees(OpContext& c) {
  const Value x = widen(c.input(0));
  const Value columns = convert(c.input(2), DType::I64);
  const Value bounds = rounded_down(c.input(3), x.dtype());
  const Value children = convert(c.input(4), DType::I64);
  const Value values = c.input(5);
  if (x.rank() != 2 || !is_float(x.dtype())) fail_argument("{} is not rows of floats", x.type());
  if (values.rank() != 2 || columns.shape() != Shape{values.dim(0)} || bounds.shape() != columns.shape() ||
      children.shape() != columns.shape()) {
    fail_argument("its tables do not all have the {} rows of {}", columns.size(), values.type());
  }
  const int64_t depth = c.attributes.integer("depth");
  if (depth > limits::kTimeSteps) fail_argument("its depth is over the limit of {}", limits::kTimeSteps);
  const int64_t last_feature = c.known(reduce(Combiner::Max, columns, {0})).at(0).as<int64_t>() / 2;
  if (last_feature >= x.dim(1)) fail_argument("it tests feature {}, but has only {}", last_feature, x.type());

  const Value signed_features = flatten(stack({x, -x}, 2));
  const Value row_starts = c.builder.iota(x.dim(0)) * (2 * x.dim(1));
  const Value roots = convert(flatten(c.input(1)), DType::I64);
  Value place = expand_dims(roots, {1});
  for (int64_t step = 0; step < depth; ++step) {
    const Value feature = gather(signed_features, row_starts + gather(columns, place, 0), 0);
    place = gather(children, place, 0) + convert(less_equal(feature, gather(bounds, place, 0)), DType::I64);
  }
  return gather(values, broadcast_to(place, {roots.size(), x.dim(0)}), 0);
}

constexpr OpDefinition kTreeOps[] = {
    {"decision_trees", "x roots columns bounds children values", "depth",
     "For x [rows, features], the row of `values` at the place that each root leads to in `depth` steps, as "
     "[roots, rows, width]. From place p a walk goes to children[p], plus 1 if its column ≤ bounds[p]. "
     "Column "
     "2f is feature f, and 2f + 1 its negative",
     lower_decision_trees},
    {"labelled", "x", "names", "x, whose elements are indices into the names, or whose columns have them",
     [](OpContext& c) -> Outputs { return c.input(0); }},
};

}  // namespace

OpFamily tree_ops() { return {"Trees and labels", kTreeOps}; }

}  // namespace graphrun::ir
