#include <algorithm>

#include "codegen/cpu/schedule/borders.h"
#include "codegen/cpu/schedule/loop_costs.h"
#include "codegen/cpu/schedule/shared_work.h"

namespace graphrun::codegen::cpu {
namespace {

/// Most vectors of a larger plane are clear of its borders.
constexpr int64_t kLargestMaskedPlane = 2048;

bool interleaves_from_far_apart(const Kernel& kernel, int along) {
  const std::optional<int> within_lines =
      can_interleave(kernel, along) ? find_axis_within_lines(kernel, along) : std::nullopt;
  return within_lines && kernel.extents[*within_lines] >= kShortestTransposed;
}

/// Whether a map's lines are short groups that fill no vectors, and lie end to end wherever there are many.
bool has_ragged_groups(const Kernel& kernel, int along, Isa isa) {
  const ir::Dim group = kernel.extent(along + 1);
  const auto runs_on = [&](const auto& access) {
    return access.index.is_affine() && access.guard == kNoGuard &&
           (access.index.coefficient(along) == group * access.index.coefficient(along + 1) ||
            (access.axes >> (along - 1) & 1) == 0);
  };
  const auto suits = [&](const Expr& expr) {
    const bool only_gathers = std::ranges::all_of(expr.index.terms(), [](const Index::Term& term) {
      return term.atom.kind == Index::Atom::Kind::Value;
    });
    return (only_gathers && expr.guard == kNoGuard) || runs_on(expr);
  };
  const auto stores_on = [&](const Store& store) { return is_check(store) || runs_on(store); };
  const auto streams = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.index.coefficient(along + 1) == 1 &&
           (expr.axes >> (along - 1) & 1) != 0;
  };
  return !kernel.reduces() && group.is_static() && group.fixed() < 3 * isa.float_lanes() &&
         group.fixed() % isa.float_lanes() != 0 && kernel.stores.back().index.coefficient(along + 1) == 1 &&
         std::ranges::any_of(kernel.exprs, streams) && std::ranges::all_of(kernel.stores, stores_on) &&
         std::ranges::all_of(kernel.exprs, suits);
}

/// Whether small windows slide over short lines that lie end to end, in the result as in the input.
bool slides_over_short_lines(const Kernel& kernel, int along, Isa isa) {
  const ir::Dim width = kernel.extent(along + 1);
  const auto runs_on = [&](const auto& access) {
    const ir::Dim step = access.index.coefficient(along + 1);
    return access.index.is_affine() && (step == 0 || step == 1) &&
           access.index.coefficient(along) == width * step;
  };
  const auto suits = [&](const Expr& expr) { return expr.kind != Expr::Kind::Load || runs_on(expr); };
  return isa.has(Feature::Avx512) && may_unroll_rows(kernel) && width.is_static() &&
         kernel.extent(along).is_static() && width.fixed() * kernel.extents[along] <= kLargestMaskedPlane &&
         kernel.stores[0].index.coefficient(along + 1) == 1 && std::ranges::all_of(kernel.exprs, suits) &&
         std::ranges::all_of(kernel.stores, runs_on);
}

/// Whether a map picks single elements by short lines of indices, whose last vectors would be as dear as
/// full ones.
bool gathers_by_short_lines(const Kernel& kernel, int along, Isa isa) {
  const ir::Dim length = kernel.extent(along + 1);
  const auto gathers = [](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && !inputs_of(expr).empty();
  };
  const auto runs_on = [&](const auto& access) {
    return access.index.coefficient(along + 1) == 1 && access.index.coefficient(along) == length;
  };
  const auto suits = [&](const Expr& expr) {
    if (expr.kind != Expr::Kind::Load) return true;
    const std::optional<int64_t> table = permuted_table(kernel, expr, along + 1, isa);
    if (table && 2 * length.typical() > isa.float_lanes() && *table <= length.typical() * isa.float_lanes())
      return false;
    if (gathers(expr)) return expr.guard == kNoGuard && !steady_stride(kernel, expr.index, along + 1);
    return runs_on(expr) || expr.dtype == DType::I64;
  };
  const auto reads_indices = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && is_integer(expr.dtype) && runs_on(expr);
  };
  return !kernel.reduces() && length.is_static() && length.fixed() < 3 * isa.float_lanes() &&
         length.fixed() % isa.float_lanes() != 0 && std::ranges::any_of(kernel.exprs, gathers) &&
         std::ranges::any_of(kernel.exprs, reads_indices) && std::ranges::all_of(kernel.exprs, suits) &&
         std::ranges::all_of(
             kernel.stores, [&](const Store& store) { return is_check(store) || runs_on(store); });
}

/// The last axis if there is no other.
int axis_of_contiguous_loads(const Kernel& kernel) {
  int axis = 0;
  while (axis + 1 < kernel.rank() && loads_contiguous_along(kernel, axis, kernel.rank() - 1).empty()) ++axis;
  return axis;
}

/// A map that would scatter its results or gather short lines, with its last axes merged until it can read in
/// transposed tiles, or interleave them.
std::optional<Kernel> with_lines_for_tiles(Kernel kernel, int lanes) {
  constexpr int64_t kEnoughVectors = 8;
  const int axis = cheapest_axis(kernel, lanes);
  const auto is_scattered = [&](const Store& store) {
    return !moves_in_order(kernel, store.index, axis, lanes);
  };
  const auto is_gathered = [&](const Expr& expr) { return !moves_in_order(kernel, expr.index, axis, lanes); };
  const bool gathers_short_lines = axis + 1 == kernel.rank() && kernel.extents[axis] < lanes &&
                                   std::ranges::any_of(kernel.exprs, is_gathered);
  if (kernel.reduces() || can_interleave(kernel, axis) ||
      (std::ranges::none_of(kernel.stores, is_scattered) && !gathers_short_lines))
    return std::nullopt;
  const int read_along = gathers_short_lines ? axis_of_contiguous_loads(kernel) : axis;
  const double cost = cost_per_point(kernel, axis, lanes);
  const auto runs_on = [&](const Store& store) {
    const int last = kernel.rank() - 1;
    return store.index.coefficient(last) == 1 && store.index.coefficient(last - 1) == kernel.extent(last);
  };
  while (kernel.rank() - 2 > read_along && kernel.extents.back() < kEnoughVectors * lanes &&
         kernel.dims().from(kernel.rank() - 1).is_static() && std::ranges::all_of(kernel.stores, runs_on))
    merge_with_next_axis(kernel, kernel.rank() - 2);
  const int last = kernel.rank() - 1;
  const bool interleaves =
      can_interleave(kernel, read_along) && cost_per_point(kernel, read_along, lanes) < cost;
  if (!interleaves && (!find_tile_axis(kernel, last) || cost_per_point(kernel, last, lanes) >= cost))
    return std::nullopt;
  return kernel;
}

}  // namespace

Kernel with_longer_lines(Kernel kernel, Isa isa) {
  const int along = kernel.parallel_rank - 2;
  if (along >= 0 && gathers_by_short_lines(kernel, along, isa)) {
    merge_with_next_axis(kernel, along);
    return kernel;
  }
  if (along < 1) return kernel;
  if (!find_axis_of_runs(kernel, along, isa.float_lanes()) &&
      (slides_over_short_lines(kernel, along, isa) || interleaves_from_far_apart(kernel, along) ||
       has_ragged_groups(kernel, along, isa))) {
    merge_with_next_axis(kernel, along);
    return kernel;
  }
  return with_lines_for_tiles(kernel, isa.float_lanes()).value_or(kernel);
}

}  // namespace graphrun::codegen::cpu
