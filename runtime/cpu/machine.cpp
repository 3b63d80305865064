#include "runtime/cpu/machine.h"

#include <cpuid.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <thread>

namespace graphrun::cpu {
namespace {

/// "max" and -1 stand for no limit.
std::optional<int> quota_in_folder(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, CPU_SETSIZE));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // In a container the path may not exist, and the mount's own folder is the group.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<int> quota = quota_in_folder(root / "sys/fs/cgroup" / controllers / group);
      if (quota) tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cpu_count() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(count, cgroup_cpu_quota().value_or(count)));
}

int64_t second_level_cache_bytes() {
  constexpr int64_t kLeast = 256 << 10;
  constexpr int64_t kMost = 2 << 20;  // a larger one is shared among cores
  return std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kLeast, kMost);
}

bool gains_from_row_prefetch() {
  std::array<unsigned, 4> words{};
  __get_cpuid(0, words.data(), &words[1], &words[2], &words[3]);
  return words[1] == signature_INTEL_ebx || __builtin_cpu_supports("avx512f");
}

int64_t fewest_streamed_bytes(int threads) {
  // Eight of AMD's cores share a last cache of 32 MB, which must hold the operands too. A Xeon's is far
  // larger.
  constexpr int64_t kBytesOfEightCores = 12 << 20;
  constexpr int64_t kBytesOfXeon = 128 << 20;
  return __builtin_cpu_is("amd") ? kBytesOfEightCores * ((threads + 7) / 8) : kBytesOfXeon;
}

std::string processor_name() {
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  std::string name;
  for (unsigned leaf = kFirstBrandLeaf; leaf < kFirstBrandLeaf + 3; ++leaf) {
    std::array<unsigned, 4> words{};
    __get_cpuid(leaf, words.data(), &words[1], &words[2], &words[3]);
    name.append(reinterpret_cast<const char*>(words.data()), sizeof words);
  }
  name.resize(std::strlen(name.c_str()));
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name.empty() ? "x86-64" : name;
}

}  // namespace graphrun::cpu
