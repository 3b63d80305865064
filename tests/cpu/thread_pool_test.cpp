#include "runtime/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <latch>
#include <stdexcept>

#include "runtime/cpu/machine.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::cpu {
namespace {

bool covers_each_item_once(ThreadPool& pool, int64_t count) {
  std::vector<int> visits(count);
  std::vector<int64_t> done_by(pool.size());  // not atomic: a sanitizer sees two calls of one worker at once
  pool.for_ranges(count, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) ++visits[item];
    done_by.at(worker) += end - begin;
  });
  return std::ranges::count(visits, 1) == count;
}

TEST(ThreadPool, CoversEachItemOnce) {
  for (const int size : {1, 2, 5}) {
    ThreadPool pool(size);
    for (const int64_t count : {0, 1, 2, 7, 1009})
      EXPECT_TRUE(covers_each_item_once(pool, count)) << size << " " << count;
  }
}

TEST(ThreadPool, WakesSleepingHelpersAndStartsEachOnItsOwnPart) {
  ThreadPool pool(3);
  for (int round = 0; round < 2; ++round) {
    std::latch all_working(3);
    std::vector<int> workers(3);
    pool.for_ranges(3, [&](int64_t item, int64_t /*end*/, int worker) {
      workers[item] = worker;
      all_working.arrive_and_wait();
    });
    EXPECT_EQ(workers, (std::vector{0, 1, 2}));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(ThreadPool, ServesManyCallers) {
  ThreadPool pool(3);
  std::atomic<int> failures = 0;
  std::vector<std::jthread> callers(16);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 200; ++round) failures += covers_each_item_once(pool, round) ? 0 : 1;
    });
  }
  callers.clear();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, PassesAnExceptionOnAndStaysUsable) {
  ThreadPool pool(3);
  const auto fails_at_the_end = [](int64_t /*begin*/, int64_t end, int /*worker*/) {
    if (end == 100) throw std::runtime_error("the last item");
  };
  EXPECT_THROW(pool.for_ranges(100, fails_at_the_end), std::runtime_error);
  EXPECT_TRUE(covers_each_item_once(pool, 100));
}

std::optional<int> quota_with(const std::vector<std::pair<std::string, std::string>>& files) {
  const test::TemporaryFolder root;
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  return cgroup_cpu_quota(root / "");
}

TEST(CgroupQuota, IsTheTightestOnTheWayUp) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/app\n"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
}

TEST(CgroupQuota, ReadsVersionOneInAContainer) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CgroupQuota, MayBeAbsent) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "1:cpu:/\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace graphrun::cpu
