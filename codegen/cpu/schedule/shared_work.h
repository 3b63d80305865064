// Finds the axis of a map whose positions share work or cache lines: see LoopSchedule::sharing_axis.
#pragma once

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {

/// An outer axis that goes through the gaps between the lanes of a load, and within their cache lines.
std::optional<int> find_axis_within_lines(const Kernel& kernel, int along);

/// Whether the sweep's vectors are loaded alike all along `axis`.
bool shares_vectors(const Kernel& kernel, int axis, int along);

/// For a map, and for a reduction.
void schedule_sharing(const Kernel& kernel, LoopSchedule& schedule);
void schedule_shared_vectors(const Kernel& kernel, LoopSchedule& schedule);

}  // namespace graphrun::codegen::cpu
