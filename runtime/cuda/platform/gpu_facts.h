#pragma once

#include <cstdint>
#include <string>

namespace graphrun::cuda {

/// As the driver reports them. Sizes are in bytes.
struct GpuFacts {
  int ordinal = 0;
  std::string name;
  int capability = 0;  // 86 for 8.6
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int registers_per_multiprocessor = 0;
  int shared_memory_per_multiprocessor = 0;
  int shared_memory = 0;         // per block
  int shared_memory_opt_in = 0;  // per block, with CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES raised
  int l2_cache = 0;
  int64_t memory = 0;
  int compute_mode = 0;  // a CUcomputemode
};

}  // namespace graphrun::cuda
