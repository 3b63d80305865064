#pragma once

#include "runtime/cuda/launch.h"
#include "runtime/device.h"

namespace graphrun::cuda {

/// Whether the disk cache may have winners of tuning. Asking it for each product would slow each new shape.
bool may_have_tuned_products(const DeviceOptions& options);

struct ProductWishes {
  int64_t library_row_unit = 0;  // see AnySizeStep
  bool may_be_tuned = false;
};

/// How to run a matmul or a convolution: the winner of an earlier tuning, if the disk cache has one. Else, if
/// it wants a library or is told to prefer one, one call, or a call and a generated epilogue; else a
/// generated kernel. With `tune` and no winner yet, the best few of each way are timed. A library call that
/// fails to launch gives way to the next, and at last to a generated kernel.
LaunchPointer choose_product(const Gpu& gpu, const codegen::cuda::Hardware& hardware,
                             const codegen::Kernel& kernel, const DeviceOptions& options,
                             ProductWishes wishes);

}  // namespace graphrun::cuda
