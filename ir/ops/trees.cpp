// Decision trees without branches, so that a whole forest fuses into a kernel or two. Every test is
// "column ≤ bound", where column 2f is feature f and column 2f + 1 its negative.
#include <bit>
#include <cstdint>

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

/// The first input, which must have all that `columns` name.
Value features_for(const OpContext& c, Value columns) {
  const Value x = widen(c.input(0));
  if (x.rank() != 2 || !is_float(x.dtype())) fail_argument("{} is not rows of floats", x.type());
  const int64_t last = c.known(reduce(Combiner::Max, flatten(columns), {0})).at(0).as<int64_t>() / 2;
  if (last >= x.dim(1)) fail_argument("it tests feature {}, but has only {}", last, x.type());
  return x;
}

Value column_values(Value x, Value rows, Value columns) {
  const Value feature = gather(flatten(x), rows * x.dim(1) + binary(Primitive::ShiftRight, columns, 1), 0);
  return select(equal(columns & 1, 0), feature, -feature);
}

void check_unrolled(int64_t steps) {
  if (steps > limits::kTimeSteps)
    fail_argument("{} steps are over the limit of {}", steps, limits::kTimeSteps);
}

/// Every tree takes the same number of steps for every row, and a leaf leads to itself. Gathers are what a
/// step costs, so the column and the child come in one word.
Outputs lower_decision_trees(OpContext& c) {
  const Value columns = convert(c.input(2), DType::I64);
  const Value x = features_for(c, columns);
  const Value bounds = rounded_down(c.input(3), x.dtype());
  const Value children = convert(c.input(4), DType::I64);
  const Value values = c.input(5);
  if (values.rank() != 2 || columns.shape() != Shape{values.dim(0)} || bounds.shape() != columns.shape() ||
      children.shape() != columns.shape()) {
    fail_argument("its tables do not all have the {} rows of {}", columns.size(), values.type());
  }
  const int64_t depth = c.attributes.integer("depth");
  check_unrolled(depth);

  // So few rows would leave most lanes empty. A plan of their own puts the trees there.
  constexpr int64_t kMostFixedRows = 8;
  const Dim count = guard_at_most(x.extent(0), kMostFixedRows) ? Dim(x.dim(0)) : x.extent(0);
  const auto column_bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(2 * x.dim(1))));
  const bool fits_i32 = guard_less(x.count(), INT32_MAX) &&
                        values.dim(0) < int64_t{INT32_MAX} >> column_bits;  // twice the lanes
  const auto narrow = [&](Value index) { return convert(index, fits_i32 ? DType::I32 : DType::I64); };
  const Value links = narrow(binary(Primitive::ShiftLeft, children, column_bits) | columns);
  const Value rows = narrow(c.builder.iota(count));
  const Value roots = flatten(c.input(1));
  Value place = expand_dims(narrow(roots), {1});
  for (int64_t step = 0; step < depth; ++step) {
    const Value link = gather(links, place, 0);
    const Value tested = column_values(x, rows, link & ((int64_t{1} << column_bits) - 1));
    const Value holds = less_equal(tested, gather(bounds, place, 0));
    place = binary(Primitive::ShiftRight, link, column_bits) + narrow(holds);
  }
  return gather(values, broadcast_to(place, {roots.size(), count}), 0);
}

/// Makes every test of a tree for every row. That is far more tests than a walk makes, but neighbouring rows
/// make the same one, on neighbouring elements, so none needs a gather.
Outputs lower_small_decision_trees(OpContext& c) {
  const Value columns = convert(c.input(1), DType::I64);
  const Value x = features_for(c, columns);
  const Value bounds = rounded_down(c.input(2), x.dtype());
  const Value sources = convert(c.input(3), DType::I32);
  const Value values = c.input(4);
  if (columns.rank() != 2 || bounds.shape() != columns.shape() || sources.shape() != columns.shape() ||
      values.rank() != 3 || values.dim(0) != columns.dim(0) || values.dim(1) != columns.dim(1) + 1) {
    fail_argument("its tables do not fit the columns {} and the values {}", columns.type(), values.type());
  }
  const int64_t trees = columns.dim(0);
  const int64_t tests = columns.dim(1);
  check_unrolled(tests);

  // Computed rather than viewed as a transpose, so that it is stored in this order.
  const Value column = expand_dims(c.builder.iota(2 * x.dim(1)), {1});
  const Value by_column = column_values(x, c.builder.iota(x.extent(0)), column);
  Value leaf = c.builder.full(DType::I32, {trees, x.extent(0)}, 0);
  for (int64_t test = 0; test < tests; ++test) {
    const auto entry = [&](Value table) { return slice_axis(table, 1, test, 1); };
    const Value holds = less_equal(gather(by_column, flatten(entry(columns)), 0), entry(bounds));
    leaf = select(holds & equal(leaf, entry(sources)), test + 1, leaf);
  }
  const Value firsts = expand_dims(c.builder.iota(trees), {1}) * (tests + 1);
  return gather(reshape(values, {trees * (tests + 1), values.dim(2)}), firsts + convert(leaf, DType::I64), 0);
}

constexpr OpDefinition kTreeOps[] = {
    {"decision_trees", "x roots columns bounds children values", "depth",
     "For x [rows, features], the row of `values` at the place that each root leads to in `depth` steps, as "
     "[roots, rows, width]. From place p a walk goes to children[p], plus 1 if its column ≤ bounds[p]. "
     "Column "
     "2f is feature f, and 2f + 1 its negative",
     lower_decision_trees},
    {"small_decision_trees", "x columns bounds sources values", "",
     "Likewise, from tables [trees, tests] and values [trees, tests + 1, width]. A row starts at leaf 0, and "
     "test j moves it from leaf sources[j] to leaf j + 1 if its column ≤ bounds[j]",
     lower_small_decision_trees},
    {"labelled", "x", "names", "x, whose elements are indices into the names, or whose columns have them",
     [](OpContext& c) -> Outputs { return c.input(0); }},
};

}  // namespace

OpFamily tree_ops() { return {"Trees and labels", kTreeOps}; }

}  // namespace graphrun::ir
