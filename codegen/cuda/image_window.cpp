#include "codegen/cuda/image_window.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

/// Positions then fit 32 bits, with room for a tile that overhangs.
constexpr int64_t kLongestImageSide = 1 << 26;

}  // namespace

ImageWindow::ImageWindow(const Kernel& conv)
    : down(conv.rank() == 4 ? window_axis(conv, 1) : WindowAxis()),
      across(window_axis(conv, conv.rank() - 2)) {}

bool ImageWindow::describes(const Kernel& kernel) {
  if (kernel.head->operation.primitive != ir::Primitive::Conv || (kernel.rank() != 3 && kernel.rank() != 4))
    return false;
  const auto fits = [](const WindowAxis& axis) {
    return std::max({axis.input_extent, axis.stride, axis.dilation, std::abs(axis.before),
                     axis.span(axis.extent)}) <= kLongestImageSide;
  };
  const ImageWindow window(kernel);
  return fits(window.down) && fits(window.across);
}

void ImageWindow::declare(Source& source) const {
  source.line("static constexpr int kInputHeight = {}, kHeight = {}, kAbove = {};", down.input_extent,
              down.extent, down.before);
  source.line("static constexpr int kTapsDown = {}, kStrideDown = {}, kDilationDown = {};", down.taps,
              down.stride, down.dilation);
  source.line("static constexpr int kInputWidth = {}, kWidth = {}, kLeft = {};", across.input_extent,
              across.extent, across.before);
  source.line("static constexpr int kTapsAcross = {}, kStrideAcross = {}, kDilationAcross = {};", across.taps,
              across.stride, across.dilation);
}

}  // namespace graphrun::codegen::cuda
