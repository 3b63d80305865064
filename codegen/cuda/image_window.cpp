#include "codegen/cuda/image_window.h"

#include <algorithm>

namespace graphrun::codegen::cuda {
namespace {

/// Positions then fit 32 bits, with room for a tile that overhangs.
constexpr int64_t kLongestImageSide = 1 << 26;

}  // namespace

ImageWindow::ImageWindow(const Kernel& conv)
    : deep(conv.rank() == 5 ? window_axis(conv, 1) : WindowAxis()),
      down(conv.rank() >= 4 ? window_axis(conv, conv.rank() - 3) : WindowAxis()),
      across(window_axis(conv, conv.rank() - 2)) {}

bool ImageWindow::describes(const Kernel& kernel, int most_dimensions) {
  if (kernel.head->operation.primitive != ir::Primitive::Conv || kernel.rank() > most_dimensions + 2)
    return false;
  const auto fits = [](const WindowAxis& axis) {
    return std::max({axis.input_extent, axis.stride, axis.dilation, std::abs(axis.before),
                     axis.span(axis.extent)}) <= kLongestImageSide;
  };
  const ImageWindow window(kernel);
  return fits(window.deep) && fits(window.down) && fits(window.across);
}

void ImageWindow::declare(Source& source) const {
  const auto declare_axis = [&](const WindowAxis& axis, const char* name, const char* before) {
    source.line("static constexpr int kTaps{0} = {1}, kStride{0} = {2}, kDilation{0} = {3}, k{4} = {5};",
                name, axis.taps, axis.stride, axis.dilation, before, axis.before);
  };
  declare_axis(deep, "Deep", "Ahead");
  declare_axis(down, "Down", "Above");
  declare_axis(across, "Across", "Left");
}

}  // namespace graphrun::codegen::cuda
