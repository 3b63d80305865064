// A kernel that starts while earlier ones still run is placed wherever there is room. Its blocks would pile
// up on the multiprocessors that happen to be free, and the fullest of those sets its time. Shared memory
// that it does not use leaves no room for that.
#pragma once

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"

namespace graphrun::codegen::cuda {

/// With shared memory enough that no multiprocessor takes more than its share of a few blocks.
CudaKernel spread_evenly(CudaKernel kernel, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
