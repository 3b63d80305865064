#include "codegen/cpu/schedule/winograd.h"

#include <algorithm>
#include <limits>

#include <cmath>
#include <cstdlib>
#include <string_view>

#include "codegen/cpu/isa.h"

namespace graphrun::codegen::cpu {
namespace {

/// With fewer channels or filters, the transforms cost what the products save.
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kFewestChannelsOfBytes = 32;

/// The transformed weights are 4 or 16/9 times as large. With fewer tiles to use each of them, the time goes
/// into fetching them.
constexpr int64_t kFewestTiles = 25;

/// Of those that a direct convolution needs for the taps inside its input.
constexpr double kMostMultiplications = 0.85;

/// For inputs whose neighbouring pixels differ by orders of magnitude: a patch shares its rounding errors.
bool is_turned_off() {
  const char* setting = std::getenv("GRAPHRUN_CPU_WINOGRAD");
  return setting != nullptr && std::string_view(setting) == "0";
}

/// Of the product of (x - root), lowest power first, padded to `size`.
std::vector<double> coefficients_from_roots(const std::vector<double>& roots, size_t size) {
  std::vector<double> coefficients(size);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (size_t power = size; power-- > 0;)
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - root * coefficients[power];
  }
  return coefficients;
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

/// Toom-Cook: evaluate at these points and at infinity, multiply, and interpolate.
WinogradTransforms transforms_at(const std::vector<double>& points) {
  const size_t size = points.size() + 1;
  const auto tile_size = static_cast<int>(size - 2);
  WinogradTransforms transforms{.output = Matrix(tile_size, std::vector<double>(size))};
  for (size_t i = 0; i < points.size(); ++i) {
    const double point = points[i];
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    transforms.input.push_back(coefficients_from_roots(others, size));
    transforms.weights.push_back({scale, scale * point, scale * point * point});
    for (int power = 0; power < tile_size; ++power) transforms.output[power][i] = std::pow(point, power);
  }
  transforms.input.push_back(coefficients_from_roots(points, size));
  transforms.weights.push_back({0, 0, 1});
  transforms.output.back().back() = 1;
  return transforms;
}

}  // namespace

// Points near 1 in size keep the rounding errors small, and these few bits keep B and A exact.
WinogradTransforms winograd_transforms(int tile_size) {
  return tile_size == 2 ? transforms_at({0, 1, -1}) : transforms_at({0, 0.625, -0.625, 1.5, -1.5});
}

WinogradTransforms integer_winograd_transforms(int tile_size) {
  WinogradTransforms transforms =
      tile_size == 2 ? transforms_at({0, 1, -1}) : transforms_at({0, 1, -1, 2, -2});
  const int denominator = tile_size == 2 ? 2 : 24;
  for (std::vector<double>& row : transforms.weights) {
    for (double& factor : row) factor = std::round(factor * denominator);
  }
  // 24 · 24 · 128 would not fit, but 12 · 12 · 128 does.
  transforms.weights.back().back() /= 2;
  transforms.output.back().back() *= 2;
  transforms.excess = int64_t{denominator} * denominator;
  return transforms;
}

WinogradAxes::WinogradAxes(const Kernel& kernel)
    : deep(kernel.rank() > 4 ? window_axis(kernel, 1) : WindowAxis()),
      down(window_axis(kernel, kernel.rank() - 3)),
      across(window_axis(kernel, kernel.rank() - 2)) {}

std::optional<int> winograd_tile_size(const Kernel& kernel) {
  const ir::Operation& operation = kernel.head->operation;
  const bool may_round = operation.type.dtype == DType::F32 && !is_turned_off();
  if (operation.primitive != ir::Primitive::Conv || (!may_round && operation.type.dtype != DType::I32))
    return std::nullopt;
  const auto& settings = operation.as<ir::ConvSettings>();
  const Head::Operand& weights = kernel.head->operands[1];
  const bool is_volume = kernel.rank() == 5 && may_round;
  if (settings.groups != 1 || (kernel.rank() != 4 && !is_volume) ||
      !kernel.buffers[weights.buffer].is_constant)
    return std::nullopt;
  const auto [deep, down, across] = WinogradAxes(kernel);
  const int64_t channels = weights.shape.back();
  if (down.taps != 3 || across.taps != 3 || down.stride != 1 || across.stride != 1 ||
      (!may_round && channels % kAvx512.float_lanes() != 0) ||
      std::min(channels, weights.shape[0]) < (may_round ? kFewestChannels : kFewestChannelsOfBytes))
    return std::nullopt;
  std::optional<int> best;
  double fewest = kMostMultiplications * static_cast<double>(down.inner_taps() * across.inner_taps());
  for (const int size : {4, 2}) {
    const int64_t patches = PatchAxis{size, down}.count() * PatchAxis{size, across}.count();
    const auto multiplications = static_cast<double>(patches * (size + 2) * (size + 2));
    if (down.extent < size || across.extent < size || deep.extent * patches < kFewestTiles ||
        multiplications >= fewest)
      continue;
    best = size;
    fewest = multiplications;
  }
  return best;
}

WinogradSchedule schedule_winograd(const Kernel& kernel, int tile_size, const Machine& machine) {
  const auto [deep, down, across] = WinogradAxes(kernel);
  const int64_t filters = kernel.extents.back();
  const int64_t channels = deep.taps * kernel.head->operands[0].shape.back();
  const int64_t positions = int64_t{tile_size + 2} * (tile_size + 2);
  const int64_t patches = kernel.extents[0] * deep.extent * PatchAxis{tile_size, down}.count() *
                          PatchAxis{tile_size, across}.count();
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
