#include "codegen/cpu/schedule/clipped_conv.h"

#include <utility>

namespace graphrun::codegen::cpu {
namespace {

/// A call of the tiles takes one tap, so that must be deep enough to repay it.
constexpr int64_t kFewestClippedChannels = 32;

/// The regions, and the lists of their taps, grow with the square of this.
constexpr int64_t kMostClippedTaps = 64;

/// Each region fetches the weights of its taps, which takes as long as using them for this many rows.
constexpr int64_t kRowsWorthOfFetchingTaps = 8;

/// A plain product may pad its whole input. For a pixel, that takes as long as a tap of this many rows by one
/// vector of filters.
constexpr double kRowsWorthOfCopyingPixel = 0.8;

/// Of the work of a plain product, which has its epilogue in registers and joins pipelines.
constexpr double kMostClippedWork = 0.8;

/// With one more axis, along which it is this stretch.
ConvRegion cut_to(ConvRegion region, const WindowAxis& window, const WindowAxis::Stretch& stretch,
                  int64_t input_stride, int64_t row_stride) {
  region.sources.shape.push_back(stretch.end - stretch.begin);
  region.sources.strides.push_back(window.stride * input_stride);
  region.rows.shape = region.sources.shape;
  region.rows.strides.push_back(row_stride);
  region.first_row += stretch.begin * row_stride;
  for (const ConvRegion::Tap& outer : std::exchange(region.taps, {})) {
    for (int64_t tap = stretch.first_tap; tap < stretch.end_tap; ++tap)
      region.taps.push_back({outer.number * window.taps + tap,
                             outer.offset + window.source(stretch.begin, tap) * input_stride});
  }
  return region;
}

}  // namespace

bool is_better_clipped(const Kernel& kernel, Isa isa) {
  const ir::Operation& operation = kernel.head->operation;
  const Head::Operand& weights = kernel.head->operands[1];
  if (operation.primitive != ir::Primitive::Conv || operation.type.dtype != DType::F32 || kernel.rank() < 3 ||
      !kernel.buffers[weights.buffer].is_constant || weights.shape.back() < kFewestClippedChannels) {
    return false;
  }
  const int64_t taps = element_count({weights.shape.begin() + 1, weights.shape.end() - 1});
  if (taps > kMostClippedTaps) return false;
  const int64_t filters = weights.shape[0] / operation.as<ir::ConvSettings>().groups;
  const int64_t tile_rows = choose_tile(DType::F32, filters, isa).rows;
  int64_t work = 0;
  for (const ConvRegion& region : conv_regions(kernel))
    work += (round_up(region.rows.size(), tile_rows) + kRowsWorthOfFetchingTaps) * std::ssize(region.taps);
  const int64_t plain_work = (kernel.rows() / weights.shape[0] + kRowsWorthOfFetchingTaps) * taps;
  const Shape& input = kernel.head->operands[0].shape;
  const int64_t copied_pixels = product_of(kernel, false).staging ? element_count(input) / input.back() : 0;
  const double copying = kRowsWorthOfCopyingPixel * static_cast<double>(copied_pixels) /
                         static_cast<double>(ceil_div(filters, isa.float_lanes()));
  return static_cast<double>(work) < kMostClippedWork * (static_cast<double>(plain_work) + copying);
}

std::vector<ConvRegion> conv_regions(const Kernel& kernel) {
  const Head::Operand& input = kernel.head->operands[0];
  const Integers input_strides = row_major_strides(input.shape);
  const Integers row_strides = row_major_strides({kernel.extents.begin(), kernel.extents.end() - 1});
  std::vector<ConvRegion> regions{{.taps = {{0, 0}},
                                   .sources = {{kernel.extents[0]}, {input_strides[0]}},
                                   .rows = {{kernel.extents[0]}, {row_strides[0]}}}};
  for (int axis = 1; axis + 1 < kernel.rank(); ++axis) {
    const WindowAxis window = window_axis(kernel, axis);
    std::vector<ConvRegion> finer;
    for (const ConvRegion& region : regions) {
      for (const WindowAxis::Stretch& stretch : window.stretches())
        finer.push_back(cut_to(region, window, stretch, input_strides[axis], row_strides[axis]));
    }
    regions = std::move(finer);
  }
  return regions;
}

}  // namespace graphrun::codegen::cpu
