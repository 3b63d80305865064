#include "ir/slice_assignment.h"

#include <algorithm>

#include "ir/axes.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/ramp.h"

namespace graphrun::ir {
namespace {

/// Where the places lie along one axis of x.
struct Run {
  Dim start;
  Dim count;
  int64_t step = 1;
};

/// Nothing if it leaves the axis, which the scatter then reports.
std::optional<Run> run_within(const Ramp& ramp, const Dim& count, const Dim& extent) {
  const int64_t step = std::max<int64_t>(ramp.step, 1);
  const Dim span = (count - 1) * step;
  const Dim start = guard_less(ramp.start + span, 0) ? ramp.start + extent : ramp.start;
  if (guard_less(start, 0) || !guard_less(start + span, extent)) return std::nullopt;
  return Run{start, count, step};
}

/// The values at their places along an axis of this extent, with `fill` around and between them.
Value spread(Value values, int64_t axis, const Run& run, const Dim& extent, Value fill) {
  if (run.step == 1) return pad_axes(values, {axis}, {run.start}, {extent - run.start - run.count}, fill);
  const Dim periods = divide_up(extent, run.step);
  const Dims before{run.start / run.step, run.start % run.step};
  const Value padded = pad_axes(expand_dims(values, {axis + 1}), {axis, axis + 1}, before,
                                {periods - before[0] - run.count, run.step - 1 - before[1]}, fill);
  Dims dims = values.dims();
  dims[axis] = periods * run.step;
  return slice_axis(reshape(padded, dims), axis, 0, extent);
}

}  // namespace

Value assigned_slice(Combiner combiner, Value x, const Values& coordinates, const Dims& grid, Value updates) {
  const auto is_fed = [](Value coordinate) { return coordinate.builder->depends_on_inputs(coordinate); };
  if (std::ranges::any_of(coordinates, is_fed) || guard_equal(grid.count(), 0)) return {};
  std::vector<Run> runs;
  Integers order;  // of the grid's axes, as x has them
  for (const Value coordinate : coordinates) {
    const std::optional<Ramp> ramp = ramp_of(broadcast_to(coordinate, grid));
    if (!ramp || ramp->step < 0 || (ramp->step > 0 && std::ranges::count(order, ramp->axis) > 0)) return {};
    if (ramp->step > 0) order.push_back(ramp->axis);
    const std::optional<Run> run =
        run_within(*ramp, ramp->step > 0 ? grid[ramp->axis] : 1, x.extent(std::ssize(runs)));
    if (!run) return {};
    runs.push_back(*run);
  }
  for (int64_t axis = 0; axis < updates.rank(); ++axis) {
    if (std::ranges::count(order, axis) > 0) continue;
    if (axis < std::ssize(grid) && grid[axis] != 1) return {};  // its updates all go to the same places
    order.push_back(axis);
  }

  Builder& builder = *x.builder;
  Dims box = x.dims();
  for (size_t axis = 0; axis < runs.size(); ++axis) box[axis] = runs[axis].count;
  Value placed =
      reshape(keeps_memory_order(updates.dims(), order) ? updates : transpose(updates, order), box);
  Value is_assigned = builder.full(DType::Bool, box, 1);
  for (int64_t axis = 0; axis < std::ssize(runs); ++axis) {
    placed = spread(placed, axis, runs[axis], x.extent(axis), builder.scalar(x.dtype(), 0));
    is_assigned = spread(is_assigned, axis, runs[axis], x.extent(axis), builder.scalar(DType::Bool, 0));
  }
  return select(is_assigned,
                combiner == Combiner::Replace ? placed : binary(primitive_of(combiner), x, placed), x);
}

}  // namespace graphrun::ir
