#include "codegen/cuda/image_window.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

/// Positions then fit 32 bits, with room for a tile that overhangs.
constexpr int64_t kLongestImageSide = 1 << 26;

WindowAxis window_axis(const Kernel& conv, int axis) {
  if (axis == 0) return {};
  const auto& settings = conv.head->operation.as<ir::ConvSettings>();
  return {conv.head->operands[0].shape[axis], conv.extents[axis],
          conv.head->operands[1].shape[axis], settings.strides[axis - 1],
          settings.dilations[axis - 1],       settings.before[axis - 1]};
}

}  // namespace

ImageWindow::ImageWindow(const Kernel& conv)
    : down(window_axis(conv, conv.rank() - 3)), across(window_axis(conv, conv.rank() - 2)) {}

bool ImageWindow::describes(const Kernel& kernel) {
  if (kernel.head->operation.primitive != ir::Primitive::Conv || (kernel.rank() != 3 && kernel.rank() != 4))
    return false;
  const auto fits = [](const WindowAxis& axis) {
    return std::max({axis.input, axis.stride, axis.dilation, std::abs(axis.before),
                     axis.span(axis.extent)}) <= kLongestImageSide;
  };
  const ImageWindow window(kernel);
  return fits(window.down) && fits(window.across);
}

void ImageWindow::declare(Source& source) const {
  source.line("static constexpr int kInputHeight = {}, kHeight = {}, kAbove = {};", down.input, down.extent,
              down.before);
  source.line("static constexpr int kTapsDown = {}, kStrideDown = {}, kDilationDown = {};", down.taps,
              down.stride, down.dilation);
  source.line("static constexpr int kInputWidth = {}, kWidth = {}, kLeft = {};", across.input, across.extent,
              across.before);
  source.line("static constexpr int kTapsAcross = {}, kStrideAcross = {}, kDilationAcross = {};", across.taps,
              across.stride, across.dilation);
}

}  // namespace graphrun::codegen::cuda
