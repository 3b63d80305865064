#pragma once

#include "codegen/cuda/tensor_map.h"
#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

/// The kernel's argument for a map of the buffer at `address`.
CUtensorMap encode(const Driver& driver, const codegen::cuda::TensorMap& map, CUdeviceptr address,
                   int64_t batch);

}  // namespace graphrun::cuda
