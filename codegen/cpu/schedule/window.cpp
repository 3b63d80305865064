#include "codegen/cpu/schedule/window.h"

#include <algorithm>

namespace graphrun::codegen::cpu {

int64_t WindowAxis::inner_positions() const {
  const int64_t room = input_extent - source(0, taps - 1);
  const int64_t end = room <= 0 ? 0 : std::min(extent, ceil_div(room, stride));
  return std::max<int64_t>(end - ceil_div(std::max<int64_t>(before, 0), stride), 0);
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

}  // namespace graphrun::codegen::cpu
