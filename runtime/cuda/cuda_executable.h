#pragma once

#include <vector>

#include "runtime/cuda/launch.h"
#include "runtime/plan/plan.h"

namespace graphrun::cuda {

struct CudaExecutable : Executable {
  struct CompiledStep {
    LaunchPointer launch;
    std::vector<std::shared_ptr<std::byte>>
        constants;  // for each of the kernel's buffers; null unless constant
  };

  Plan planned;
  std::vector<CompiledStep> steps;
  int64_t workspace_bytes = 0;  // after the arena, shared by all steps

  const Plan* plan() const override { return &planned; }
  std::string source() const override;
};

}  // namespace graphrun::cuda
