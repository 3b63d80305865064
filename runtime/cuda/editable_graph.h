// A CUDA graph whose generated kernels take other sizes and addresses from run to run, as a decoder's do.
// Only the few steps that differ are touched.
#pragma once

#include <span>
#include <vector>

#include "runtime/cuda/launch.h"

namespace graphrun::cuda {

/// A step as one run has it.
struct PlacedLaunch {
  LaunchPointer launch;
  std::vector<CUdeviceptr> buffers;
  CUdeviceptr workspace = 0;  // 0 if it needs none
};

class EditableGraph {
 public:
  /// Nothing runs. The GPU's context must be current, here and below.
  EditableGraph(const Gpu& gpu, CUstream stream, std::vector<PlacedLaunch> steps);

  /// Null if the driver could not capture it, or after an edit that a graph cannot take.
  CUgraphExec launchable() const { return graph_.get(); }

  /// Launches that are queued already stay as they were.
  void edit(size_t step, const LaunchPointer& launch, std::span<const CUdeviceptr> buffers,
            CUdeviceptr workspace);

 private:
  const Driver& driver_;
  std::vector<PlacedLaunch> steps_;
  std::vector<std::vector<CUgraphNode>> nodes_;  // of each step's generated kernels
  Owned<CUgraphExec> graph_;
};

}  // namespace graphrun::cuda
