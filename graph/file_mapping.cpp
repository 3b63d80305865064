#include "graph/file_mapping.h"

#include <sys/mman.h>

#include <algorithm>

#include "graph/huge_pages.h"
#include "graph/shape.h"

namespace graphrun {

void FileMapping::operator()(void*) const { ::munmap(start, size); }

void FileMapping::release_pages(const std::byte* first, int64_t count) const {
  // Reading one page may bring in a huge one around it.
  const int64_t begin = (first - start) / kHugePageBytes * kHugePageBytes;
  const int64_t end = std::min(round_up(first - start + count, kHugePageBytes), size);
  ::madvise(start + begin, end - begin, MADV_DONTNEED);
}

}  // namespace graphrun
