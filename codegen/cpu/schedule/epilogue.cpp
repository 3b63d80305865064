#include "codegen/cpu/schedule/epilogue.h"

#include <algorithm>

#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// Enough for a GELU.
constexpr int64_t kMostLightCost = 48;

/// The extent of an axis that the code must assume nothing about.
constexpr int64_t kAnyExtent = int64_t{1} << 48;

Kernel over_rows_and_columns(const Kernel& kernel) {
  const ir::Dims leading = kernel.dims().first(kernel.rank() - 1);
  Kernel epilogue = kernel;
  epilogue.head.reset();
  epilogue.set_extents({leading.count(), kernel.dims().back()});
  epilogue.parallel_rank = 2;
  ir::Coordinates coordinates = ir::delinearize(Index::axis(0, epilogue.extent(0)), leading);
  coordinates.push_back(Index::axis(1, epilogue.extent(1)));

  const auto flatten = [&](auto& access) {
    access.index = access.index.substitute([&](const Index::Atom& atom) {
      return atom.kind == Index::Atom::Kind::Axis ? coordinates[atom.id]
                                                  : Index::value(atom.id, atom.max + 1);
    });
    const AxisSet columns = AxisSet{1} << leading.size();
    access.axes = ((access.axes & (columns - 1)) != 0 ? 1 : 0) | ((access.axes & columns) != 0 ? 2 : 0);
  };
  std::ranges::for_each(epilogue.exprs, flatten);
  std::ranges::for_each(epilogue.stores, flatten);
  return epilogue;
}

/// Whether each index moves by a whole row of the result from one row to the next, or not at all.
bool moves_by_whole_rows(const Kernel& kernel) {
  const auto suits = [&](const auto& access) {
    const Index& index = access.index;
    return index.is_affine() && (index.coefficient(0) == 0 || index.coefficient(0) == kernel.extent(1)) &&
           (index.coefficient(1) == 0 || index.coefficient(1) == 1);
  };
  return std::ranges::all_of(kernel.exprs, suits) && std::ranges::all_of(kernel.stores, suits);
}

void count_rows_in_elements(Epilogue& epilogue) {
  Kernel& kernel = epilogue.kernel;
  epilogue.row_step = kernel.extents[1];
  epilogue.counts_elements = true;
  epilogue.loop.has_narrow_indices = false;
  kernel.set_extents({kAnyExtent, kAnyExtent});
  const auto rewrite = [&](auto& access) {
    const Index& index = access.index;
    access.index = Index::axis(0, kAnyExtent) * (index.coefficient(0) != 0 ? 1 : 0) +
                   Index::axis(1, kAnyExtent) * index.stride(1) + index.offset();
  };
  std::ranges::for_each(kernel.exprs, rewrite);
  std::ranges::for_each(kernel.stores, rewrite);
}

}  // namespace

bool Epilogue::is_light() const {
  const auto stride_of = [&](const Index& index) { return steady_stride(kernel, index, 1); };
  int64_t cost = 0;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Apply) cost += ir::info(expr.primitive).cost;
    if (stride_of(expr.index) != 0 && stride_of(expr.index) != 1) return false;
  }
  return has_static_columns && cost <= kMostLightCost &&
         std::ranges::all_of(kernel.stores, [&](const Store& store) { return stride_of(store.index) == 1; });
}

Epilogue schedule_epilogue(const Kernel& kernel, Isa isa) {
  Epilogue epilogue{over_rows_and_columns(kernel)};
  epilogue.has_static_columns = epilogue.kernel.extent(1).is_static();
  epilogue.loop = vector_loop(epilogue.kernel, 1, isa);
  if (moves_by_whole_rows(epilogue.kernel)) count_rows_in_elements(epilogue);
  return epilogue;
}

std::string to_string(const Epilogue& epilogue) {
  return format("{}  epilogue: {}", to_text(epilogue.kernel, false), epilogue.loop);
}

}  // namespace graphrun::codegen::cpu
