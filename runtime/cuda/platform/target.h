#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/platform/version.h"

namespace graphrun::cuda {

/// What NVRTC is asked to produce.
struct Architecture {
  int capability = 0;  // generated source may use what this capability has; the GPU's own may be higher
  bool ptx = false;    // else a CUBIN

  bool operator==(const Architecture&) const = default;
};

/// "sm_86" for a CUBIN, "compute_86" for PTX.
std::string to_string(Architecture target);

/// A CUBIN for the GPU, else a CUBIN for a lower minor, else PTX for the highest capability below it.
/// Nothing if the GPU is older than all that is `offered`.
std::optional<Architecture> choose_target(int gpu_capability, const std::vector<int>& offered,
                                          bool force_ptx);

}  // namespace graphrun::cuda
