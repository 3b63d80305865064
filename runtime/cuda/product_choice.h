#pragma once

#include "runtime/cuda/launch.h"
#include "runtime/device.h"

namespace graphrun::cuda {

/// How to run a product that wants_library(): the winner of an earlier tuning if the disk cache has one, else the
/// first way that works of these: one library call, a library call and a generated epilogue, a generated kernel.
/// With options.tune and no winner yet, it times them all.
LaunchPointer choose_product(const Gpu& gpu, const codegen::cuda::Hardware& hardware, const codegen::Kernel& kernel, const DeviceOptions& options);

}  // namespace graphrun::cuda
