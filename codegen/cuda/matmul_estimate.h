// Whether a small, shallow or narrow matmul is quickest as a reduction, in pipelined tiles, or in cuBLASLt.
#pragma once

#include "codegen/cuda/hardware.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

// Both need can_pipeline_somehow().

bool is_quickest_as_reduction(const Kernel& matmul, const Hardware& hardware);

/// Whether its tiles are so few and deep that a library gains by dividing the depth among all
/// multiprocessors.
bool is_too_deep_for_tiles(const Kernel& matmul, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
