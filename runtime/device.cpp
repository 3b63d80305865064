#include "runtime/device.h"

#include "graph/run_control.h"
#include "runtime/buffer_pool.h"

namespace graphrun {

Stream::Stream(std::shared_ptr<Device> device)
    : device_(std::move(device)), pool_(std::make_shared<BufferPool>()) {}

Stream::~Stream() { pool_->close(); }

std::shared_ptr<std::byte> Stream::allocate(int64_t bytes) { return pool_->take(bytes, *device_); }

void Stream::launch_turns(const std::shared_ptr<const Executable>& executable,
                          std::span<void* const> arguments, size_t turns) {
  const size_t count = arguments.size() / turns;
  for (size_t turn = 0; turn < turns; ++turn) {
    check_cancelled();
    launch(executable, arguments.subspan(turn * count, count));
  }
}

void Stream::release_memory() {
  synchronize();
  pool_->clear();
  arena_.reset();
  arena_bytes_ = 0;
}

std::byte* Stream::arena(int64_t bytes) {
  if (bytes > arena_bytes_) {
    const bool is_growing = arena_bytes_ > 0;
    Stream::release_memory();
    // Sizes that creep up would otherwise stop the device at every run.
    const bool has_slack = is_growing && device_->options().memory_limit == 0;
    if (has_slack) bytes += bytes / 4;
    arena_ = device_->allocate(bytes);
    arena_bytes_ = bytes;
  }
  return arena_.get();
}

Device::Device(DeviceOptions options)
    : options_(options),
      memory_(std::make_shared<MemoryBudget>(options.memory_limit)),
      separate_host_memory_(std::make_shared<MemoryBudget>(options.memory_limit)) {}

std::shared_ptr<std::byte> Device::allocate(int64_t bytes) {
  return memory_->allocate(bytes, [this](int64_t count) { return allocate_memory(count); });
}

}  // namespace graphrun
