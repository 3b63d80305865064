// See device/depthwise.cuh.
#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/image_window.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// A larger window has more weights to stage, and more lines that a block's threads share.
constexpr int kThreadsForSmallWindow = 128;
constexpr int kThreadsForLargeWindow = 256;
constexpr int64_t kMostTapsOfSmallWindow = 9;

/// With 7 x 7 taps, a thread's 8 pixels of 4 channels take 224 multiply-adds for each 14 loads. At a stride
/// it takes half as many, or its loads would outgrow its registers.
constexpr int64_t kMostThreadChannels = 4;
constexpr int64_t kMostThreadPixels = 8;

/// One kernel then serves images of all sizes.
constexpr int64_t kThreadPixelsOfAnyImage = 4;

/// 64 channels, a whole cache line in f16. More would leave too few pixels to repay staging their weights.
constexpr int64_t kMostChannelGroups = 16;
constexpr int64_t kMostStagedWeightBytes = 32 * 1024;

/// A run of taps across is written out, with the inputs that it spans. Taps that are far apart share none.
constexpr int64_t kMostTapsInRun = 32;
constexpr int64_t kMostDepthwiseStep = 16;
constexpr int64_t kMostDepthwiseTaps = 1024;
constexpr int64_t kMostDepthwisePixels = 1 << 26;

/// Threads take fewer pixels until each multiprocessor has this many. Those of a wide window share more.
constexpr int64_t kDepthwiseThreadsPerMultiprocessor = 384;
constexpr int64_t kWideWindowThreadsPerMultiprocessor = 192;
constexpr int64_t kFewestTapsOfWideWindow = 7;

int64_t taps_in_run(const WindowAxis& across) {
  const int64_t most =
      across.dilation > kMostDepthwiseStep ? 1 : kMostTapsInRun / (across.dilation > 1 ? 2 : 1);
  return ceil_div(across.taps, ceil_div(across.taps, most));
}

/// The depth, height and width of [n, space..., c].
ir::Dims sides_of(const ir::Dims& image) {
  constexpr size_t kRankOfVolumes = 5;
  return ir::Dims(kRankOfVolumes - image.size(), 1).followed_by(image.first(image.size() - 1).from(1));
}

/// They come from whole channels of the input, or all from one.
int64_t channels_per_thread(const Kernel& kernel, int64_t multiplier) {
  if (multiplier > kMostThreadChannels) return std::gcd(multiplier, kMostThreadChannels);
  const Head::Operand& input = kernel.head->operands[0];
  const Buffer& buffer = kernel.buffers[input.buffer];
  return multiplier * std::gcd(input.shape.back(), std::min(kMostThreadChannels / multiplier,
                                                            buffer.alignment / size_of(buffer.dtype)));
}

/// A divisor keeps all threads busy, but a small one would use little of each cache line.
int64_t groups_per_block(int64_t groups, int64_t most) {
  int64_t divisor = most;
  while (groups % divisor != 0) --divisor;
  return 2 * divisor >= std::min(most, groups) ? divisor : ceil_div(groups, ceil_div(groups, most));
}

struct Staging {
  int64_t groups;  // of channels
  int64_t lines;   // of taps, at a time
};

/// All weights at once, unless that leaves a block too little of each pixel.
Staging staging_of(const ImageWindow& window, int64_t groups, int64_t tap_bytes) {
  constexpr int64_t kFewestGroups = 4;
  constexpr int64_t kGroupsOfStagedLines = 8;
  const int64_t lines = window.taps() / window.across.taps;
  const int64_t fitting_lines = kMostStagedWeightBytes / (window.across.taps * tap_bytes);
  // One more group pads the weights.
  if (const int64_t most = fitting_lines / lines - 1; most >= std::min(kFewestGroups, groups))
    return {groups_per_block(groups, std::min(kMostChannelGroups, most)), lines};
  groups = groups_per_block(groups, std::min(kGroupsOfStagedLines, fitting_lines - 1));
  return {groups, ceil_div(lines, ceil_div(lines, fitting_lines / (groups + 1)))};
}

/// The most pixels for each thread that fill the GPU and waste at most a seventh of a line.
int64_t pixels_per_thread(const Kernel& kernel, const WindowAxis& across, int64_t lanes,
                          const Hardware& hardware) {
  const int64_t width = across.extent;
  const int64_t most = across.stride > 1 ? kMostThreadPixels / 2 : kMostThreadPixels;
  const int64_t threads = across.taps >= kFewestTapsOfWideWindow ? kWideWindowThreadsPerMultiprocessor
                                                                 : kDepthwiseThreadsPerMultiprocessor;
  const int64_t filling = kernel.rows() / lanes / (hardware.multiprocessors * threads);
  int64_t pixels = std::clamp<int64_t>(filling, 1, std::min(most, width));
  while (7 * (round_up(width, pixels) - width) > width) --pixels;
  return ceil_div(width, ceil_div(width, pixels));
}

}  // namespace

bool is_tiled_depthwise(const Kernel& planned) {
  const Kernel kernel = typical(planned);
  const Head& head = *kernel.head;
  if (!ImageWindow::describes(kernel, 3) || !is_float(head.operation.type.dtype)) return false;
  const int64_t groups = head.operation.as<ir::ConvSettings>().groups;
  const int64_t channels = kernel.extents.back();
  if (groups == 1 || groups != head.operands[0].shape.back()) return false;
  const ImageWindow window(kernel);
  return window.across.stride <= kMostDepthwiseStep &&
         window.across.taps * size_of(compute_dtype(head.operation.type.dtype)) <= kMostDepthwiseTaps * 4 &&
         channels <= std::numeric_limits<int32_t>::max() / std::max(window.taps(), kMostDepthwiseTaps) &&
         planned.extent(kernel.rank() - 1).is_static() &&
         guard_at_most(planned.dims().first(kernel.rank() - 1).count(), kMostDepthwisePixels);
}

CudaKernel emit_depthwise(const Kernel& planned, const Hardware& hardware) {
  const Kernel kernel = typical(planned);
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const DType dtype = kernel.head->operation.type.dtype;
  const ImageWindow window(kernel);
  const WindowAxis& across = window.across;
  const int64_t channels = kernel.extents.back();
  const int64_t multiplier = channels / operands[0].shape.back();
  const int64_t lanes = channels_per_thread(kernel, multiplier);
  const Staging staging = staging_of(window, channels / lanes, lanes * size_of(compute_dtype(dtype)));
  const int64_t groups = staging.groups;
  const bool stages_all = staging.lines * across.taps == window.taps();
  const int64_t strips_per_block =
      (window.taps() > kMostTapsOfSmallWindow ? kThreadsForLargeWindow : kThreadsForSmallWindow) / groups;
  const auto threads = static_cast<int>(strips_per_block * groups);
  const ir::Dims to = sides_of(planned.dims());
  const int64_t pixels = is_static(planned) ? pixels_per_thread(kernel, across, lanes, hardware)
                                            : kThreadPixelsOfAnyImage / (across.stride > 1 ? 2 : 1);

  const SumOfProducts sum = as_sum_of_products(planned);
  Source source;
  ExprWriter epilogue(sum.kernel, {kernel.rank() - 1, static_cast<int>(lanes)}, source);
  source.structure("Tile", [&] {
    source.line("typedef {} Format;", format_of(dtype));
    source.line(
        "static constexpr int kThreads = {}, kChannels = {}, kGroups = {}, kLanes = {}, kPixels = {};",
        threads, channels, groups, lanes, pixels);
    window.declare(source);
    source.line("static constexpr int kMultiplier = {}, kRunTaps = {}, kStagedLines = {};", multiplier,
                taps_in_run(across), staging.lines);
  });
  const auto spelled = [&](const ir::Dims& sides) {
    return format("{{(u32){}, (u32){}, (u32){}}}", epilogue.size(sides[0]), epilogue.size(sides[1]),
                  epilogue.size(sides[2]));
  };
  source.block("$SIGNATURE", [&] {
    const bool has_constant_weights = kernel.buffers[operands[1].buffer].is_constant;
    const char* index = epilogue.index_type();
    source.line("Depthwise<Tile> tile({}, {});", spelled(sides_of(planned.head->operands[0].dims())),
                spelled(to));
    if (!has_constant_weights) source.line("wait_for_previous_kernel();");
    source.line("tile.stage_weights(b{});", operands[1].buffer);
    if (has_constant_weights) source.line("wait_for_previous_kernel();");
    source.line("const bool is_live = tile.image < n && !tile.is_spare();");
    if (!stages_all)
      source.line("tile.convolve_in_stages(b{}, b{}, is_live);", operands[0].buffer, operands[1].buffer);
    source.line("if (!is_live) return;");
    if (stages_all) source.line("tile.convolve(b{});", operands[0].buffer);
    source.line("const {} a0 = tile.image, {}a{} = tile.channel;", index,
                kernel.rank() == 5   ? "a1 = tile.z, a2 = tile.y, "
                : kernel.rank() == 4 ? "a1 = tile.y, "
                                     : "",
                kernel.rank() - 1);
    epilogue.block("UNROLL for (u32 x = 0; x < Tile::kPixels; ++x)", [&] {
      source.line("const {} a{} = tile.first_x + x;", index, kernel.rank() - 2);
      if (to.back().content() % pixels != 0)
        source.line("if (a{} >= tile.to.width) break;", kernel.rank() - 2);
      epilogue.bind(sum.sum, lanes > 1 ? "tile.sums[x]" : "tile.sums[x][0]");
      for (const Store& store : sum.kernel.stores) epilogue.store(store, "");
    });
  });
  const ir::Dim strips = planned.extent(0) * to[0] * to[1] * divide_up(to[2], pixels);
  CudaKernel emitted = epilogue.finish("depthwise_kernel", {threads},
                                       {{channels, groups * lanes}, {strips, strips_per_block}});
  emitted.source.insert(0, include_lines({"depthwise.cuh"}));
  emitted.spreads = true;
  return emitted;
}

}  // namespace graphrun::codegen::cuda
