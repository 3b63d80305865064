#include "runtime/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "graph/error.h"
#include "runtime/device.h"

namespace graphrun {
namespace {

constexpr size_t kMostIdleBlocks = 256;

/// A block serves requests down to this fraction of it, so that a stream of sizes seldom allocates.
constexpr int64_t kMostWaste = 2;

/// Rounding a larger one up to a power of two would cost more than allocating it again does.
constexpr int64_t kLargestCoarseBlock = 256 << 20;

/// Sixteen sizes for each power of two, so that similar requests share blocks and little is wasted.
int64_t size_class(int64_t bytes) {
  return round_up(std::max<int64_t>(bytes, 1),
                  std::max<int64_t>(256, std::bit_floor(static_cast<uint64_t>(bytes)) / 16));
}

}  // namespace

std::shared_ptr<std::byte> BufferPool::take(int64_t bytes, Device& device) {
  Block block = find_idle(size_class(bytes));
  if (!block.memory) {
    if (device.is_host()) free_outgrown(block.bytes);  // a GPU would have to stop for that
    try {
      const int64_t roomy = new_block_bytes(block.bytes);
      block = {device.allocate(roomy), roomy};
    } catch (const Error&) {
      clear();
      block.memory = device.allocate(block.bytes);
    }
  }
  {
    const std::lock_guard lock(mutex_);
    used_bytes_ += block.bytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  }
  std::byte* address = block.memory.get();
  return {address, [pool = shared_from_this(), block = std::move(block)](std::byte*) mutable {
            pool->give_back(std::move(block));
          }};
}

BufferPool::Block BufferPool::find_idle(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  // The smallest that fits, and then the lowest address, so that the choice is independent of the order of
  // release.
  auto best = idle_.end();
  for (auto block = idle_.begin(); block != idle_.end(); ++block) {
    if (block->bytes < bytes || block->bytes >= kMostWaste * bytes) continue;
    if (best == idle_.end() || std::tie(block->bytes, block->memory) < std::tie(best->bytes, best->memory))
      best = block;
  }
  if (best == idle_.end()) return {nullptr, bytes};
  Block found = std::move(*best);
  idle_.erase(best);
  idle_bytes_ -= found.bytes;
  return found;
}

/// Powers of two serve every size, and all of them together take less than twice the largest. So a pool that
/// has had to free blocks of finer classes settles on those.
int64_t BufferPool::new_block_bytes(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto coarse = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
  return has_overflowed_ && coarse <= kLargestCoarseBlock ? coarse : bytes;
}

/// A new block of `bytes` serves the requests that a somewhat smaller one did. Without this, a size that
/// creeps up, as a decoder's past does, would leave a block of every class behind.
void BufferPool::free_outgrown(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto outgrown = std::ranges::find_if(
      idle_, [&](const Block& block) { return block.bytes < bytes && bytes < kMostWaste * block.bytes; });
  if (outgrown == idle_.end()) return;
  idle_bytes_ -= outgrown->bytes;
  idle_.erase(outgrown);
}

void BufferPool::give_back(Block block) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= block.bytes;
  if (closed_) return;
  idle_bytes_ += block.bytes;
  idle_.push_back(std::move(block));
  while (idle_bytes_ > 2 * peak_bytes_ || idle_.size() > kMostIdleBlocks) {
    has_overflowed_ = true;
    idle_bytes_ -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }
}

void BufferPool::clear() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

void BufferPool::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  idle_.clear();
}

}  // namespace graphrun
