#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

/// One launch of a generated kernel, complete.
struct KernelCall {
  CUfunction function = nullptr;
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  bool starts_early = false;             // while the kernel before it still runs
  bool is_cooperative = false;           // its blocks all run at once
  std::vector<uint64_t> arguments;       // addresses, then scalars
  std::vector<CUtensorMap> tensor_maps;  // after those

  void enqueue(const Driver& driver, CUstream stream) const;

  /// Puts it in the place of a graph's kernel. False if the driver declines.
  bool replace(const Driver& driver, CUgraphExec graph, CUgraphNode node) const;

  bool operator==(const KernelCall&) const = default;
};

}  // namespace graphrun::cuda
