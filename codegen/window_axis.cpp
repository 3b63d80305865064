#include "codegen/window_axis.h"

#include <algorithm>

namespace graphrun::codegen {

int64_t WindowAxis::inner_positions() const {
  const int64_t room = input_extent - source(0, taps - 1);
  const int64_t end = room <= 0 ? 0 : std::min(extent, ceil_div(room, stride));
  return std::max<int64_t>(end - ceil_div(std::max<int64_t>(before, 0), stride), 0);
}

std::vector<WindowAxis::Stretch> WindowAxis::stretches() const {
  // How many steps take `start` to `limit` or beyond.
  const auto steps = [](int64_t start, int64_t limit, int64_t step, int64_t most) {
    return std::min(ceil_div(std::max<int64_t>(limit - start, 0), step), most);
  };
  std::vector<Stretch> all;
  for (int64_t begin = 0; begin < extent; begin = all.back().end) {
    const int64_t first_tap = steps(source(begin, 0), 0, dilation, taps);
    const int64_t end_tap = steps(source(begin, 0), input_extent, dilation, taps);
    // It ends when one more tap enters the input, or one leaves it.
    const int64_t enters = first_tap > 0 ? steps(source(0, first_tap - 1), 0, stride, extent) : extent;
    const int64_t leaves = end_tap > 0 ? steps(source(0, end_tap - 1), input_extent, stride, extent) : extent;
    all.push_back({begin, std::min(enters, leaves), first_tap, end_tap});
  }
  return all;
}

int64_t WindowAxis::inner_taps() const {
  int64_t count = 0;
  for (const auto& [begin, end, first_tap, end_tap] : stretches())
    count += (end - begin) * (end_tap - first_tap);
  return count;
}

WindowAxis window_axis(const Kernel& kernel, size_t axis) {
  const auto& settings = kernel.head->operation.as<ir::ConvSettings>();
  return {.input_extent = kernel.head->operands[0].shape[axis],
          .extent = kernel.extents[axis],
          .taps = kernel.head->operands[1].shape[axis],
          .stride = settings.strides[axis - 1],
          .dilation = settings.dilations[axis - 1],
          .before = settings.before[axis - 1]};
}

}  // namespace graphrun::codegen
