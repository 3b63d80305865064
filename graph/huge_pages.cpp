#include "graph/huge_pages.h"

#include <sys/mman.h>

#include "graph/error.h"
#include "graph/tensor.h"

namespace graphrun {

std::shared_ptr<std::byte> allocate_in_huge_pages(int64_t bytes) {
#ifdef __has_feature
#if __has_feature(address_sanitizer)
  return allocate_host(bytes);  // it checks and bounds only what comes from malloc
#endif
#endif
  if (bytes < kHugePageBytes) return allocate_host(bytes);
  const size_t mapped_bytes = static_cast<size_t>(bytes) + kHugePageBytes;
  void* mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    fail(ErrorKind::OutOfMemory, "out of host memory: {} bytes were asked for", bytes);
  std::byte* start =
      static_cast<std::byte*>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [=](std::byte* /*start*/) { munmap(mapping, mapped_bytes); }};
}

}  // namespace graphrun
