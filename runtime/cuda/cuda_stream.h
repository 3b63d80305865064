#pragma once

#include "runtime/cuda/platform/platform.h"
#include "runtime/device.h"

namespace graphrun::cuda {

/// A stream that runs CudaExecutables. The second time that it meets a plan at the same addresses, it
/// captures it as a CUDA graph, which it replays from then on.
std::unique_ptr<Stream> create_cuda_stream(std::shared_ptr<Device> device, const Gpu& gpu);

}  // namespace graphrun::cuda
