#pragma once

#include <vector>

#include "runtime/execution/planner.h"

namespace graphrun {

/// Launches a stage's loop body once for each turn, on the extra results of that stage, and never waits for
/// the device. Gives the last state and the stacked outputs.
std::vector<Slot> repeat_body(Stream& stream, const BoundStage& bound, const std::vector<Slot>& operands);

}  // namespace graphrun
