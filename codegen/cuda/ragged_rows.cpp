#include "codegen/cuda/ragged_rows.h"

#include <algorithm>

#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kShortestRaggedRow = 4096;
constexpr int64_t kMostLanes = 8;

}  // namespace

std::optional<RaggedRows> as_ragged_rows(const Kernel& kernel, const LoopSchedule& narrow,
                                         const Hardware& hardware) {
  const int axis = kernel.rank() - 1;
  if (axis != kernel.parallel_rank || !narrow.row_is_contiguous || narrow.row_varies ||
      kernel.extents[axis] < kShortestRaggedRow || !SizeArguments(kernel).values().empty())
    return std::nullopt;
  const auto leading = std::ranges::find_if(kernel.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.index.is_affine() && expr.index.coefficient(axis) == 1 &&
           expr.guard == kNoGuard && (expr.axes & ~kernel.reduced_axes()) != 0;
  });
  if (leading == kernel.exprs.end()) return std::nullopt;
  const int64_t lanes = std::min(kVectorBytes / size_of(leading->dtype), kMostLanes);
  // What all rows share, as a norm's gain, would be read by single elements. Half vectors of both are faster.
  const bool shares_loads = std::ranges::any_of(kernel.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.axes == kernel.reduced_axes();
  });
  if (narrow.lanes.count >= (shares_loads ? lanes / 2 : lanes)) return std::nullopt;

  const Index start = leading->index + Index::axis(axis, kernel.extents[axis]) * -1;
  RaggedRows rows{.body = kernel, .skipped = (start + (lanes - 1)) / lanes * lanes + start * -1};
  ir::Dims extents = kernel.dims();
  extents[axis] = (kernel.extents[axis] - (lanes - 1)) / lanes * lanes;
  rows.body.set_extents(extents);
  const auto shift = [&](auto& access) {
    access.index = access.index.substitute([&](const Index::Atom& atom) {
      if (atom.kind == Index::Atom::Kind::Value) return Index::value(atom.id, atom.max + 1);
      return atom.id == axis ? Index::axis(axis, extents[axis]) + rows.skipped
                             : Index::axis(atom.id, atom.max + 1);
    });
  };
  std::ranges::for_each(rows.body.exprs, shift);
  std::ranges::for_each(rows.body.stores, shift);
  find_axes_and_passes(rows.body);
  rows.schedule = schedule_loops(rows.body, hardware);
  rows.schedule.takes_sizes_at_run_time = false;
  return rows.schedule.row_is_contiguous ? std::optional(std::move(rows)) : std::nullopt;
}

}  // namespace graphrun::codegen::cuda
