#pragma once

#include <cstddef>
#include <cstdint>

namespace graphrun {

/// The deleter of a read-only mapping of a file. By it, std::get_deleter tells such memory from any other.
struct FileMapping {
  std::byte* start;
  int64_t size;

  void operator()(void*) const;

  /// Takes these bytes, and some around them, out of the process's memory. They return when they are read.
  void release_pages(const std::byte* first, int64_t count) const;
};

}  // namespace graphrun
