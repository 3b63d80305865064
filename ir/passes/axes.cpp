#include "ir/passes/axes.h"

#include <algorithm>

namespace graphrun::ir {

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (int64_t i = 0, j = 0; i < std::ssize(from) || j < std::ssize(to);) {
    const bool advances_from = i < std::ssize(from) && from_size <= to_size;
    const int64_t axis = advances_from ? i++ : j++;
    const int64_t extent = (advances_from ? from : to)[axis];
    if (extent == 1) continue;
    if (from_size == to_size) groups.emplace_back();
    (advances_from ? groups.back().from : groups.back().to).push_back(axis);
    (advances_from ? from_size : to_size) *= extent;
  }
  return groups;
}

bool keeps_memory_order(const Shape& shape, const Integers& order) {
  Integers moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

}  // namespace graphrun::ir
