#pragma once

#include <algorithm>
#include <vector>

#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

/// Device memory that is filled and read with a wait: for checks, not for speed. The context must be current.
class ScratchBuffer {
 public:
  ScratchBuffer(const Driver& driver, size_t size) : driver_(driver), size_(size) {
    driver.cuMemAlloc(&address_, std::max<size_t>(size, 1));
  }

  template <class T>
  ScratchBuffer(const Driver& driver, const std::vector<T>& values)
      : ScratchBuffer(driver, values.size() * sizeof(T)) {
    driver.cuMemcpyHtoDAsync(address_, values.data(), size_, nullptr);
    driver.cuStreamSynchronize(nullptr);
  }

  ~ScratchBuffer() { driver_.cuMemFree.unchecked(address_); }
  ScratchBuffer(const ScratchBuffer&) = delete;
  ScratchBuffer& operator=(const ScratchBuffer&) = delete;

  CUdeviceptr address() const { return address_; }

  /// Once the work on `stream` is done.
  template <class T>
  std::vector<T> read(CUstream stream = nullptr) const {
    std::vector<T> values(size_ / sizeof(T));
    driver_.cuMemcpyDtoHAsync(values.data(), address_, size_, stream);
    driver_.cuStreamSynchronize(stream);
    return values;
  }

 private:
  const Driver& driver_;
  size_t size_;
  CUdeviceptr address_ = 0;
};

}  // namespace graphrun::cuda
