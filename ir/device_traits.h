#pragma once

#include <cstdint>

namespace graphrun::ir {

/// What an op may know of the device when it chooses its primitives.
struct DeviceTraits {
  bool saves_launches = false;         // they take longer than a turn's weights take to fetch
  int64_t most_fourier_row_bytes = 0;  // if that is more than every device takes
  bool scatters_slowly = false;   // to keep the order of updates, so that a search for each result is faster
  bool has_memory_limit = false;  // then it stores no large value only to save time
};

}  // namespace graphrun::ir
