#include "ir/ops/op.h"
#include "ir/symbolic/size_values.h"

namespace graphrun::ir {
namespace {

/// x with its first `count` axes merged into one.
Value merge_leading(Value x, int64_t count) {
  return reshape(x, Dims{x.dims().first(count).count()}.followed_by(x.dims().from(count)));
}

/// For indices that replace the coordinate on one axis, their positions in merge_leading(x, their rank).
/// Where they are repeated over the whole of x's last axes, as in a graph network, those axes are left out,
/// so that each position stands for a row.
Value element_positions(Value x, Value indices, int64_t axis) {
  if (indices.rank() != x.rank())
    fail_argument("indices {} do not have the rank of {}", indices.type(), x.type());
  axis = normalize_axis(axis, x.rank());
  int64_t rank = x.rank();
  while (indices.is(Primitive::Broadcast) && rank - 1 > axis && indices.operand(0).extent(rank - 1) == 1 &&
         indices.extent(rank - 1) == x.extent(rank - 1))
    --rank;
  const Value leading = rank == x.rank()
                            ? indices
                            : broadcast_to(reshape(indices.operand(0), indices.operand(0).dims().first(rank)),
                                           indices.dims().first(rank));
  const Dims strides = x.dims().first(rank).row_major_strides();
  Value flat = checked_indices(leading, x.extent(axis)) * strides[axis];
  for (int64_t other = 0; other < rank; ++other) {
    if (other == axis) continue;
    if (guard_less(x.extent(other), indices.extent(other)))
      fail_argument("indices {} reach outside {}", indices.type(), x.type());
    flat = flat + positions_along(leading, other) * strides[other];
  }
  return flat;
}

/// The positions in merge_leading(x, batch + tuple length) of the index tuples on the last axis of `tuples`.
Value tuple_positions(Value x, Value tuples, int64_t batch) {
  const int64_t length = tuples.dim(-1);
  if (batch < 0 || batch >= tuples.rank() || batch + length > x.rank() ||
      !unify(x.dims().first(batch), tuples.dims().first(batch))) {
    fail_argument("indices {} do not fit {}", tuples.type(), x.type());
  }
  Value flat = x.builder->full(DType::I64, tuples.dims().first(tuples.rank() - 1), 0);
  for (int64_t axis = 0; axis < batch + length; ++axis) {
    const Value coordinate =
        axis < batch
            ? positions_along(flat, axis)
            : checked_indices(squeeze(slice_axis(tuples, -1, axis - batch, 1), {-1}), x.extent(axis));
    flat = flat * x.extent(axis) + coordinate;
  }
  return flat;
}

/// Scatters into x with its first `merged` axes taken as one.
Value scatter_at(const OpContext& c, Value positions, int64_t merged, int64_t segment_rows = 0) {
  const Value x = c.input(0);
  constexpr Combiner kCombiners[] = {Combiner::Replace, Combiner::Sum, Combiner::Product, Combiner::Max,
                                     Combiner::Min};
  Combiner combiner = kCombiners[c.attributes.choice("combine", {"replace", "sum", "product", "max", "min"})];
  if (x.dtype() == DType::Bool && combiner == Combiner::Sum) combiner = Combiner::Max;      // or
  if (x.dtype() == DType::Bool && combiner == Combiner::Product) combiner = Combiner::Min;  // and
  const Value updates = broadcast_to(c.input(2), positions.dims().followed_by(x.dims().from(merged)));
  return reshape(scatter(combiner, merge_leading(x, merged), flatten(positions),
                         merge_leading(updates, positions.rank()), segment_rows),
                 x.dims());
}

Outputs lower_gather(OpContext& c) {
  const int64_t axis = c.attributes.integer("axis");
  return gather(c.input(0), checked_indices(c.input(1), c.input(0).extent(axis)), axis);
}

Outputs lower_gather_elements(OpContext& c) {
  const Value positions = element_positions(c.input(0), c.input(1), c.attributes.integer("axis"));
  return gather(merge_leading(c.input(0), positions.rank()), positions, 0);
}

Outputs lower_gather_nd(OpContext& c) {
  const int64_t batch = c.attributes.integer("batch_dims");
  const Value positions = tuple_positions(c.input(0), c.input(1), batch);
  return gather(merge_leading(c.input(0), batch + c.input(1).dim(-1)), positions, 0);
}

Outputs lower_scatter(OpContext& c) {
  return scatter_at(c, checked_indices(c.input(1), c.input(0).extent(0)), 1);
}

Outputs lower_scatter_elements(OpContext& c) {
  const Dims dims = c.input(0).dims();
  const Value positions = element_positions(c.input(0), c.input(1), c.attributes.integer("axis"));
  const int64_t axis = normalize_axis(c.attributes.integer("axis"), std::ssize(dims));
  const Dim segment = dims.first(positions.rank()).from(axis).count();
  const bool has_segments =
      axis > 0 && segment.is_static() && positions.dims().first(axis) == dims.first(axis);
  return scatter_at(c, positions, positions.rank(), has_segments ? segment.fixed() : 0);
}

Outputs lower_scatter_nd(OpContext& c) {
  return scatter_at(c, tuple_positions(c.input(0), c.input(1), 0), c.input(1).dim(-1));
}

/// The flat positions of the elements that are not zero.
Value nonzero_positions(const OpContext& c, Value x) {
  const Value mask = convert(flatten(x), DType::Bool);
  const Value ones = convert(mask, DType::I64);
  const Dim count = c.known_size(sum(ones, {0}));
  const Value slots = select(mask, scan(Combiner::Sum, ones, 0) - 1, -1);
  return scatter(Combiner::Replace, c.builder.full(DType::I64, {count}, 0), slots, c.builder.iota(x.count()));
}

Outputs lower_nonzero(OpContext& c) {
  const Value x = c.input(0);
  const Value flat = expand_dims(nonzero_positions(c, x), {1});
  const auto vector_of = [&](const Dims& dims) {
    return tensor_of_sizes(c.builder, {DType::I64, {x.rank()}}, dims);
  };
  return flat / vector_of(x.dims().row_major_strides()) % vector_of(x.dims());
}

Outputs lower_compress(OpContext& c) {
  const Value x = c.attributes.has("axis") ? c.input(0) : flatten(c.input(0));
  const int64_t axis = c.attributes.integer("axis", 0);
  return gather(x, checked_indices(nonzero_positions(c, c.input(1)), x.extent(axis)), axis);
}

constexpr OpDefinition kIndexingOps[] = {
    {"gather", "x indices", "axis=0",
     "NumPy's take. Negative indices count from the end; one out of range fails the run", lower_gather},
    {"gather_elements", "x indices", "axis=0", "NumPy's take_along_axis", lower_gather_elements},
    {"gather_nd", "x indices", "batch_dims=0", "The slices at the index tuples on the last axis of `indices`",
     lower_gather_nd},
    {"scatter", "x indices updates", "combine=replace",
     "x with rows updated in order; also `sum`, `product`, `max`, `min`", lower_scatter},
    {"scatter_elements", "x indices updates", "axis=0 combine=replace",
     "Likewise, addressed as gather_elements", lower_scatter_elements},
    {"scatter_nd", "x indices updates", "combine=replace", "Likewise, addressed as gather_nd",
     lower_scatter_nd},
    {"nonzero", "x", "", "The coordinates of the elements that are not zero, as i64 [count, rank]",
     lower_nonzero},
    {"compress", "x condition", "axis",
     "The slices where the condition holds; without `axis`, of the flattened x", lower_compress},
};

}  // namespace

OpFamily indexing_ops() { return {"Indexing", kIndexingOps}; }

}  // namespace graphrun::ir
