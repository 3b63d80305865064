#pragma once

#include <atomic>
#include <cstdint>

#include "graph/log.h"

namespace graphrun {

/// The kernels that this process has compiled, or taken from the disk cache.
inline std::atomic<int64_t> compiled_kernel_count = 0;

inline void count_compiled_kernel() {
  const int64_t number = ++compiled_kernel_count;
  log_debug("a new kernel, number {}", number);
}

}  // namespace graphrun
