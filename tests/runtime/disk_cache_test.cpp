#include "runtime/disk_cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <vector>

#include "serialization/atomic_file.h"
#include "tests/support/environment.h"
#include "tests/support/temporary_folder.h"

namespace graphrun {
namespace {

namespace fs = std::filesystem;

class DiskCache : public ::testing::Test {
 protected:
  fs::path file_of(Hash key) const {
    for (const fs::path& path : fs::recursive_directory_iterator(folder_.path())) {
      if (path.filename() == to_string(key)) return path;
    }
    return {};
  }

  test::TemporaryFolder folder_;
  test::ScopedVariable variable_{"GRAPHRUN_CACHE_DIR", folder_ / "cache"};
  const Hash key_ = hash_text("a kernel");
};

TEST_F(DiskCache, ReturnsWhatWasStoredLast) {
  EXPECT_EQ(load_from_disk_cache(key_), std::nullopt);
  for (const std::string& bytes : {std::string("machine\0code", 12), std::string()}) {
    store_in_disk_cache(key_, bytes);
    EXPECT_EQ(load_from_disk_cache(key_), bytes);
  }
  EXPECT_EQ(load_from_disk_cache(hash_text("another kernel")), std::nullopt);
}

TEST_F(DiskCache, IgnoresAndReplacesDamagedEntries) {
  store_in_disk_cache(key_, "machine code");
  const fs::path file = file_of(key_);
  for (auto size = fs::file_size(file); size-- > 0;) {
    std::fstream(file).seekp(size).put('\xA5').put('\x5A');
    EXPECT_EQ(load_from_disk_cache(key_), std::nullopt) << "changed at " << size;
    store_in_disk_cache(key_, "machine code");
    fs::resize_file(file, size);
    EXPECT_EQ(load_from_disk_cache(key_), std::nullopt) << "cut at " << size;
    store_in_disk_cache(key_, "machine code");
    EXPECT_EQ(load_from_disk_cache(key_), "machine code");
  }
}

TEST_F(DiskCache, IgnoresAnEntryUnderAnotherKey) {
  const Hash other = hash_text("another kernel");
  store_in_disk_cache(key_, "first");
  store_in_disk_cache(other, "second");
  fs::rename(file_of(key_), file_of(other));
  EXPECT_EQ(load_from_disk_cache(other), std::nullopt);
}

TEST_F(DiskCache, EvictsTheLeastRecentlyUsedAndNothingForeign) {
  const std::string bytes(5 << 20, 'x');  // a shard holds three, and the low half of a key chooses the shard
  for (uint64_t i = 0; i < 3; ++i) {
    store_in_disk_cache({i, 0}, bytes);
    fs::last_write_time(file_of({i, 0}), fs::file_time_type::clock::now() - std::chrono::hours(3 - i));
  }
  const fs::path foreign = file_of({0, 0}).replace_filename("notes.txt");
  write_file(foreign, "mine");
  fs::last_write_time(foreign, fs::file_time_type::clock::now() - std::chrono::hours(9));

  EXPECT_TRUE(load_from_disk_cache({0, 0}));
  store_in_disk_cache({3, 0}, bytes);
  for (uint64_t i = 0; i < 4; ++i) EXPECT_EQ(load_from_disk_cache({i, 0}).has_value(), i != 1) << i;
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(DiskCache, AFolderThatCannotBeMadeIsNoError) {
  write_file(folder_ / "cache", "a file is in the way");
  store_in_disk_cache(key_, "machine code");
  EXPECT_EQ(load_from_disk_cache(key_), std::nullopt);
}

TEST_F(DiskCache, ServesAUserWhoCannotWriteToIt) {
  store_in_disk_cache(key_, "machine code");
  const fs::path shard = file_of(key_).parent_path();
  fs::permissions(file_of(key_), fs::perms{0444});
  for (const fs::path& path : {folder_.path(), shard.parent_path(), shard})
    fs::permissions(path, fs::perms{0555});
  const auto use_as_reader = [&] {
    constexpr uid_t kNobody = 65534;
    if (::geteuid() == 0 && ::seteuid(kNobody) != 0) return 2;  // permissions do not bind root
    store_in_disk_cache(key_, "other code");
    return load_from_disk_cache(key_) == "machine code" ? 0 : 1;
  };
  EXPECT_EXIT(::_exit(use_as_reader()), ::testing::ExitedWithCode(0), "");
  for (const fs::path& path : {folder_.path(), shard.parent_path(), shard})
    fs::permissions(path, fs::perms::owner_all);
}

TEST_F(DiskCache, FallsBackToTheXdgFolderAndThenToHome) {
  const test::ScopedVariable unset("GRAPHRUN_CACHE_DIR", std::nullopt);
  const test::ScopedVariable home("HOME", folder_ / "home");
  for (const auto& [xdg, expected] : {std::pair{folder_ / "xdg", folder_ / "xdg/graphrun"},
                                      std::pair{fs::path("relative"), folder_ / "home/.cache/graphrun"}}) {
    const test::ScopedVariable base("XDG_CACHE_HOME", xdg);
    store_in_disk_cache(key_, "machine code");
    EXPECT_TRUE(fs::exists(expected)) << expected;
  }
}

TEST_F(DiskCache, RacingProcessesAlwaysReadWholeEntries) {
  const auto race = [] {
    for (uint64_t round = 0; round < 40; ++round) {
      const Hash key{0, round % 4};
      const std::string bytes(50'000, static_cast<char>('a' + key.low));
      store_in_disk_cache(key, bytes);
      if (load_from_disk_cache(key) != bytes) return 1;
    }
    return 0;
  };
  std::vector<pid_t> racers;
  for (int i = 0; i < 8; ++i) {
    racers.push_back(::fork());
    ASSERT_GE(racers.back(), 0);
    if (racers.back() == 0) ::_exit(race());
  }
  for (const pid_t racer : racers) {
    int status = -1;
    ::waitpid(racer, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace graphrun
