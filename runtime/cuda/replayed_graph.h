// A plan as a CUDA graph. Branches side by side fill the GPU better, but take the driver longer to launch
// than a chain does. Both give the same bits, so the first launches try each, and the faster stays.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "runtime/cuda/handles.h"
#include "runtime/plan/branches.h"

namespace graphrun::cuda {

struct CapturedStep {
  std::vector<Access> accesses;
  std::function<void(CUstream)> enqueue;
};

class ReplayedGraph {
 public:
  /// Of steps that are right in the order given. Nothing runs. The GPU's context must be current, here and
  /// below.
  ReplayedGraph(const Gpu& gpu, CUstream stream, std::vector<CapturedStep> steps);

  /// False if the driver could not capture it.
  bool launch(CUstream stream);

 private:
  struct Candidate {
    Owned<CUgraphExec> graph;
    Owned<CUevent> start;
    Owned<CUevent> stop;
    float least_milliseconds = std::numeric_limits<float>::infinity();
  };

  void launch_on_trial(CUstream stream);

  const Driver& driver_;
  std::vector<Candidate> candidates_;  // any with branches first
  size_t trials_ = 0;
};

}  // namespace graphrun::cuda
