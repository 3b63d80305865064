#pragma once

#include <atomic>
#include <cstdint>

namespace graphrun {

/// The kernels that this process has compiled, or taken from the disk cache.
inline std::atomic<int64_t> compiled_kernel_count = 0;

inline void count_compiled_kernel() { compiled_kernel_count.fetch_add(1, std::memory_order_relaxed); }

}  // namespace graphrun
