#include <algorithm>

#include "codegen/cpu/schedule/loop_costs.h"
#include "codegen/cpu/schedule/shared_work.h"
#include "codegen/kernel_editor.h"
#include "ir/jammed_sums.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr size_t kMostJammedExprs = 160;

Kernel unrolled(const Kernel& kernel, int axis, int64_t count) {
  Kernel jammed = kernel;
  jammed.exprs.clear();
  jammed.stores.clear();
  ir::Dims extents = kernel.dims();
  extents[axis] = extents[axis] / count;
  jammed.set_extents(extents);
  std::vector<int> renamed(kernel.exprs.size());
  for (int64_t copy = 0; copy < count; ++copy) {
    const auto moved = [&](auto access) {
      rename_inputs(access, renamed);
      access.index = access.index.substitute([&](const Index::Atom& atom) {
        if (atom.kind == Index::Atom::Kind::Value) return Index::value(atom.id, atom.max + 1);
        const Index coordinate = Index::axis(atom.id, extents[atom.id]);
        return atom.id == axis ? coordinate * count + copy : coordinate;
      });
      return access;
    };
    for (size_t id = 0; id < kernel.exprs.size(); ++id) {
      if (copy > 0 && (kernel.exprs[id].axes >> axis & 1) == 0) continue;
      jammed.exprs.push_back(moved(kernel.exprs[id]));
      renamed[id] = static_cast<int>(jammed.exprs.size()) - 1;
    }
    for (const Store& store : kernel.stores) jammed.stores.push_back(moved(store));
  }
  canonicalize_loops(jammed);
  return jammed;
}

}  // namespace

Kernel with_sums_jammed(Kernel kernel, Isa isa) {
  if (std::ranges::count(kernel.exprs, Expr::Kind::Reduce, &Expr::kind) != 1) return kernel;
  const int along = cheapest_axis(kernel, isa.float_lanes());
  for (int axis = 0; axis < along && along < kernel.parallel_rank; ++axis) {
    const auto is_of_row = [&](const Store& store) {
      return (store.axes & kernel.reduced_axes()) == 0 && (axes_of(kernel, store.index) >> axis & 1) != 0;
    };
    if (!kernel.extent(axis).is_static() || !shares_vectors(kernel, axis, along) ||
        !std::ranges::all_of(kernel.stores, is_of_row))
      continue;
    const int64_t count = ir::jammed_sums(kernel.extents[axis]);
    if (count > 1 && count * kernel.exprs.size() <= kMostJammedExprs) return unrolled(kernel, axis, count);
  }
  return kernel;
}

}  // namespace graphrun::codegen::cpu
