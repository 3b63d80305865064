// Runs a kernel's grid on the CPU, one block after another.
#pragma once

#include <string>
#include <vector>

#include "kernel_abi.h"

namespace graphrun::simulator {

/// Fills memory that nothing has written: as floats of any width it is a NaN.
inline constexpr int kPoison = 0xff;

struct Launch {
  const KernelEntry* kernel = nullptr;
  RunningThread* state = nullptr;
  Index3 grid_size{};
  Index3 block_size{};
  unsigned dynamic_shared_bytes = 0;
  bool is_cooperative = false;
  std::vector<unsigned long long> parameters;
};

/// `size` bytes of poison at a multiple of `alignment`, as close as that allows before a page that faults.
class GuardedMemory {
 public:
  GuardedMemory(size_t size, size_t alignment);
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  size_t size_;
  size_t mapped_size_;
  char* mapping_;
  char* data_;
};

/// Returns what went wrong and in which thread, or nothing. One call at a time.
std::string execute(const Launch& launch);

}  // namespace graphrun::simulator
