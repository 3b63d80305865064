#include "codegen/cpu/schedule/direct_conv.h"

#include <numeric>

#include "codegen/cpu/schedule/rewrites.h"
#include "codegen/cpu/schedule/sharing.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// The tiles that meet padding are all written out.
constexpr int64_t kWidestPadding = 32;
constexpr int64_t kMostPaddedTiles = 2;  // at each end, where tiles are narrow

/// Fewer sums would leave the multipliers waiting.
constexpr int64_t kFewestPixels = 6;

/// Tiles of more would reach far past the end of a short line.
constexpr int64_t kPixelsOfAnyWidth = 8;

/// Up to these, a product's runs would be too short to pay for their loop.
constexpr int64_t kFewChannels = 4;
constexpr int64_t kShortRun = 16;

/// A task's sums stay in the first-level cache, beside the inputs: 8 kB, or four tiles of 16 pixels by 32
/// filters.
constexpr int64_t kBlockSums = 2048;

/// A tile of two pixels or so reads all the weights, which must then stay in the first-level cache.
constexpr int64_t kMostRereadWeights = 6144;

/// For each vector of the result.
constexpr int64_t kEpilogueCycles = 3;

constexpr double kMostColumnsOfSet = 18;

/// A sweep reads eight neighbouring cache lines of each pixel.
constexpr int64_t kFiltersPerSweep = 128;
constexpr int64_t kPixelsOfSweep = 8;

/// Half the registers hold sums, which leaves the rest to a line of weights.
int64_t most_tile_pixels(const DirectConv& conv, Isa isa) {
  return conv.has_channels_along_vectors() ? conv.lanes / conv.filters() : isa.vector_registers / 2;
}

/// A tile reads one channel of all its columns at a time. These are the most of them in one set of the
/// first-level cache: with 1,024 channels, all.
double columns_in_one_set(const DirectConv& conv) {
  constexpr int64_t kFloatsOfWay = 1024;
  const int64_t columns = (conv.tile_pixels - 1) * conv.across.stride + conv.across.taps;
  return static_cast<double>(columns * std::gcd(kFloatsOfWay, conv.channels())) / kFloatsOfWay;
}

/// Whether the pixels under a tile's windows evict each other, and what was fetched ahead for the next vector
/// of filters. Vectors of part of a line would fetch that line again, so they bear less.
bool gains_from_sweeps(const DirectConv& conv) {
  const double most_in_one_set = conv.lanes * size_of(DType::F32) < kCacheLine ? 16 : 40;
  return conv.has_groups_within_vectors() && conv.group_channels <= kFewChannels && conv.lines_read() > 1 &&
         conv.filters() % kFiltersPerSweep == 0 &&
         columns_in_one_set(conv) * static_cast<double>(conv.lines_read()) > most_in_one_set;
}

bool beats_product(const DirectConv& conv) {
  if (conv.has_groups_within_vectors() || conv.has_channels_along_vectors()) return true;
  if (conv.groups > 1 && conv.group_filters % conv.lanes != 0) return false;
  if (conv.across.stride > 1 && columns_in_one_set(conv) > kMostColumnsOfSet) return false;
  const bool shares_inputs = conv.across.taps > conv.across.stride && conv.across.extent >= kFewestPixels;
  const bool joins_taps = conv.groups == 1 && conv.across.dilation == 1;
  const int64_t run = conv.group_channels * (joins_taps ? conv.across.taps : 1);
  const bool has_short_runs = conv.group_channels <= kFewChannels && run <= kShortRun;
  return shares_inputs && (conv.group_filters <= conv.lanes || has_short_runs);
}

}  // namespace

bool DirectConv::has_channels_along_vectors() const {
  const int most_filters = filters() * depth() <= kMostRereadWeights ? lanes / 2 : lanes / 4;
  return groups == 1 && filters() <= most_filters && 2 * filters() < channels() && 2 * channels() >= lanes;
}

int64_t DirectConv::block_tiles() const {
  return even_block(tiles(), kBlockSums / (tile_pixels * filters()), 1);
}

int64_t DirectConv::cycles_per_line() const {
  if (has_channels_along_vectors())
    return across.extent * filters() * (ceil_div(depth(), lanes) / kMultiplyAddsPerCycle + kEpilogueCycles);
  return across.extent * ceil_div(filters(), lanes) * (depth() / kMultiplyAddsPerCycle + kEpilogueCycles);
}

DirectConv resized(DirectConv conv, const Kernel& kernel, bool has_any_width, const Isa& isa) {
  conv.across = window_axis(kernel, kernel.rank() - 2);
  if (kernel.rank() > 3) conv.down = window_axis(kernel, kernel.rank() - 3);
  if (kernel.rank() > 4) conv.deep = window_axis(kernel, 1);
  conv.has_any_width |= has_any_width;
  if (conv.has_any_width)
    conv.tile_pixels = std::min<int64_t>(most_tile_pixels(conv, isa), kPixelsOfAnyWidth);
  return conv;
}

std::optional<DirectConv> direct_conv_of(const Kernel& kernel, Isa isa) {
  const ir::Operation& operation = kernel.head->operation;
  const Head::Operand& weights = kernel.head->operands[1];
  const int spatial_rank = kernel.rank() - 2;
  if (operation.primitive != ir::Primitive::Conv || operation.type.dtype != DType::F32 || spatial_rank < 1 ||
      spatial_rank > 3 || !kernel.buffers[weights.buffer].is_constant || has_lone_filter(kernel)) {
    return std::nullopt;
  }
  const WindowAxis across = window_axis(kernel, spatial_rank);
  const int64_t padding = std::max(across.before, operation.as<ir::ConvSettings>().after.back());
  const bool loops_over_taps =
      across.taps > kMostTapsAcross && across.dilation == 1 && weights.shape.back() == 1;
  if (!loops_over_taps && (across.taps > kMostTapsAcross || padding > kWidestPadding)) return std::nullopt;
  DirectConv conv{.deep = spatial_rank > 2 ? window_axis(kernel, 1) : WindowAxis(),
                  .down = spatial_rank > 1 ? window_axis(kernel, spatial_rank - 1) : WindowAxis(),
                  .across = across,
                  .groups = operation.as<ir::ConvSettings>().groups,
                  .group_channels = weights.shape.back(),
                  .group_filters = weights.shape[0] / operation.as<ir::ConvSettings>().groups,
                  .lanes = isa.float_lanes()};
  conv.tile_pixels = even_block(across.extent, most_tile_pixels(conv, isa), 1);
  if (gains_from_sweeps(conv)) {
    conv.filters_per_sweep = kFiltersPerSweep;
    conv.tile_pixels = even_block(across.extent, kPixelsOfSweep, 1);
  }
  conv.has_any_width =
      loops_over_taps || (conv.has_channels_along_vectors() && padding > kMostPaddedTiles * conv.tile_pixels);
  return beats_product(conv) ? std::optional(conv) : std::nullopt;
}

std::string to_string(const DirectConv& conv) {
  const WindowAxis& across = conv.across;
  return format(
      "convolution of a line of {} to {}: {} groups of {} channels to {}, {}x{} taps, stride {}, dilation "
      "{}, {} before{}",
      across.input_extent, across.extent, conv.groups, conv.group_channels, conv.group_filters,
      conv.lines_read(), across.taps, across.stride, across.dilation, across.before,
      conv.filters_per_sweep > 0 ? ", in sweeps" : "");
}

}  // namespace graphrun::codegen::cpu
