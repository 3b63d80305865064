// What this process may use of the processor.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace graphrun::cpu {

/// The lesser of the affinity mask and the cgroup quota.
int usable_cpu_count();

/// The tightest CPU quota of the process's cgroup and those above it, rounded up. Versions 1 and 2 are read
/// from proc/ and sys/ below `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root = "/");

int64_t second_level_cache_bytes();

/// Whether a kernel should fetch its next row itself. That makes softmax faster on Ice Lake and on
/// Zen 5, but not on Zen 3.
bool gains_from_row_prefetch();

/// From this size on, a result is faster written past the caches, even if the next kernel reads it.
int64_t fewest_streamed_bytes(int threads);

std::string processor_name();

}  // namespace graphrun::cpu
