#pragma once

#include <cstdlib>

#include "runtime/cuda/platform/platform.h"

namespace graphrun::test {

/// GPU 0 of this process, which is the simulator's unless GRAPHRUN_TEST_GPU is set.
inline const cuda::Gpu& test_gpu() {
  if (!std::getenv("GRAPHRUN_TEST_GPU")) {
    setenv("GRAPHRUN_CUDA_PATH", GRAPHRUN_SIMULATOR_FOLDER ":" GRAPHRUN_SIMULATOR_FOLDER "/libraries", 1);
  }
  return cuda::Gpu::open(0);
}

}  // namespace graphrun::test
