#include "graph/file_mapping.h"

#include <sys/mman.h>

#include <algorithm>

#include "graph/shape.h"

namespace graphrun {

void FileMapping::operator()(void*) const { ::munmap(start, size); }

void FileMapping::release_pages(const std::byte* first, int64_t count) const {
  constexpr int64_t kHugePage = 2 << 20;  // reading one page may bring in this much around it
  const int64_t begin = (first - start) / kHugePage * kHugePage;
  const int64_t end = std::min(round_up(first - start + count, kHugePage), size);
  ::madvise(start + begin, end - begin, MADV_DONTNEED);
}

}  // namespace graphrun
