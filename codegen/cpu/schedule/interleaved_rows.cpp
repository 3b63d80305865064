// For the sums of three colours over 1000 pixels:
//
//   kernel [a0 < 3] reduce [a1 < 1000]          kernel [a0 < 48] reduce [a1 < 63]
//     e0 = load b0[a0 + 3*a1]             =>      e0 = load b0[a0 + 48*a1]
//                                               with 24 lanes in the last step
#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {
namespace {

/// Fewer registers wait for their own sums. Each has code of its own.
constexpr int64_t kFewestInterleavedRegisters = 3;
constexpr int64_t kMostInterleavedRegisters = 7;
constexpr int64_t kMostInterleavedExprs = 160;

/// With fewer, joining the lanes would be most of the work.
constexpr int64_t kFewestInterleavedSteps = 2;

/// Whether all that the sweeps read and write has the rows' elements in turn.
bool takes_rows_in_turn(const Kernel& kernel, int across, int down) {
  const auto suits = [&](const auto& access) {
    const Index& index = access.index;
    return index.is_affine() &&
           (index.coefficient(down) == 0
                ? (access.axes >> down & 1) == 0
                : index.coefficient(across) == 1 && index.coefficient(down) == kernel.extent(across));
  };
  const auto is_suitable = [&](const Expr& expr) { return expr.kind != Expr::Kind::Load || suits(expr); };
  return std::ranges::all_of(kernel.exprs, is_suitable) && std::ranges::all_of(kernel.stores, suits);
}

/// As of the last part of a row that is cut.
bool is_padding_check(const Expr& expr, int across, int down) {
  return expr.kind == Expr::Kind::InRange && expr.index.coefficient(across) == 0 &&
         expr.index.coefficient(down) == 1;
}

Kernel with_elements_across(Kernel kernel, int across, int down, int64_t length) {
  const int64_t rows = kernel.extents[across];
  ir::Dims extents = kernel.dims();
  extents[across] = length;
  extents[down] = ceil_div(kernel.extents[down] * rows, length);
  const ir::Coordinates new_axes = ir::loop_coordinates(extents);
  ir::Coordinates old_axes = new_axes;
  old_axes[across] = new_axes[across] % rows;
  old_axes[down] = new_axes[down] * (length / rows) + new_axes[across] / rows;
  const auto rewrite = [](Index& index, const ir::Coordinates& axes) {
    index = index.substitute([&](const Index::Atom& atom) { return axes[atom.id]; });
  };
  for (Expr& expr : kernel.exprs) {
    // Counted in elements, it needs no division.
    if (is_padding_check(expr, across, down)) {
      expr.index = expr.index * rows + Index::axis(across, rows);
      expr.extent = expr.extent * rows;
    }
    rewrite(expr.index, old_axes);
  }
  // The first lanes alone store what belongs to a whole row.
  for (Store& store : kernel.stores)
    rewrite(store.index, (store.axes >> down & 1) != 0 ? old_axes : new_axes);
  kernel.set_extents(extents);
  find_axes_and_passes(kernel);
  return kernel;
}

}  // namespace

std::optional<std::pair<Kernel, LoopSchedule>> with_rows_interleaved(const Kernel& kernel, Isa isa) {
  const int across = kernel.parallel_rank - 1;
  const int down = kernel.parallel_rank;
  const int lanes = isa.float_lanes();
  const int64_t rows = kernel.extents[across];
  const auto is_affine = [](const Expr& expr) { return expr.index.is_affine(); };
  if (kernel.rank() != down + 1 || !kernel.dims().from(across).is_static() || rows == 1 ||
      4 * rows > 3 * lanes || !std::ranges::all_of(kernel.exprs, is_affine) ||
      !takes_rows_in_turn(kernel, across, down))
    return std::nullopt;
  int64_t registers = std::lcm(rows, int64_t{lanes}) / lanes;
  while (registers < kFewestInterleavedRegisters) registers *= 2;
  const int64_t length = registers * lanes;
  const int64_t elements = kernel.extents[down] * rows;
  if (registers > kMostInterleavedRegisters || registers * std::ssize(kernel.exprs) > kMostInterleavedExprs ||
      elements < kFewestInterleavedSteps * length)
    return std::nullopt;
  Kernel wide = with_elements_across(kernel, across, down, length);
  LoopSchedule schedule{.vector = vector_loop(wide, across, isa),
                        .item_extents = Shape(kernel.parallel_rank, 1),
                        .prefetches_columns = true,
                        .interleaved_rows = static_cast<int>(rows),
                        .lanes_in_last_step = static_cast<int>(elements % length)};
  schedule.item_extents[across] = length;
  schedule.vector.wide_lanes = lanes;
  for (int id = 0; id < std::ssize(wide.exprs); ++id) {
    if (is_padding_check(kernel.exprs[id], across, down)) schedule.border_checks.push_back(id);
  }
  return std::pair(std::move(wide), schedule);
}

}  // namespace graphrun::codegen::cpu
