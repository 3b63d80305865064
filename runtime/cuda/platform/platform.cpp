#include "runtime/cuda/platform/platform.h"

#include "runtime/cuda/platform/installation.h"

namespace graphrun::cuda {

const Gpu& Gpu::open(int ordinal) {
  const Installation::Attempt attempt = Installation::current().open(ordinal);
  if (attempt.failure) throw DiagnosedError(*attempt.failure);
  return *attempt.gpu;
}

ContextGuard::ContextGuard(const Gpu& gpu) : driver_(gpu.driver()) {
  CUcontext current = nullptr;
  driver_.cuCtxGetCurrent(&current);
  if (current == gpu.context()) return;
  driver_.cuCtxPushCurrent(gpu.context());
  pushed_ = true;
}

ContextGuard::~ContextGuard() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent.unchecked(&popped);
}

}  // namespace graphrun::cuda
