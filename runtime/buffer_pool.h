#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace graphrun {

class Device;

/// Recycles one stream's buffers, so that a warm run allocates nothing and sees the same addresses again.
/// What it keeps idle is bounded by twice the most that was ever in use at once.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  std::shared_ptr<std::byte> take(int64_t bytes, Device& device);

  /// Frees the idle buffers.
  void clear();

  /// As clear(), and buffers that are still out are freed when they come back.
  void close();

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  Block find_idle(int64_t bytes);
  int64_t new_block_bytes(int64_t bytes);
  void free_outgrown(int64_t bytes);
  void give_back(Block block);

  std::mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  int64_t idle_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  bool has_overflowed_ = false;
  bool closed_ = false;
};

}  // namespace graphrun
