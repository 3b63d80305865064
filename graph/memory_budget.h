#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace graphrun {

/// Counts the bytes in use against a limit. Thread-safe, and what it has granted may outlive it.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  using Allocator = std::function<std::shared_ptr<std::byte>(int64_t bytes)>;

  /// 0 is no limit.
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  /// Counts `bytes` for as long as the result is held. Fails with OutOfMemory.
  std::shared_ptr<void> reserve(int64_t bytes);

  /// The same for memory from `allocator`, which is not asked if the limit refuses.
  std::shared_ptr<std::byte> allocate(int64_t bytes, const Allocator& allocator);

  int64_t used() const { return used_; }

 private:
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace graphrun
