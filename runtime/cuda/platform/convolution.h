// Channels-last convolutions on cuDNN.
#pragma once

#include "runtime/cuda/platform/library_call.h"

namespace graphrun::cuda {

using codegen::cuda::ConvolutionProblem;

using ConvolutionLibrary = KernelLibrary<ConvolutionProblem>;

}  // namespace graphrun::cuda
