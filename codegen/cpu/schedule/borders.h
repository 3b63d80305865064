// How a vector loop avoids masks at a padding, and at the end of a line. They are dear without AVX-512, and
// with it the processor does not fetch ahead of a masked load.
#pragma once

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {

/// None unless they would need masks, and most vectors pass them.
std::vector<int> find_border_checks(const Kernel& kernel, const VectorLoop& loop);

/// Those that all rows pass but the last part of one that was cut.
std::vector<int> find_last_part_checks(const Kernel& kernel, const VectorLoop& loop);

/// Without AVX-512, the masks would be most of the work of a window over a small plane.
void unroll_short_lines(const Kernel& kernel, Isa isa, LoopSchedule& schedule);

/// Without AVX-512, a masked store or gather takes as long as several whole vectors.
bool may_overlap_at_end(const Kernel& kernel, const LoopSchedule& schedule, Isa isa);

/// The axis of the planes over which a window's masks are the same, if those are dear: in joined lines they
/// take divisions, and in short lines at a stride, shuffles.
std::optional<int> find_axis_sharing_masks(const Kernel& kernel, const LoopSchedule& schedule, Isa isa);

}  // namespace graphrun::codegen::cpu
