#include "codegen/cuda/spreading.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

/// With more, one block too many matters little.
constexpr int64_t kMostSpreadBlocksEach = 2;

}  // namespace

CudaKernel spread_evenly(CudaKernel kernel, const Hardware& hardware) {
  const int64_t each = ceil_div(kernel.blocks, hardware.multiprocessors_for(kernel.cluster_blocks));
  const bool fills_half = 2 * kernel.blocks >= hardware.multiprocessors;  // fewer find room by themselves
  if (kernel.spreads && hardware.starts_kernels_early() && fills_half && each <= kMostSpreadBlocksEach)
    kernel.shared_bytes = std::max(kernel.shared_bytes, hardware.shared_for_at_most(static_cast<int>(each)));
  return kernel;
}

}  // namespace graphrun::codegen::cuda
