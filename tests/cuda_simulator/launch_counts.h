#pragma once

namespace graphrun::simulator {

/// What the calling thread has asked of the mock driver, which exports it as simulated_launch_counts().
struct LaunchCounts {
  long kernels = 0;  // outside a graph
  long graphs = 0;
  long edits = 0;     // of a graph's kernels
  long branches = 0;  // nodes of those graphs that do not follow the one before
};

}  // namespace graphrun::simulator
