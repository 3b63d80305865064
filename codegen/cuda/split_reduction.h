// Reductions whose rows are too few to fill the GPU, whichever axes they are along.
#pragma once

#include <optional>

#include "codegen/cuda/schedule.h"

namespace graphrun::codegen::cuda {

/// The kernel as several that each fill the GPU; nothing if it is better whole under `schedule`.
std::optional<CudaProgram> split_reduction(const Kernel& kernel, const LoopSchedule& schedule,
                                           const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
