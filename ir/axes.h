// Reasoning about the axes of reshapes and transposes.
#pragma once

#include <vector>

#include "ir/dim.h"

namespace graphrun::ir {

/// Axes of two shapes that span the same elements.
struct AxisGroup {
  Integers from;
  Integers to;
};

/// The finest groups that a reshape keeps apart, in order. Axes of size 1 are in none.
std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to);

/// Whether transposing a tensor of `shape` leaves each element where it is, since only unit axes move.
bool keeps_memory_order(const Dims& shape, const Integers& order);

}  // namespace graphrun::ir
