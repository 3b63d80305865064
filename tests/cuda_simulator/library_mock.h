// What the mock cuBLASLt and cuDNN share.
#pragma once

#include <atomic>
#include <functional>

#include "graph/element.h"
#include "mock.h"
#include "runtime/cuda/platform/driver.h"

namespace graphrun::simulator {

/// Runs `work` on a stream of the simulated driver, or captures it. The setting abort_in=launch aborts
/// instead, and failing_launches=N refuses the first N.
inline bool enqueue(cuda::CUstream stream, const std::function<void()>& work) {
  if (text_setting("abort_in", "") == "launch") std::abort();
  static std::atomic<long long> launches = 0;
  if (launches++ < setting("failing_launches", 0)) return false;
  using Enqueue = cuda::CUresult (*)(cuda::CUstream, const std::function<void()>&);
  static const auto call =
      reinterpret_cast<Enqueue>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "simulator_enqueue"));
  return call(stream, work) == cuda::CUDA_SUCCESS;
}

inline double load(DType dtype, const void* array, int64_t index) {
  switch (dtype) {
    case DType::F16: return static_cast<const Float16*>(array)[index].widen();
    case DType::BF16: return static_cast<const BFloat16*>(array)[index].widen();
    case DType::F32: return static_cast<const float*>(array)[index];
    default: return static_cast<const double*>(array)[index];
  }
}

/// The setting error=N adds N to every result.
inline void store(DType dtype, void* array, int64_t index, double value) {
  static const long long error = setting("error", 0);
  if (error != 0) value += error;
  switch (dtype) {
    case DType::F16: static_cast<Float16*>(array)[index] = Float16::from(value); break;
    case DType::BF16: static_cast<BFloat16*>(array)[index] = BFloat16::from(value); break;
    case DType::F32: static_cast<float*>(array)[index] = value; break;
    default: static_cast<double*>(array)[index] = value;
  }
}

inline double relu(double value) { return value < 0 ? 0 : value; }

}  // namespace graphrun::simulator
