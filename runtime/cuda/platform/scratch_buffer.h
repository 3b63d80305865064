#pragma once

#include <algorithm>

#include "graph/tensor.h"
#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

/// A tensor in device memory that is filled and read with a wait: for checks, not for speed. The context must
/// be current throughout.
class ScratchBuffer {
 public:
  ScratchBuffer(const Driver& driver, TensorType type) : driver_(driver), type_(std::move(type)) {
    driver.cuMemAlloc(&address_, std::max<int64_t>(type_.byte_size(), 1));
  }

  ScratchBuffer(const Driver& driver, const Tensor& tensor) : ScratchBuffer(driver, tensor.type()) {
    driver.cuMemcpyHtoDAsync(address_, tensor.data(), tensor.byte_size(), nullptr);
    driver.cuStreamSynchronize(nullptr);
  }

  ~ScratchBuffer() { driver_.cuMemFree.unchecked(address_); }
  ScratchBuffer(const ScratchBuffer&) = delete;
  ScratchBuffer& operator=(const ScratchBuffer&) = delete;

  CUdeviceptr address() const { return address_; }

  /// Once the work on `stream` is done.
  Tensor read(CUstream stream = nullptr) const {
    Tensor tensor = Tensor::uninitialized(type_);
    driver_.cuMemcpyDtoHAsync(tensor.mutable_data(), address_, tensor.byte_size(), stream);
    driver_.cuStreamSynchronize(stream);
    return tensor;
  }

 private:
  const Driver& driver_;
  TensorType type_;
  CUdeviceptr address_ = 0;
};

}  // namespace graphrun::cuda
