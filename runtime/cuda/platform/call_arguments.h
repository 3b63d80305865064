// Conversions that the cuBLASLt and cuDNN wrappers share.
#pragma once

#include "graph/dtype.h"
#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

inline void* as_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

/// Points to 1 or 0 as the libraries take an alpha or a beta: a double for f64 data, else a float.
inline const void* scale_factor(DType dtype, bool one) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  return dtype == DType::F64 ? static_cast<const void*>(&kDoubles[one]) : &kFloats[one];
}

}  // namespace graphrun::cuda
