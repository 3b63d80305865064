#include <gtest/gtest.h>

#include <memory>
#include <set>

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

}  // namespace
}  // namespace graphrun
