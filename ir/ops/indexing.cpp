#include "ir/ops/op.h"
#include "ir/slice_assignment.h"
#include "ir/window_indices.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kLongestHeldRow = 256;

/// x with its first `count` axes merged into one.
Value merge_leading(Value x, int64_t count) {
  return reshape(x, Dims{x.dims().first(count).count()}.followed_by(x.dims().from(count)));
}

void check_rank_of_indices(Value x, Value indices) {
  if (indices.rank() != x.rank())
    fail_argument("indices {} do not have the rank of {}", indices.type(), x.type());
}

void check_tuples(Value x, Value tuples, int64_t batch) {
  if (batch < 0 || batch >= tuples.rank() || batch + tuples.dim(-1) > x.rank() ||
      !unify(x.dims().first(batch), tuples.dims().first(batch))) {
    fail_argument("indices {} do not fit {}", tuples.type(), x.type());
  }
}

Value coordinate_in(Value tuples, int64_t place) { return squeeze(slice_axis(tuples, -1, place, 1), {-1}); }

/// For indices that replace the coordinate on one axis, their positions in merge_leading(x, their rank).
/// Where they are repeated over the whole of x's last axes, as in a graph network, those axes are left out,
/// so that each position stands for a row.
Value element_positions(Value x, Value indices, int64_t axis) {
  check_rank_of_indices(x, indices);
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
  // A kernel that sees them keep to a short row can hold that in registers.
  if (axis + 1 == x.rank() && x.extent(axis).is_static() && x.dim(axis) <= kLongestHeldRow)
    flat = clamp(flat, 0, x.dim(axis) - 1);
  for (int64_t first = 0, end = 0; first < rank; first = end) {
    end = first + 1;
    if (first == axis) continue;
    if (guard_less(x.extent(first), indices.extent(first)))
      fail_argument("indices {} reach outside {}", indices.type(), x.type());
    // Axes that the indices cover whole count as one with that before them, and can then be one loop.
    while (end < rank && end != axis && indices.extent(end) == x.extent(end)) ++end;
    const Dims merged = leading.dims().first(end).from(first);
    const Value positions = reshape(x.builder->iota(merged.count()), merged.followed_by(Dims(rank - end, 1)));
    flat = flat + broadcast_to(positions, leading.dims()) * strides[end - 1];
  }
  return flat;
}

/// The positions in merge_leading(x, batch + tuple length) of the index tuples on the last axis of `tuples`.
Value tuple_positions(Value x, Value tuples, int64_t batch) {
  check_tuples(x, tuples, batch);
  Value flat = x.builder->full(DType::I64, tuples.dims().first(tuples.rank() - 1), 0);
  for (int64_t axis = 0; axis < batch + tuples.dim(-1); ++axis) {
    const Value coordinate = axis < batch
                                 ? positions_along(flat, axis)
                                 : checked_indices(coordinate_in(tuples, axis - batch), x.extent(axis));
    flat = flat * x.extent(axis) + coordinate;
  }
  return flat;
}

Combiner combiner_of_updates(const OpContext& c) {
  constexpr Combiner kCombiners[] = {Combiner::Replace, Combiner::Sum, Combiner::Product, Combiner::Max,
                                     Combiner::Min};
  const Combiner combiner =
      kCombiners[c.attributes.choice("combine", {"replace", "sum", "product", "max", "min"})];
  if (c.input(0).dtype() != DType::Bool) return combiner;
  return combiner == Combiner::Sum ? Combiner::Max : combiner == Combiner::Product ? Combiner::Min : combiner;
}

Value updates_for(const OpContext& c, const Dims& grid, int64_t indexed_axes) {
  return broadcast_to(c.input(2), grid.followed_by(c.input(0).dims().from(indexed_axes)));
}

Value scatter_to_slice(const OpContext& c, const Values& coordinates, const Dims& grid) {
  return assigned_slice(combiner_of_updates(c), c.input(0), coordinates, grid,
                        updates_for(c, grid, std::ssize(coordinates)));
}

/// Scatters into x with its first `merged` axes taken as one.
Value scatter_at(const OpContext& c, Value positions, int64_t merged, int64_t segment_rows = 0) {
  const Value x = c.input(0);
  const Value updates = updates_for(c, positions.dims(), merged);
  return reshape(scatter(combiner_of_updates(c), merge_leading(x, merged), flatten(positions),
                         merge_leading(updates, positions.rank()), segment_rows),
                 x.dims());
}

Outputs lower_gather(OpContext& c) {
  const int64_t axis = c.attributes.integer("axis");
  if (const Value windows = gathered_windows(c.input(0), c.input(1), axis)) return windows;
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
  const Dim rows = c.input(0).extent(0);
  if (const Value assigned = scatter_to_slice(c, {c.input(1)}, c.input(1).dims())) return assigned;
  return scatter_at(c, checked_indices(c.input(1), rows), 1);
}

Outputs lower_scatter_elements(OpContext& c) {
  const Dims dims = c.input(0).dims();
  const Value indices = c.input(1);
  check_rank_of_indices(c.input(0), indices);
  const int64_t axis = normalize_axis(c.attributes.integer("axis"), std::ssize(dims));
  Values coordinates;
  for (int64_t other = 0; other < indices.rank(); ++other)
    coordinates.push_back(other == axis ? indices : positions_along(indices, other));
  if (const Value assigned = scatter_to_slice(c, coordinates, indices.dims())) return assigned;
  const Value positions = element_positions(c.input(0), indices, axis);
  const Dim segment = dims.first(positions.rank()).from(axis).count();
  const bool has_segments =
      axis > 0 && segment.is_static() && positions.dims().first(axis) == dims.first(axis);
  return scatter_at(c, positions, positions.rank(), has_segments ? segment.fixed() : 0);
}

Outputs lower_scatter_nd(OpContext& c) {
  const Value tuples = c.input(1);
  check_tuples(c.input(0), tuples, 0);
  Values coordinates;
  for (int64_t axis = 0; axis < tuples.dim(-1); ++axis) coordinates.push_back(coordinate_in(tuples, axis));
  if (const Value assigned = scatter_to_slice(c, coordinates, tuples.dims().first(tuples.rank() - 1)))
    return assigned;
  return scatter_at(c, tuple_positions(c.input(0), tuples, 0), tuples.dim(-1));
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
};

}  // namespace

OpFamily indexing_ops() { return {"Indexing", kIndexingOps}; }

}  // namespace graphrun::ir
