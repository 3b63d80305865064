#include "runtime/device.h"

#include "graph/error.h"
#include "runtime/buffer_pool.h"

namespace graphrun {

Stream::Stream(std::shared_ptr<Device> device)
    : device_(std::move(device)), pool_(std::make_shared<BufferPool>()) {}

Stream::~Stream() { pool_->close(); }

std::shared_ptr<std::byte> Stream::allocate(int64_t bytes) { return pool_->take(bytes, *device_); }

void Stream::release_memory() {
  synchronize();
  pool_->clear();
  arena_.reset();
  arena_bytes_ = 0;
}

std::byte* Stream::arena(int64_t bytes) {
  if (bytes > arena_bytes_) {
    Stream::release_memory();
    arena_ = device_->allocate(bytes);
    arena_bytes_ = bytes;
  }
  return arena_.get();
}

std::shared_ptr<std::byte> Device::allocate(int64_t bytes) {
  const int64_t in_use = allocated_->fetch_add(bytes);
  try {
    if (options_.memory_limit > 0 && in_use + bytes > options_.memory_limit) {
      fail(ErrorKind::OutOfMemory,
           "the memory limit of {} bytes is too low: {} are in use and {} more are needed",
           options_.memory_limit, in_use, bytes);
    }
    std::shared_ptr<std::byte> memory = allocate_memory(bytes);
    std::byte* address = memory.get();
    return {address, [memory = std::move(memory), allocated = allocated_, bytes](std::byte*) mutable {
              memory.reset();
              *allocated -= bytes;
            }};
  } catch (...) {
    *allocated_ -= bytes;
    throw;
  }
}

}  // namespace graphrun
