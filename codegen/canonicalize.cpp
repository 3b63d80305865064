#include <algorithm>
#include <numeric>

#include "codegen/kernel_editor.h"

namespace graphrun::codegen {
namespace {

using Atom = Index::Atom;

constexpr int kMostSplitAxes = 12;

std::vector<Index*> indices_of(Kernel& kernel) {
  std::vector<Index*> indices;
  for (Expr& expr : kernel.exprs) {
    if (!expr.index.terms().empty() || expr.kind == Expr::Kind::Load) indices.push_back(&expr.index);
  }
  for (Store& store : kernel.stores) indices.push_back(&store.index);
  return indices;
}

void remove_unused(Kernel& kernel) {
  std::vector<bool> used(kernel.exprs.size());
  for (const Store& store : kernel.stores) {
    used[store.value] = true;
    if (store.guard != kNoGuard) used[store.guard] = true;
  }
  for (size_t i = used.size(); i-- > 0;) {
    if (!used[i]) continue;
    for (const int input : inputs_of(kernel.exprs[i])) used[input] = true;
  }
  std::vector<int> renamed(used.size());
  std::vector<Expr> kept;
  for (size_t i = 0; i < used.size(); ++i) {
    renamed[i] = static_cast<int>(kept.size());
    if (used[i]) rename_inputs(kept.emplace_back(std::move(kernel.exprs[i])), renamed);
  }
  kernel.exprs = std::move(kept);
  for (Store& store : kernel.stores) rename_inputs(store, renamed);
}

/// A change of loops: `count` axes from `first` on become axes of `extents`, in row-major order.
class Regrouping {
 public:
  Regrouping(const Kernel& kernel, int first, int count, const ir::Dims& extents) : extents_(kernel.dims()) {
    const ir::Dims replaced(extents_.begin() + first, extents_.begin() + first + count);
    extents_.insert(extents_.erase(extents_.begin() + first, extents_.begin() + first + count),
                    extents.begin(), extents.end());
    growth_ = first < std::max(kernel.parallel_rank, 1) ? static_cast<int>(extents.size()) - count : 0;
    old_axes_ = ir::loop_coordinates(extents_);
    const auto begin = old_axes_.begin() + first;
    const ir::Coordinates inner =
        ir::reshape_coordinates({begin, begin + std::ssize(extents)}, extents, replaced);
    old_axes_.insert(old_axes_.erase(begin, begin + std::ssize(extents)), inner.begin(), inner.end());
  }

  Index apply(const Index& index) const {
    return index.substitute([&](const Atom& atom) {
      return atom.kind == Atom::Kind::Value ? Index::value(atom.id, atom.max + 1) : old_axes_[atom.id];
    });
  }

  void apply(Kernel& kernel) const {
    for (Index* index : indices_of(kernel)) *index = apply(*index);
    kernel.set_extents(extents_);
    kernel.parallel_rank += growth_;
  }

 private:
  ir::Dims extents_;
  int growth_ = 0;
  ir::Coordinates old_axes_;
};

int division_count(const Index& index) {
  int count = 0;
  index.for_each_atom([&](const Atom& atom) { count += atom.dividend ? 1 : 0; });
  return count;
}

/// How many divisions a regrouping would add, or remove if negative.
int added_divisions(Kernel& kernel, const Regrouping& regrouping) {
  int added = 0;
  for (const Index* index : indices_of(kernel))
    added += division_count(regrouping.apply(*index)) - division_count(*index);
  return added;
}

/// a / 4 and a % 4 become two axes.
bool split_an_axis(Kernel& kernel) {
  std::vector<std::pair<int, ir::Dim>> candidates;
  for (const Index* index : indices_of(kernel)) {
    index->for_each_atom([&](const Atom& atom) {
      if (!atom.dividend) return;
      for (const auto& [coefficient, part] : atom.dividend->terms()) {
        if (part.kind == Atom::Kind::Axis)
          candidates.emplace_back(part.id, atom.divisor / ir::common_factor(coefficient, atom.divisor));
      }
    });
  }
  for (const auto& [axis, inner] : candidates) {
    const std::optional<ir::Dim> outer = kernel.extent(axis).divided_exactly(inner);
    if (!outer || *outer == 1) continue;
    const Regrouping split(kernel, axis, 1, {*outer, inner});
    if (added_divisions(kernel, split) >= 0) continue;
    split.apply(kernel);
    return true;
  }
  return false;
}

/// Before an axis of 9, a1 < 416 is 9*a1 + a2 < 3744. So the lines of a concat or a padding can be merged.
void merge_lines_under_bounds(Kernel& kernel) {
  const int last = kernel.rank() - 1;
  if (kernel.reduces() || last < 1 || !kernel.extent(last).is_static()) return;
  const int64_t length = kernel.extents[last];
  const auto bounds_lines = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::InRange && expr.index.coefficient(last - 1) == 1 &&
           expr.index.terms().size() == 1;
  };
  if (std::ranges::none_of(kernel.exprs, bounds_lines)) return;
  Kernel merged = kernel;
  for (Expr& expr : merged.exprs) {
    if (!bounds_lines(expr)) continue;
    expr.index = expr.index * length + Index::axis(last, length);
    expr.extent = expr.extent * length;
  }
  const Regrouping merge(merged, last - 1, 2, {merged.extent(last - 1) * length});
  if (added_divisions(merged, merge) > 0) return;
  merge.apply(merged);
  kernel = std::move(merged);
}

void simplify_axes(Kernel& kernel) {
  for (int axis = kernel.rank() - 1; axis >= 0; --axis) {
    const bool is_only_reduced_axis = axis == kernel.parallel_rank && axis + 1 == kernel.rank();
    if (kernel.extents[axis] == 1 && !is_only_reduced_axis) Regrouping(kernel, axis, 1, {}).apply(kernel);
  }
  if (kernel.parallel_rank == 0) Regrouping(kernel, 0, 0, {1}).apply(kernel);
  while (kernel.rank() < kMostSplitAxes && split_an_axis(kernel)) {
  }
  for (int axis = kernel.rank() - 2; axis >= 0; --axis) {
    if (axis + 1 == kernel.parallel_rank) continue;
    const Regrouping merge(kernel, axis, 2, {kernel.extent(axis) * kernel.extent(axis + 1)});
    if (added_divisions(kernel, merge) <= 0) merge.apply(kernel);
  }
  merge_lines_under_bounds(kernel);
}

/// Lets the steps of an unrolled loop, which read different rows of one value, share a kernel.
void move_offsets_into_buffers(Kernel& kernel) {
  std::vector<std::vector<Index*>> accesses(kernel.buffers.size());
  for (Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Load) accesses[expr.buffer].push_back(&expr.index);
  }
  for (Store& store : kernel.stores) accesses[store.buffer].push_back(&store.index);
  for (size_t i = 0; i < accesses.size(); ++i) {
    Buffer& buffer = kernel.buffers[i];
    int64_t shift = accesses[i].empty() ? 0 : buffer.size - 1;
    for (const Index* index : accesses[i]) {
      const ir::Dim least = index->lowest();
      shift = least.is_static() ? std::clamp<int64_t>(least.fixed(), 0, shift) : 0;
    }
    shift -= shift % (16 / size_of(buffer.dtype));
    for (Index* index : accesses[i]) *index = *index + -shift;
    buffer.offset += shift;
    buffer.size -= shift;
    buffer.alignment = std::gcd(buffer.offset * size_of(buffer.dtype), 16);
  }
}

}  // namespace

void find_axes_and_passes(Kernel& kernel) {
  for (Expr& expr : kernel.exprs) {
    if (expr.kind != Expr::Kind::Head) expr.axes = axes_of(kernel, expr.index);
    expr.pass = 0;
    for (const int input : inputs_of(expr)) {
      expr.axes |= kernel.exprs[input].axes;
      expr.pass = std::max(expr.pass, kernel.exprs[input].pass);
    }
    if (expr.kind == Expr::Kind::Reduce) {
      expr.axes &= ~kernel.reduced_axes();
      ++expr.pass;
    }
  }
  for (Store& store : kernel.stores) {
    const Expr& value = kernel.exprs[store.value];
    const Expr& guard = store.guard == kNoGuard ? value : kernel.exprs[store.guard];
    store.axes = axes_of(kernel, store.index) | value.axes | guard.axes;
    store.pass = std::max(value.pass, guard.pass);
  }
}

void merge_with_next_axis(Kernel& kernel, int axis) {
  Regrouping(kernel, axis, 2, {kernel.extent(axis) * kernel.extent(axis + 1)}).apply(kernel);
  find_axes_and_passes(kernel);
}

void canonicalize_loops(Kernel& kernel) {
  remove_unused(kernel);
  if (!kernel.head) simplify_axes(kernel);
  find_axes_and_passes(kernel);
}

void canonicalize(Kernel& kernel) {
  canonicalize_loops(kernel);
  move_offsets_into_buffers(kernel);
}

}  // namespace graphrun::codegen
