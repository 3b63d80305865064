#include "codegen/cuda/patch_conv.h"

#include <algorithm>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/image_window.h"
#include "codegen/cuda/pipelined_schedule.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kPatchTilePixels = 256;
constexpr int64_t kRunChannels = 8;

/// With more in a group, a matrix product has work enough for what it fetches.
constexpr int64_t kMostPatchChannels = 64;
constexpr int64_t kMostChannelsByFilters = 48 * 48;

/// A thread then has at most 64 sums, since its warp takes half the pixels for many filters.
constexpr int64_t kMostPatchFilters = 64;
constexpr int64_t kMostFiltersOfTallWarps = 32;
constexpr int kPatchRegisters = 128;

/// So that one block multiplies while another waits for its patch.
constexpr int kFewestResidentPatches = 2;

/// Of the tiles' pixels, at least this part must be the image's.
constexpr double kLeastTileUse = 0.7;

/// Offsets within a patch, and tiles, are counted in 32 bits.
constexpr int64_t kMostPatchOffset = 1 << 30;

int64_t groups_of(const Kernel& conv) { return conv.head->operation.as<ir::ConvSettings>().groups; }
int64_t group_filters(const Kernel& conv) { return conv.extents.back() / groups_of(conv); }
int64_t channel_runs(const Kernel& conv) { return conv.head->operands[1].shape.back() / kRunChannels; }
int warp_pixels(const PatchSchedule& schedule) {
  return schedule.filters > kMostFiltersOfTallWarps ? 32 : 64;
}

int64_t patch_pixels(const ImageWindow& window, const PatchSchedule& tile) {
  return window.down.span(tile.tile_height) * window.across.span(tile.tile_width);
}

PatchSchedule laid_out(const Kernel& conv, const ImageWindow& window, int64_t tile_width) {
  PatchSchedule tile{.filters = round_up(group_filters(conv), kRunChannels),
                     .tile_height = std::min(kPatchTilePixels / tile_width, window.down.extent),
                     .tile_width = tile_width,
                     .pixel_pitch = channel_runs(conv) | 1,
                     .filter_pitch = round_up(window.taps() * channel_runs(conv), 2) + 1};
  tile.tiles_in_image =
      ceil_div(window.down.extent, tile.tile_height) * ceil_div(window.across.extent, tile_width);
  tile.shared_bytes =
      kVectorBytes * (tile.filters * tile.filter_pitch + patch_pixels(window, tile) * tile.pixel_pitch);
  return tile;
}

/// The tile whose pixels and patch come to the least over an image, among those that fit.
std::optional<PatchSchedule> best_tile(const Kernel& conv, const Hardware& hardware) {
  const ImageWindow window(conv);
  const auto cost = [&](const PatchSchedule& tile) {
    return tile.tiles_in_image * (2 * kPatchTilePixels + patch_pixels(window, tile));
  };
  const auto pixels = static_cast<double>(window.down.extent * window.across.extent);
  const int64_t line_elements = window.across.input_extent * conv.head->operands[0].shape.back();
  std::optional<PatchSchedule> best;
  for (int64_t width = kPatchTilePixels; width > 0; width -= 8) {
    const PatchSchedule tile = laid_out(conv, window, std::min(width, window.across.extent));
    const bool fits = tile.shared_bytes <= hardware.shared_for_each_of(kFewestResidentPatches) &&
                      window.down.span(tile.tile_height) * line_elements <= kMostPatchOffset &&
                      pixels >= kLeastTileUse * static_cast<double>(tile.tiles_in_image * kPatchTilePixels);
    if (fits && (!best || cost(tile) < cost(*best))) best = tile;
  }
  return best;
}

/// At a stride across, a patch is used too little to gain.
bool suits_patches(const Kernel& product) {
  if (!ImageWindow::describes(product, 2) || !is_half(product.head->operation.type.dtype) ||
      product.rows() == 0)
    return false;
  const int64_t channels = product.head->operands[1].shape.back();
  return ImageWindow(product).across.stride == 1 && channels > 0 && channels <= kMostPatchChannels &&
         group_filters(product) <= kMostPatchFilters &&
         channels * group_filters(product) <= kMostChannelsByFilters &&
         product.rows() / product.extents.back() <= kMostPatchOffset;
}

void declare_patch_tile(const Kernel& conv, const PatchSchedule& schedule, int threads, int lanes,
                        Source& source) {
  const ImageWindow window(conv);
  source.structure("Tile", [&] {
    source.line("typedef {} Format;", format_of(conv.head->operation.type.dtype));
    window.declare(source);
    source.line("static constexpr int kInputHeight = {}, kInputWidth = {}, kHeight = {}, kWidth = {};",
                window.down.input_extent, window.across.input_extent, window.down.extent,
                window.across.extent);
    source.line("static constexpr u32 kThreads = {}, kWarpPixels = {}, kLanes = {};", threads,
                warp_pixels(schedule), lanes);
    source.line("static constexpr u32 kGroups = {}, kChannelRuns = {}, kGroupFilters = {}, kFilters = {};",
                groups_of(conv), channel_runs(conv), group_filters(conv), schedule.filters);
    source.line(
        "static constexpr u32 kTileHeight = {}, kTileWidth = {}, kPatchHeight = {}, kPatchWidth = {};",
        schedule.tile_height, schedule.tile_width, window.down.span(schedule.tile_height),
        window.across.span(schedule.tile_width));
    source.line("static constexpr u32  kPixelPitch = {}, kFilterPitch = {};", schedule.pixel_pitch,
                schedule.filter_pitch);
  });
}

}  // namespace

std::optional<PatchSchedule> schedule_patches(const Kernel& product, const Hardware& hardware) {
  if (!suits_patches(product) || !can_pipeline(product, hardware)) return std::nullopt;
  const std::optional<PatchSchedule> tile = best_tile(product, hardware);
  return tile && product.extents[0] * tile->tiles_in_image * groups_of(product) >= hardware.multiprocessors
             ? tile
             : std::nullopt;
}

CudaKernel emit_patch_conv(const Kernel& conv, const PatchSchedule& schedule, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = conv.head->operands;
  const int threads = static_cast<int>(kPatchTilePixels) / warp_pixels(schedule) * kWarpThreads;
  const auto shared_bytes = static_cast<int>(schedule.shared_bytes);
  const int resident_blocks = hardware.resident_blocks(threads, kPatchRegisters, shared_bytes);
  const auto lanes =
      static_cast<int>(std::gcd(std::gcd(schedule.filters / 4, kRunChannels), group_filters(conv)));

  const SumOfProducts sum = as_sum_of_products(conv);
  Source source;
  ExprWriter epilogue(sum.kernel, {conv.rank() - 1, lanes}, source);
  declare_patch_tile(conv, schedule, threads, lanes, source);
  source.block(signature("patch_conv_kernel", sum.kernel, {threads, resident_blocks}, {"n"}), [&] {
    source.line("PatchConv<Tile> conv;");
    source.lambda(
        "finish", "PatchConv<Tile>::Place place, u32 filter, Vec<f32, Tile::kLanes> total, bool is_inside",
        [&] {
          source.line("const {} a0 = place.image, {}a{} = place.x, a{} = filter;", epilogue.index_type(),
                      conv.rank() == 4 ? "a1 = place.y, " : "", conv.rank() - 2, conv.rank() - 1);
          epilogue.bind(sum.sum, lanes > 1 ? "total" : "total[0]");
          for (const Store& store : sum.kernel.stores) epilogue.store(store, "is_inside");
        });
    const bool has_constant_weights = conv.buffers[operands[1].buffer].is_constant;
    if (!has_constant_weights) source.line("wait_for_previous_kernel();");
    source.line("conv.fetch_weights(b{});", operands[1].buffer);
    if (has_constant_weights) source.line("wait_for_previous_kernel();");
    source.line("conv.run(b{}, n, finish);", operands[0].buffer);
  });

  const int64_t groups = groups_of(conv);
  const int64_t tiles = conv.extents[0] * schedule.tiles_in_image;
  const int64_t room = std::max<int64_t>(int64_t{resident_blocks} * hardware.multiprocessors / groups, 1);
  return {.name = "patch_conv_kernel",
          .source = include_lines({"patch_conv.cuh"}) + source.text(),
          .blocks = groups * std::min(tiles, room),
          .threads = threads,
          .shared_bytes = shared_bytes,
          .scalars = {conv.extents[0]},
          .summary = format("patches for {} x {} pixels, by {} filters", schedule.tile_height,
                            schedule.tile_width, schedule.filters),
          .spreads = true};
}

}  // namespace graphrun::codegen::cuda
