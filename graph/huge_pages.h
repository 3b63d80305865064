#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace graphrun {

inline constexpr int64_t kHugePageBytes = 2 << 20;

/// Like allocate_host, but a large block gets a mapping of its own, which returns to the system as soon as it
/// is released. Its huge pages save page faults at the start, and misses of the TLB ever after.
std::shared_ptr<std::byte> allocate_in_huge_pages(int64_t bytes);

}  // namespace graphrun
