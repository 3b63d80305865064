#include "codegen/cpu/schedule/shared_work.h"

#include <algorithm>

#include "codegen/cpu/schedule/loop_costs.h"

namespace graphrun::codegen::cpu {
namespace {

/// Each position has streams of its own through memory, which often fall in the same sets of the cache.
constexpr int64_t kSharingPositions = 8;
constexpr int64_t kWorthSharing = 32;

/// A few such lines stay in the first-level cache.
constexpr int64_t kLongestSharedLine = 1024;
constexpr int64_t kPositionsSharingLines = 32;

/// With fewer items along them, all the vectors that sums share stay there anyway.
constexpr int64_t kFewestSharedChunks = 3;
constexpr int64_t kPositionsSharingVectors = 16;

/// Whether the lanes of a gather lie the same distances apart all along `axis`, as in resizing each row.
bool gathers_alike(const Kernel& kernel, const Expr& load, int along, int axis) {
  if (load.kind != Expr::Kind::Load) return false;
  if ((load.axes >> axis & 1) == 0)
    return axis + 1 == along && !load.index.is_affine() && inputs_of(load).empty() &&
           !steady_stride(kernel, load.index, along);
  return std::ranges::any_of(load.index.terms(), [&](const Index::Term& term) {
    if (term.atom.kind != Index::Atom::Kind::Value) return false;
    const AxisSet axes = kernel.exprs[term.atom.id].axes;
    return (axes >> along & 1) != 0 && (axes >> axis & 1) == 0;
  });
}

/// The axis along which most of the work of a map's vector is the same, if that is much.
std::optional<int> find_sharing_axis(const Kernel& kernel, int along) {
  std::optional<int> best;
  int64_t most = kWorthSharing;
  for (int axis = 0; axis < along; ++axis) {
    int64_t shared = 0;
    for (const Expr& expr : kernel.exprs) {
      if ((expr.axes >> along & 1) != 0 && (expr.axes >> axis & 1) == 0) shared += cost_of(expr);
    }
    if (std::ranges::any_of(kernel.exprs,
                            [&](const Expr& expr) { return gathers_alike(kernel, expr, along, axis); }))
      shared += kWorthSharing;
    if (kernel.extents[axis] == 1 || shared < most) continue;
    best = axis;
    most = shared;
  }
  return best;
}

/// The shared values that the rest of a map reads. None unless that rest only streams through memory.
std::vector<int> find_shared_lines(const Kernel& kernel, const VectorLoop& loop, int axis) {
  const auto varies = [&](int id, int along) { return (kernel.exprs[id].axes >> along & 1) != 0; };
  const auto streams = [&](const auto& access) {
    return (access.axes >> axis & 1) == 0 ||
           (access.index.is_affine() && access.index.coefficient(loop.axis) == 1);
  };
  std::vector<int> lines;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (kernel.exprs[id].kind == Expr::Kind::Load && !streams(kernel.exprs[id])) return {};
    if (!varies(id, axis)) continue;
    for (const int input : inputs_of(kernel.exprs[id])) {
      if (varies(input, loop.axis) && !varies(input, axis) && std::ranges::count(lines, input) == 0)
        lines.push_back(input);
    }
  }
  return std::ranges::all_of(kernel.stores, streams) && loop.axis + 1 == kernel.rank() ? lines
                                                                                       : std::vector<int>();
}

}  // namespace

std::optional<int> find_axis_within_lines(const Kernel& kernel, int along) {
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind != Expr::Kind::Load || !expr.index.is_affine()) continue;
    const int64_t gap = std::min(expr.index.coefficient(along).typical() * size_of(expr.dtype), kCacheLine);
    for (int axis = 0; axis < along; ++axis) {
      const int64_t step = expr.index.coefficient(axis).typical() * size_of(expr.dtype);
      if (step > 0 && 2 * step <= gap) return axis;
    }
  }
  return std::nullopt;
}

bool shares_vectors(const Kernel& kernel, int axis, int along) {
  const auto is_swept_vector = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && (expr.axes >> along & 1) != 0 &&
           (expr.axes & kernel.reduced_axes()) != 0;
  };
  const auto differs = [&](const Expr& expr) {
    return is_swept_vector(expr) && (expr.axes >> axis & 1) != 0;
  };
  return std::ranges::any_of(kernel.exprs, is_swept_vector) && std::ranges::none_of(kernel.exprs, differs);
}

void schedule_shared_vectors(const Kernel& kernel, LoopSchedule& schedule) {
  const int along = schedule.vector.axis;
  if (along == 0 || !shares_vectors(kernel, along - 1, along) || kernel.extents[along - 1] == 1 ||
      kernel.extents[along] < kFewestSharedChunks * schedule.item_extents[along])
    return;
  schedule.sharing_axis = along - 1;
  schedule.takes_whole_lines = true;
  schedule.item_extents[along - 1] = kPositionsSharingVectors;
}

void schedule_sharing(const Kernel& kernel, LoopSchedule& schedule) {
  const std::optional<int> within_lines = find_axis_within_lines(kernel, schedule.vector.axis);
  schedule.sharing_axis = within_lines ? within_lines : find_sharing_axis(kernel, schedule.vector.axis);
  if (!schedule.sharing_axis) return;
  schedule.item_extents[*schedule.sharing_axis] =
      within_lines ? kCacheLine / size_of(DType::F32) : kSharingPositions;
  if (within_lines) return;
  schedule.shared_lines = find_shared_lines(kernel, schedule.vector, *schedule.sharing_axis);
  if (schedule.shared_lines.empty()) return;
  schedule.takes_whole_lines = true;
  schedule.item_extents[*schedule.sharing_axis] = kPositionsSharingLines;
  schedule.item_extents[schedule.vector.axis] = schedule.scratch_length = kLongestSharedLine;
}

}  // namespace graphrun::codegen::cpu
