#include "codegen/cpu/schedule/borders.h"

#include <algorithm>

#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr size_t kMostExprsEmittedTwice = 32;
constexpr int64_t kMostUnrolledTaps = 100;

/// Of the input. At a stride of 2, lines of up to 96 are all border.
constexpr int64_t kLargestPlaneSharingMasks = 10'000;

}  // namespace

std::vector<int> find_border_checks(const Kernel& kernel, const VectorLoop& loop) {
  // Jammed sums repeat their epilogue, and each has a store of its own.
  const size_t jammed = std::ranges::count(kernel.stores, kernel.stores[0].buffer, &Store::buffer);
  if (kernel.exprs.size() > jammed * kMostExprsEmittedTwice || !kernel.has_static_rows() ||
      kernel.extents[loop.axis] <= 3 * loop.wide_lanes)
    return {};
  std::vector<int> checks;
  bool needs_mask = false;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    if (expr.kind != Expr::Kind::InRange || !expr.index.is_affine()) continue;
    const auto is_static = [](const Index::Term& term) { return term.coefficient.is_static(); };
    const int64_t span = (expr.index.highest() - expr.index.lowest()).typical();
    if (!std::ranges::all_of(expr.index.terms(), is_static) || 4 * expr.extent.typical() < 3 * span) continue;
    checks.push_back(id);
    needs_mask |= (expr.axes >> loop.axis & 1) != 0;
  }
  return needs_mask ? checks : std::vector<int>();
}

std::vector<int> find_last_part_checks(const Kernel& kernel, const VectorLoop& loop) {
  std::vector<int> checks = find_border_checks(kernel, loop);
  std::erase_if(checks, [&](int id) { return (kernel.exprs[id].axes & ~kernel.reduced_axes()) == 0; });
  return checks;
}

std::optional<int> find_axis_sharing_masks(const Kernel& kernel, const LoopSchedule& schedule, Isa isa) {
  const int along = schedule.vector.axis;
  AxisSet checked = 0;
  bool are_dear = false;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind != Expr::Kind::InRange) continue;
    checked |= expr.axes;
    are_dear |=
        (expr.axes >> along & 1) != 0 && (!expr.index.is_affine() || expr.index.coefficient(along) != 1);
  }
  if (!are_dear || !schedule.unrolls_reduced_axes || !schedule.border_checks.empty() ||
      !isa.has(Feature::Avx512))
    return std::nullopt;
  for (int axis = along - 1; axis >= 0; --axis) {
    if ((checked >> axis & 1) != 0 || kernel.extents[axis] == 1) continue;
    const auto is_small = [&](const Expr& expr) {
      return expr.index.coefficient(axis).typical() <= kLargestPlaneSharingMasks;
    };
    return std::ranges::all_of(kernel.exprs, is_small) ? std::optional(axis) : std::nullopt;
  }
  return std::nullopt;
}

void unroll_short_lines(const Kernel& kernel, Isa isa, LoopSchedule& schedule) {
  const VectorLoop& loop = schedule.vector;
  const int64_t extent = kernel.extents[loop.axis];
  const auto is_check = [](const Expr& expr) {
    return expr.kind == Expr::Kind::InRange && expr.index.is_affine();
  };
  const auto is_along_line = [&](const Expr& expr) { return (expr.axes >> loop.axis & 1) != 0; };
  const auto may_be_overwritten = [&](const Expr& expr) {  // as state is, in place
    return expr.kind == Expr::Kind::Load && !kernel.buffers[expr.buffer].is_constant &&
           (expr.axes & kernel.reduced_axes()) == 0;
  };
  if (isa.has(Feature::Avx512) || !schedule.unrolls_reduced_axes || loop.axis == 0 || !is_static(kernel) ||
      extent < loop.lanes || ceil_div(extent, loop.lanes) * kernel.row_length() > kMostUnrolledTaps ||
      kernel.exprs.size() > kMostExprsEmittedTwice || std::ranges::any_of(kernel.exprs, may_be_overwritten) ||
      std::ranges::none_of(kernel.exprs,
                           [&](const Expr& expr) { return is_check(expr) && is_along_line(expr); }))
    return;
  schedule.unrolls_columns = true;
  schedule.item_extents[loop.axis] = extent;
  schedule.border_checks.clear();
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (is_check(kernel.exprs[id]) && !is_along_line(kernel.exprs[id])) schedule.border_checks.push_back(id);
  }
}

bool may_overlap_at_end(const Kernel& kernel, const LoopSchedule& schedule, Isa isa) {
  const VectorLoop& loop = schedule.vector;
  const int64_t extent = kernel.extents[loop.axis];
  const auto starts_anywhere = [&](const auto& access) {
    return may_start_anywhere(kernel, access.index, loop.axis, loop.lanes);
  };
  const auto may_be_overwritten = [&](const Expr& expr) {  // as state is, in place
    return expr.kind == Expr::Kind::Load && !kernel.buffers[expr.buffer].is_constant &&
           std::ranges::count(kernel.stores, expr.index, &Store::index) > 0;
  };
  return !isa.has(Feature::Avx512) && loop.axis > 0 && kernel.extent(loop.axis).is_static() &&
         extent % loop.lanes != 0 && extent > loop.lanes && extent <= schedule.item_extents[loop.axis] &&
         !schedule.interleaves_last_axis && schedule.segments.empty() &&
         std::ranges::all_of(kernel.exprs, starts_anywhere) &&
         std::ranges::all_of(kernel.stores, starts_anywhere) &&
         std::ranges::none_of(kernel.exprs, may_be_overwritten);
}

}  // namespace graphrun::codegen::cpu
