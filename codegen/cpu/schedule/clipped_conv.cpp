#include "codegen/cpu/schedule/clipped_conv.h"

namespace graphrun::codegen::cpu {
namespace {

/// A call of the tiles takes one tap, so that must be deep enough to repay it.
constexpr int64_t kFewestClippedChannels = 32;

/// The regions, and the lists of their taps, grow with the square of this.
constexpr int64_t kMostClippedTaps = 49;

/// Each region fetches the weights of its taps, which takes as long as using them for this many rows.
constexpr int64_t kRowsWorthOfFetchingTaps = 8;

/// Of the work of a plain product, which has its epilogue in registers and joins pipelines.
constexpr double kMostClippedWork = 0.8;

}  // namespace

bool is_better_clipped(const Kernel& kernel, Isa isa) {
  const ir::Operation& operation = kernel.head->operation;
  const Head::Operand& weights = kernel.head->operands[1];
  if (operation.primitive != ir::Primitive::Conv || operation.type.dtype != DType::F32 ||
      (kernel.rank() != 3 && kernel.rank() != 4) || operation.as<ir::ConvSettings>().groups != 1 ||
      !kernel.buffers[weights.buffer].is_constant || weights.shape.back() < kFewestClippedChannels) {
    return false;
  }
  const int64_t taps = element_count({weights.shape.begin() + 1, weights.shape.end() - 1});
  if (taps > kMostClippedTaps) return false;
  const int64_t tile_rows = choose_tile(DType::F32, weights.shape[0], isa).rows;
  int64_t work = 0;
  for (const ConvRegion& region : conv_regions(kernel))
    work += (round_up(region.rows.size(), tile_rows) + kRowsWorthOfFetchingTaps) * std::ssize(region.taps);
  const int64_t plain_work = (kernel.rows() / weights.shape[0] + kRowsWorthOfFetchingTaps) * taps;
  return static_cast<double>(work) < kMostClippedWork * static_cast<double>(plain_work);
}

std::vector<ConvRegion> conv_regions(const Kernel& kernel) {
  const WindowAxis down = kernel.rank() == 4 ? window_axis(kernel, 1) : WindowAxis();
  const WindowAxis across = window_axis(kernel, kernel.rank() - 2);
  const int64_t pixel = kernel.head->operands[0].shape.back();
  const int64_t line = across.input_extent * pixel;
  std::vector<ConvRegion> regions;
  for (const WindowAxis::Stretch& y : down.stretches()) {
    for (const WindowAxis::Stretch& x : across.stretches()) {
      const Shape shape{kernel.extents[0], y.end - y.begin, x.end - x.begin};
      ConvRegion& region = regions.emplace_back(ConvRegion{
          .sources = {shape, {down.input_extent * line, down.stride * line, across.stride * pixel}},
          .rows = {shape, {down.extent * across.extent, across.extent, 1}},
          .first_row = y.begin * across.extent + x.begin});
      for (int64_t i = y.first_tap; i < y.end_tap; ++i) {
        for (int64_t j = x.first_tap; j < x.end_tap; ++j)
          region.taps.push_back(
              {i * across.taps + j, down.source(y.begin, i) * line + across.source(x.begin, j) * pixel});
      }
    }
  }
  return regions;
}

}  // namespace graphrun::codegen::cpu
