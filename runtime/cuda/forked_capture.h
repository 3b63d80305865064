// Puts the branches of a plan side by side in a CUDA graph.
#pragma once

#include <functional>
#include <vector>

#include "runtime/cuda/handles.h"
#include "runtime/plan/branches.h"

namespace graphrun::cuda {

struct CapturedStep {
  std::vector<Access> accesses;
  std::function<void(CUstream)> enqueue;
};

/// As capture_graph(), of steps that are right in the order given.
Owned<CUgraphExec> capture_branches(const Gpu& gpu, CUstream stream, std::vector<CapturedStep> steps);

}  // namespace graphrun::cuda
