#include "codegen/cpu/schedule/planes.h"

#include <algorithm>
#include <map>
#include <optional>

#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cpu {
namespace {

/// A register's worth of them stays near the first-level cache.
constexpr int64_t kLargestPlane = 512;

/// The reach of a guarded load is found by trying them all.
constexpr int64_t kMostPlanePoints = 1 << 14;

struct Reach {
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;

  void add(int64_t offset) { *this = {std::min(least, offset), std::max(most, offset)}; }
};

class PlaneFinder {
 public:
  PlaneFinder(const Kernel& kernel, int axis)
      : kernel_(kernel), axis_(axis), outer_((AxisSet{2} << axis) - 1) {}

  std::vector<Plane> find() {
    const ir::Dims inner = kernel_.dims().from(axis_ + 1);
    if (inner.empty() || !inner.is_static() || inner.count().fixed() > kMostPlanePoints) return {};
    for (const Expr& expr : kernel_.exprs) {
      if (expr.kind == Expr::Kind::Load && !add(expr)) return {};
    }
    for (const Store& store : kernel_.stores) {
      if (!add(store) || (spans_.contains(store.buffer) && !is_dense(store))) return {};
    }
    std::vector<Plane> planes;
    for (const auto& [buffer, span] : spans_) {
      const auto& [start, reach] = span;
      if (reach.most < reach.least || reach.most - reach.least >= kLargestPlane ||
          std::ranges::count(in_place_, buffer) > 0)
        return {};
      planes.push_back({buffer, start + reach.least, reach.most - reach.least + 1});
    }
    return planes;
  }

 private:
  Index outer_terms(const Index& index) const {
    Index outer;
    for (int axis = 0; axis <= axis_; ++axis)
      outer = outer + Index::axis(axis, kernel_.extent(axis)) * index.coefficient(axis);
    return outer;
  }

  /// False if it rules planes out.
  bool add(const auto& access) {
    const std::optional<int64_t> stride = steady_stride(kernel_, access.index, axis_);
    if (stride == 0 || stride == 1) {
      in_place_.push_back(access.buffer);
      return true;
    }
    const Index start = outer_terms(access.index);
    const Index within = access.index + start * -1;
    if (!stride || (axes_of(kernel_, within) & outer_) != 0 || !within.lowest().is_static() ||
        !within.highest().is_static() || size_of(kernel_.buffers[access.buffer].dtype) != size_of(DType::F32))
      return false;
    auto& [known_start, reach] = spans_.try_emplace(access.buffer, start, Reach()).first->second;
    if (access.guard == kNoGuard) {
      reach.add(within.min());
      reach.add(within.max());
    } else if (within.is_affine() && is_inner_bound(access.guard)) {
      Integers at(kernel_.rank());
      add_points(within, access.guard, axis_ + 1, at, reach);
    } else {
      return false;
    }
    return known_start == start;
  }

  bool is_inner_bound(int guard) const {
    const Expr& expr = kernel_.exprs[guard];
    if (expr.kind == Expr::Kind::Apply && expr.primitive == ir::Primitive::And)
      return is_inner_bound(expr.operands[0]) && is_inner_bound(expr.operands[1]);
    return expr.kind == Expr::Kind::InRange && (expr.axes & outer_) == 0 && expr.index.is_affine() &&
           expr.index.lowest().is_static() && expr.index.highest().is_static() && expr.extent.is_static();
  }

  static int64_t value_at(const Index& affine, const Integers& at) {
    int64_t value = affine.constant();
    for (const auto& [coefficient, atom] : affine.terms()) value += coefficient.fixed() * at[atom.id];
    return value;
  }

  bool holds(int guard, const Integers& at) const {
    const Expr& expr = kernel_.exprs[guard];
    if (expr.kind == Expr::Kind::Apply) return holds(expr.operands[0], at) && holds(expr.operands[1], at);
    const int64_t value = value_at(expr.index, at);
    return value >= 0 && value < expr.extent.fixed();
  }

  void add_points(const Index& within, int guard, int axis, Integers& at, Reach& reach) const {
    if (axis == kernel_.rank()) {
      if (holds(guard, at)) reach.add(value_at(within, at));
      return;
    }
    for (at[axis] = 0; at[axis] < kernel_.extents[axis]; ++at[axis])
      add_points(within, guard, axis + 1, at, reach);
  }

  /// Each element is written once, so it is enough to count them.
  bool is_dense(const Store& store) const {
    int64_t count = 1;
    for (int axis = axis_ + 1; axis < kernel_.rank(); ++axis)
      count *= (axes_of(kernel_, store.index) >> axis & 1) != 0 ? kernel_.extents[axis] : 1;
    const Reach& reach = spans_.at(store.buffer).second;
    return store.guard == kNoGuard && reach.most - reach.least + 1 == count;
  }

  const Kernel& kernel_;
  const int axis_;
  const AxisSet outer_;  // with the vector's
  std::map<int, std::pair<Index, Reach>> spans_;
  std::vector<int> in_place_;
};

}  // namespace

std::vector<Plane> find_planes(const Kernel& kernel, int axis) { return PlaneFinder(kernel, axis).find(); }

Kernel with_transposed_planes(Kernel kernel, const std::vector<Plane>& planes, int axis, int lanes) {
  const auto move = [&](auto& access) {
    const auto plane = std::ranges::find(planes, access.buffer, &Plane::buffer);
    if (plane != planes.end())
      access.index = (access.index + plane->start * -1) * lanes + Index::axis(axis, kernel.extent(axis));
  };
  for (Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Load) move(expr);
  }
  std::ranges::for_each(kernel.stores, move);
  return kernel;
}

}  // namespace graphrun::codegen::cpu
