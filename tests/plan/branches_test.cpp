#include "runtime/plan/branches.h"

#include <gtest/gtest.h>

#include <bitset>
#include <random>

namespace graphrun {
namespace {

TEST(Branches, KeepAChainInOneQueue) {
  Branches branches(4);
  for (uintptr_t i = 0; i < 10; ++i) {
    const Branches::Place place = branches.add({{i, i + 1, false}, {i + 1, i + 2, true}});
    EXPECT_EQ(place.queue, 0);
    EXPECT_TRUE(place.awaited.empty());
  }
}

TEST(Branches, WriteThePiecesOfAConcatSideBySide) {
  Branches branches(4);
  EXPECT_EQ(branches.add({{0, 8, true, 7}}).queue, 0);
  EXPECT_EQ(branches.add({{0, 8, true, 7}}).queue, 1);
  const Branches::Place reader = branches.add({{0, 8, false}});
  EXPECT_EQ(reader.queue, 1);
  EXPECT_EQ(reader.awaited, std::vector<size_t>{0});
}

TEST(Branches, OrderEveryWriteWithTheOtherUsesOfItsMemory) {
  constexpr size_t kSteps = 100;
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const size_t queues = 1 + seed % 4;
    Branches branches(queues);
    std::vector<std::bitset<kSteps>> finished;       // with each step
    std::vector<std::bitset<kSteps>> tails(queues);  // with each queue's last
    std::vector<std::pair<uintptr_t, uintptr_t>> uses;
    for (size_t step = 0; step < kSteps; ++step) {
      const auto [read, written] = uses.emplace_back(random() % 20, random() % 20);
      const Branches::Place place = branches.add({{read, read + 1, false}, {written, written + 1, true}});
      std::bitset<kSteps>& known = tails.at(place.queue);
      for (const size_t awaited : place.awaited) known |= finished.at(awaited);
      for (size_t earlier = 0; earlier < step; ++earlier) {
        const auto [its_read, its_written] = uses[earlier];
        EXPECT_TRUE(known[earlier] || (its_written != read && its_written != written && its_read != written))
            << "seed " << seed << ": " << step << " may pass " << earlier;
      }
      finished.push_back(known.set(step));
    }
  }
}

}  // namespace
}  // namespace graphrun
