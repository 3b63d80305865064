#include "ir/axes.h"

#include <algorithm>

namespace graphrun::ir {

std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to) {
  std::vector<AxisGroup> groups;
  Dim from_size = 1;
  Dim to_size = 1;
  bool is_closed = true;
  for (int64_t i = 0, j = 0; i < std::ssize(from) || j < std::ssize(to);) {
    const bool is_ahead = from_size != to_size && always_at_most(to_size, from_size);
    const bool advances_from = i < std::ssize(from) && (!is_ahead || j == std::ssize(to));
    const int64_t axis = advances_from ? i++ : j++;
    const Dim& extent = (advances_from ? from : to)[axis];
    if (extent == 1) continue;
    if (is_closed) groups.emplace_back();
    (advances_from ? groups.back().from : groups.back().to).push_back(axis);
    Dim& size = advances_from ? from_size : to_size;
    size = size * extent;
    is_closed = from_size == to_size;
    if (is_closed) from_size = to_size = 1;
  }
  // What is left on one side alone is 1 in every run, but not spelled so.
  if (!groups.empty() && (groups.back().from.empty() || groups.back().to.empty())) {
    for (const int64_t axis : groups.back().from) from[axis].fixed();
    for (const int64_t axis : groups.back().to) to[axis].fixed();
  }
  return groups;
}

bool keeps_memory_order(const Dims& shape, const Integers& order) {
  Integers moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

}  // namespace graphrun::ir
