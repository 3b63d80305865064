#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <set>

#include "runtime/buffer_pool.h"
#include "runtime/device.h"

namespace graphrun {
namespace {

class PooledBuffers : public ::testing::Test {
 protected:
  std::shared_ptr<Device> device_ = open_device("cpu", {.threads = 1});
  std::unique_ptr<Stream> stream_ = device_->create_stream();
};

TEST_F(PooledBuffers, AreNotLeftBehindByASizeThatCreepsUp) {
  constexpr int64_t kLast = 1'000'000;
  std::shared_ptr<std::byte> past;
  for (int64_t bytes = 1000; bytes <= kLast; bytes += 1000) past = stream_->allocate(bytes);
  EXPECT_LT(device_->allocated_bytes(), 3 * kLast);
}

TEST_F(PooledBuffers, SettleWhenTheSameSizesComeAgain) {
  const auto run = [&] {
    const std::shared_ptr<std::byte> kept = stream_->allocate(10'000);
    std::set<std::byte*> addresses{kept.get()};
    for (const int64_t bytes : {11'000, 15'000, 21'000, 3000})
      addresses.insert(stream_->allocate(bytes).get());
    return std::pair(addresses, device_->allocated_bytes());
  };
  run();
  const auto settled = run();
  EXPECT_EQ(run(), settled);
}

class CountingGpu : public Device {
 public:
  CountingGpu() : Device({}) {}
  std::string name() const override { return "counting"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return false; }
  std::shared_ptr<const Executable> compile(ir::Function /*function*/) override { return nullptr; }
  std::unique_ptr<Stream> create_stream() override { return nullptr; }

  int allocations = 0;

 protected:
  std::shared_ptr<std::byte> allocate_memory(int64_t bytes) override {
    ++allocations;
    return Device::allocate_memory(bytes);
  }
};

TEST(PooledBuffersOfGpu, SettleOnAStreamOfRandomSizes) {
  constexpr int64_t kMostBatch = 16;
  constexpr int64_t kMostTokens = 300;
  constexpr int64_t kBytesOfToken = 1536;
  CountingGpu gpu;
  const auto pool = std::make_shared<BufferPool>();
  std::mt19937 random(0);
  for (int request = 0; request < 2000; ++request) {
    const int64_t batch = std::uniform_int_distribution<int64_t>(1, kMostBatch)(random);
    const int64_t tokens = batch * std::uniform_int_distribution<int64_t>(1, kMostTokens)(random);
    const std::shared_ptr<std::byte> ids = pool->take(tokens * 8, gpu);
    const std::shared_ptr<std::byte> result = pool->take(tokens * kBytesOfToken, gpu);
  }
  EXPECT_LT(gpu.allocations, 60);
  EXPECT_LT(gpu.allocated_bytes(), 3 * kMostBatch * kMostTokens * kBytesOfToken);
}

}  // namespace
}  // namespace graphrun
