// Matrix products on cuBLASLt.
#pragma once

#include "runtime/cuda/platform/library_call.h"

namespace graphrun::cuda {

using codegen::cuda::MatmulProblem;
using codegen::cuda::MatrixLayout;

using MatmulLibrary = KernelLibrary<MatmulProblem>;

}  // namespace graphrun::cuda
