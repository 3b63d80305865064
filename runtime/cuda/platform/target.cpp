#include "runtime/cuda/platform/target.h"

#include <algorithm>

namespace graphrun::cuda {

std::string to_string(Architecture target) {
  return (target.ptx ? "compute_" : "sm_") + std::to_string(target.capability);
}

std::optional<Architecture> choose_target(int gpu_capability, const std::vector<int>& offered,
                                          bool force_ptx) {
  int best = 0;
  for (const int capability : offered) {
    if (capability <= gpu_capability) best = std::max(best, capability);
  }
  if (best == 0) return std::nullopt;
  return Architecture{.capability = best, .ptx = force_ptx || best / 10 != gpu_capability / 10};
}

}  // namespace graphrun::cuda
