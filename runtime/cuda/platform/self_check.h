// Runs small problems on a GPU and holds the results against plain loops. Each fails with RunFailed, naming
// the worst element, if they differ.
#pragma once

#include "runtime/cuda/platform/platform.h"

namespace graphrun::cuda {

/// Compiles, loads and launches a kernel.
void check_kernel(const Gpu& gpu);

/// Launches `call` on random operands, directly and then from a CUDA graph, which must give the same bits.
void check_call(const Gpu& gpu, const MatmulProblem& problem, const LibraryCall& call);
void check_call(const Gpu& gpu, const ConvolutionProblem& problem, const LibraryCall& call);

}  // namespace graphrun::cuda
