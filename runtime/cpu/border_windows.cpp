#include "runtime/cpu/border_windows.h"

#include <algorithm>
#include <cstring>

namespace graphrun::cpu {

BorderWindows::BorderWindows(const codegen::cpu::PaddedWindows& windows, int64_t element_bytes)
    : windows_(windows),
      element_bytes_(element_bytes),
      pixel_bytes_(windows.channels * element_bytes),
      line_bytes_(windows.across.input_extent * pixel_bytes_),
      copies_per_slab_(windows.across.input_extent / windows.across.taps) {}

int64_t BorderWindows::scratch_bytes(int64_t rows) const {
  const int64_t copies = std::min(rows, ceil_div(rows, windows_.per_image()) * windows_.on_border());
  return ceil_div(copies, copies_per_slab_) * windows_.down.taps * line_bytes_;
}

void BorderWindows::locate(const std::byte* input, int64_t first, int64_t count, std::byte* scratch,
                           int64_t* offsets) const {
  const auto& [down, across, channels] = windows_;
  int64_t copies = 0;
  for (int64_t line = first / across.extent; line * across.extent < first + count; ++line) {
    const int64_t y = line % down.extent;
    const int64_t first_input_line = line / down.extent * down.input_extent;
    const int64_t start = first - line * across.extent;
    for (int64_t x = std::max<int64_t>(start, 0); x < std::min(start + count, across.extent); ++x) {
      if (!down.reads_padding(y, y + 1) && !across.reads_padding(x, x + 1)) {
        *offsets++ =
            ((first_input_line + down.source(y, 0)) * across.input_extent + across.source(x, 0)) * channels;
        continue;
      }
      std::byte* const window = scratch + copies / copies_per_slab_ * down.taps * line_bytes_ +
                                copies % copies_per_slab_ * across.taps * pixel_bytes_;
      ++copies;
      copy(input + first_input_line * line_bytes_, y, x, window);
      *offsets++ = (reinterpret_cast<intptr_t>(window) - reinterpret_cast<intptr_t>(input)) / element_bytes_;
    }
  }
}

void BorderWindows::copy(const std::byte* image, int64_t y, int64_t x, std::byte* to) const {
  const auto& [down, across, channels] = windows_;
  const int64_t left = across.source(x, 0);
  const int64_t begin = std::max<int64_t>(left, 0);
  const int64_t end = std::min(left + across.taps, across.input_extent);
  for (int64_t tap = 0; tap < down.taps; ++tap, to += line_bytes_) {
    std::memset(to, 0, across.taps * pixel_bytes_);
    if (begin >= end || !down.is_inside(down.source(y, tap))) continue;
    std::memcpy(to + (begin - left) * pixel_bytes_,
                image + down.source(y, tap) * line_bytes_ + begin * pixel_bytes_,
                (end - begin) * pixel_bytes_);
  }
}

}  // namespace graphrun::cpu
