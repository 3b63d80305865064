// Spares a padded copy of a convolution's input. Most rows of the product read the input where it lies, and
// those whose window meets padding read a copy of that window alone.
#pragma once

#include <cstddef>

#include "codegen/cpu/schedule/window.h"

namespace graphrun::cpu {

/// A tile finds the runs of every row at the same offsets, one line of the input apart. So the copies lie
/// side by side, in slabs that are as wide as the input and as high as a window.
class BorderWindows {
 public:
  BorderWindows(const codegen::cpu::PaddedWindows& windows, int64_t element_bytes);

  /// For any stretch of this many rows.
  int64_t scratch_bytes(int64_t rows) const;

  /// Gives rows [first, first + count) their offsets from `input`, some of which lead to `scratch`.
  void locate(const std::byte* input, int64_t first, int64_t count, std::byte* scratch,
              int64_t* offsets) const;

 private:
  void copy(const std::byte* image, int64_t y, int64_t x, std::byte* to) const;

  codegen::cpu::PaddedWindows windows_;
  int64_t element_bytes_;
  int64_t pixel_bytes_;
  int64_t line_bytes_;
  int64_t copies_per_slab_;
};

}  // namespace graphrun::cpu
