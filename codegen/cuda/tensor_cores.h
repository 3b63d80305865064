#pragma once

#include <string>

#include "graph/dtype.h"

namespace graphrun::codegen::cuda {

inline constexpr int kFirstTensorCoreCapability = 80;  // the first with mma.m16n8k16 and cp.async

/// Source for dynamic shared memory, and for asynchronous copies into it.
std::string async_copy_helpers();

/// Source, to follow that, which defines Half as f16 or bf16, and the warp-wide operations on it.
std::string tensor_core_helpers(DType half);

}  // namespace graphrun::codegen::cuda
