#pragma once

#include <cstring>

#include "runtime/device.h"

namespace graphrun {

/// The base of streams whose work is done, in host memory, by the time each call returns.
class HostStream : public Stream {
 public:
  using Stream::Stream;

  void copy(void* to, const void* from, int64_t bytes, Transfer /*transfer*/) final {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
};

}  // namespace graphrun
