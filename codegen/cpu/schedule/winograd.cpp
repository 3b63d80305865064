#include "codegen/cpu/schedule/winograd.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "codegen/cpu/isa.h"

namespace graphrun::codegen::cpu {
namespace {

/// With fewer channels or filters, the transforms cost what the products save.
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kFewestChannelsOfBytes = 32;

/// The transformed weights are up to this many times as large. With fewer patches to use each of them, the
/// time goes into fetching them.
constexpr int64_t kMostGrowthOfWeights = 4;
constexpr int64_t kFewestPatches = 25;

/// Up to so many transformed weights come from a cache, and need fewer.
constexpr int64_t kMostSmallWeights = 160 << 10;
constexpr int64_t kFewestPatchesOfSmallWeights = 4;

/// Other windows gain less than one of 3 by 3, and only over so many pixels.
constexpr int64_t kFewestPixelsOfOtherWindows = 256;

/// Of the time that a direct convolution takes for the taps inside its input.
constexpr double kMostWork = 0.75;

constexpr MinimalFilter kMinimalFilters[] = {{1, 1}, {3, 2}, {2, 3}, {5, 2}, {4, 3}, {3, 4},
                                             {2, 5}, {7, 2}, {6, 3}, {5, 4}, {4, 5}};

/// For inputs whose neighbouring pixels differ by orders of magnitude: a patch shares its rounding errors.
bool is_turned_off() {
  const char* setting = std::getenv("GRAPHRUN_CPU_WINOGRAD");
  return setting != nullptr && std::string_view(setting) == "0";
}

/// For one vector of one position.
constexpr int64_t kTransformCycles = 5;

/// A block of patches is two to four tiles high beside weights that stay cached, and at least four otherwise.
constexpr int64_t kFewestBlockTiles = 2;
constexpr int64_t kUsualBlockTiles = 4;

/// Prefetching hides half the time that weights take to come.
constexpr double kPrefetchedBytesPerCycle = 2 * kFarBytesPerCycle;

/// Weights that fit stay in the cache beside a small block. Others stream past as large a block as it holds.
/// With 1 MB, 64 channels and filters, and m = 4, the weights take 576 kB of 819, which leaves 13 patches.
int64_t most_block_patches(int64_t weight_bytes, int64_t patch_bytes, const TileShape& tile,
                           const Machine& machine) {
  const int64_t room = machine.cache_bytes * 4 / 5;
  const int64_t beside_weights = (room - weight_bytes) / patch_bytes;
  return beside_weights >= kFewestBlockTiles * tile.rows
             ? std::min(beside_weights, kUsualBlockTiles * tile.rows)
             : std::max(room / patch_bytes, kUsualBlockTiles * tile.rows);
}

bool has_three_by_three(const Patches& patches) {
  const auto is_plain = [](const WindowAxis& window) { return window.taps == 3 && window.stride == 1; };
  return is_plain(patches.down.window) && is_plain(patches.across.window);
}

/// Windows of other shapes are rare.
bool has_square_or_line(const Patches& patches) {
  const auto [fewer, more] = std::minmax(patches.down.window.taps, patches.across.window.taps);
  return fewer == more || fewer == 1;
}

bool is_feasible(const Patches& patches, int64_t channels, int64_t filters) {
  const auto& [deep, down, across] = patches;
  const bool are_weights_small = patches.positions() * deep.taps * channels * filters <= kMostSmallWeights;
  if (patches.per_example() < (are_weights_small ? kFewestPatchesOfSmallWeights : kFewestPatches) ||
      down.window.extent < down.filter.size || across.window.extent < across.filter.size)
    return false;
  if (has_three_by_three(patches)) {
    return down.filter.taps == 3 && across.filter.taps == 3 && down.filter.size == across.filter.size &&
           patches.positions() <= kMostPatchPositions;
  }
  return deep.extent * down.window.extent * across.window.extent >= kFewestPixelsOfOtherWindows &&
         patches.positions() <= kMostPatchPositions && patches.positions() > 1 &&
         patches.positions() * std::ssize(patches.pieces()) <= kMostGrowthOfWeights * patches.window_taps();
}

/// In multiplications for each channel and filter of one slice.
double work_of(const Patches& patches, int64_t channels, int64_t filters) {
  const auto pieces =
      static_cast<double>(patches.down.first_taps().size() * patches.across.first_taps().size());
  const double transform = kTransformCycles * kMultiplyAddsPerCycle;
  const double transforms = transform * (pieces / static_cast<double>(filters) +
                                         1 / static_cast<double>(channels * patches.deep.taps));
  return static_cast<double>(patches.down.count() * patches.across.count() * patches.positions()) *
         (pieces + transforms);
}

}  // namespace

Integers PatchAxis::first_taps() const {
  Integers taps;
  for (int64_t phase = 0; phase < std::min(window.stride, window.taps); ++phase) {
    for (int64_t tap = phase; tap < window.taps; tap += window.stride * filter.taps) taps.push_back(tap);
  }
  return taps;
}

Patches::Patches(const Kernel& kernel, WinogradMethod method)
    : deep(kernel.rank() > 4 ? window_axis(kernel, 1) : WindowAxis()),
      down{method.down, kernel.rank() > 3 ? window_axis(kernel, kernel.rank() - 3) : WindowAxis()},
      across{method.across, window_axis(kernel, kernel.rank() - 2)} {}

std::vector<Patches::Piece> Patches::pieces() const {
  std::vector<Piece> all;
  const Integers lefts = across.first_taps();
  for (int64_t slice = 0; slice < deep.taps; ++slice) {
    for (const int64_t top : down.first_taps()) {
      for (const int64_t left : lefts) all.push_back({slice, top, left});
    }
  }
  return all;
}

std::optional<WinogradMethod> choose_winograd_method(const Kernel& kernel) {
  const ir::Operation& operation = kernel.head->operation;
  const bool may_round = operation.type.dtype == DType::F32 && !is_turned_off();
  if (operation.primitive != ir::Primitive::Conv || (!may_round && operation.type.dtype != DType::I32))
    return std::nullopt;
  const Head::Operand& weights = kernel.head->operands[1];
  const int64_t channels = weights.shape.back();
  const int64_t filters = weights.shape[0];
  if (operation.as<ir::ConvSettings>().groups != 1 || kernel.rank() < 3 || kernel.rank() > 5 ||
      !kernel.buffers[weights.buffer].is_constant || std::min(channels, filters) < kFewestChannels)
    return std::nullopt;
  const Patches direct(kernel, {});
  if (!has_square_or_line(direct)) return std::nullopt;
  if (!may_round &&
      (kernel.rank() != 4 || !has_three_by_three(direct) || channels % kAvx512.float_lanes() != 0 ||
       std::min(channels, filters) < kFewestChannelsOfBytes))
    return std::nullopt;
  std::optional<WinogradMethod> best;
  double least =
      kMostWork * static_cast<double>(direct.down.window.inner_taps() * direct.across.window.inner_taps());
  Patches patches = direct;
  for (const MinimalFilter down : kMinimalFilters) {
    for (const MinimalFilter across : kMinimalFilters) {
      patches.down.filter = down;
      patches.across.filter = across;
      if (!is_feasible(patches, channels, filters)) continue;
      const double work = work_of(patches, channels, filters);
      if (work >= least) continue;
      best = {down, across};
      least = work;
    }
  }
  return best;
}

WinogradSchedule schedule_winograd(const Kernel& kernel, const Patches& layout, const Machine& machine) {
  const int64_t filters = kernel.extents.back();
  const int64_t channels = std::ssize(layout.pieces()) * kernel.head->operands[0].shape.back();
  const int64_t positions = layout.positions();
  const int64_t patches = kernel.extents[0] * layout.per_example();
  const TileShape tile = choose_tile(DType::F32, filters, machine.isa);
  WinogradSchedule schedule{
      .tile = tile, .patches = patches, .cycles = patches * positions * channels * filters / tile.lanes};

  const int64_t element_bytes =
      size_of(is_float(kernel.head->operation.type.dtype) ? DType::F32 : DType::I16);
  const int64_t line_bytes = channels * element_bytes;
  const int64_t most_patches =
      most_block_patches(positions * line_bytes * filters,
                         positions * (line_bytes + tile.width() * size_of(DType::F32)), tile, machine);
  const Integers heights =
      finer_blocks(patches, even_block(patches, most_patches, tile.rows), tile.rows, machine.threads);
  const Integers widths =
      finer_blocks(filters, round_up(filters, tile.width()), tile.width(), machine.threads);

  // Tasks that split the filters repeat the transform of their patches, and those that split the patches
  // repeat the fetching of their weights.
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t height : heights) {
    for (const int64_t width : widths) {
      const int64_t tasks = ceil_div(patches, height) * ceil_div(filters, width);
      const int64_t arithmetic = height * (kTransformCycles + width / kMultiplyAddsPerCycle);
      const double task = static_cast<double>(positions * channels) *
                          (static_cast<double>(arithmetic) / tile.lanes +
                           static_cast<double>(width * element_bytes) / kPrefetchedBytesPerCycle);
      const double cycles = cycles_to_finish(task * static_cast<double>(tasks), tasks, task, machine.threads);
      if (cycles >= least) continue;
      least = cycles;
      schedule.block_patches = height;
      schedule.block_filters = width;
    }
  }
  return schedule;
}

}  // namespace graphrun::codegen::cpu
