#pragma once

#include "codegen/cpu/emit/point.h"

namespace graphrun::codegen::cpu {

/// An item of a schedule with planes, whose vector loop goes from `begin` to `end`.
void emit_planes(const Kernel& kernel, const LoopSchedule& schedule, const Point& point, Pointer scratch,
                 Value begin, Value end);

}  // namespace graphrun::codegen::cpu
