#pragma once

#include <cstdint>

namespace graphrun::ir {

/// What a target is told of a reduction, to say into how many parts it is cut.
struct ReductionSizes {
  /// A mean and a variance, a softmax's maximum and sum, or an extreme and its position, read a part that
  /// stays in the cache once for both.
  enum class Purpose : uint8_t { Plain, Moments, Softmax, Position };

  Purpose purpose = Purpose::Plain;
  int64_t rows = 1;
  int64_t row_length = 1;
  bool length_varies = false;

  /// The rows that share one stretch of memory, as a group norm's do with the channels last.
  int64_t interleaved_rows = 1;
  int64_t adjacent_elements = 1;  // of each such row, as a group's channels are
};

}  // namespace graphrun::ir
