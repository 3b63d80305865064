// Finds the axis of a map whose positions share work or cache lines: see LoopSchedule::sharing_axis.
#pragma once

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {

/// An outer axis that goes through the gaps between the lanes of a load, and within their cache lines.
std::optional<int> find_axis_within_lines(const Kernel& kernel, int along);

void schedule_sharing(const Kernel& kernel, LoopSchedule& schedule);

}  // namespace graphrun::codegen::cpu
