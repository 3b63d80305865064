#pragma once

#include <span>
#include <vector>

#include "runtime/execution/planner.h"

namespace graphrun {

/// Launches a stage's legs, each loop's body once for each turn, and never waits for the device. Gives what
/// the stage's own function reads of them.
std::vector<Slot> run_legs(Stream& stream, const BoundStage& bound, std::span<void* const> inputs);

}  // namespace graphrun
