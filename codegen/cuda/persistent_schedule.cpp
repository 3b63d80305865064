#include "codegen/cuda/persistent_schedule.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "codegen/cuda/operand_maps.h"
#include "codegen/cuda/product_loops.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kAlignmentAndBarrierBytes = kPanelAlignment + 256;
constexpr int kLongestRing = 8;

constexpr double kProductsInCycle = 2048;

// Fitted to some 400 tilings of 70 matmuls and convolutions on an H200. Narrow products wait for shared
// memory, and rows beyond the last are copied more slowly than real ones.
constexpr double kNarrowSlowdown = 1.2;
constexpr double kOverhangSlowdown = 2.3;
constexpr double kCyclesOfLeftRow = 1.67;
constexpr double kCyclesOfRightRow = 1.36;
constexpr double kCyclesOfSlab = 50;
constexpr double kCyclesOfResult = 0.18;
constexpr double kCyclesOfTile = 650;
constexpr double kCyclesOfLaunch = 2500;

int stage_bytes(const PersistentSchedule& tiles) { return (tiles.height() + tiles.width()) * kPanelRowBytes; }

}  // namespace

ProductSizes::ProductSizes(const Kernel& product)
    : rows(product.rows() / product.extents.back()), columns(product.extents.back()) {
  const Shape& right = product.head->operands[1].shape;
  if (product.head->operation.primitive == ir::Primitive::Conv) {
    channels = right.back();
    taps = element_count(right) / (columns * channels);
  } else {
    channels = right.end()[-2];
    batches = rows / product.extents.end()[-2];
    rows /= batches;
  }
}

double PersistentSchedule::estimated_cycles(const ProductSizes& sizes, const Hardware& hardware) const {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const double area = height() * width();
  const double products = real(sizes.taps * round_up(sizes.channels, 16)) * area / kProductsInCycle *
                          (half_width <= 64 ? kNarrowSlowdown : 1);
  const double overhang = real(round_up(sizes.columns, width())) / real(sizes.columns) - 1;
  const double copies = real(sizes.taps * ceil_div(sizes.channels, 64)) *
                        (kCyclesOfSlab + kCyclesOfLeftRow * height() +
                         kCyclesOfRightRow * width() * (1 + kOverhangSlowdown * overhang));
  const double multiplying = std::sqrt(std::hypot(products * products, copies * copies));
  const double finishing = kCyclesOfResult * area;
  const double rounds = real(ceil_div(sizes.tile_count(height(), width()), hardware.multiprocessors));
  return kCyclesOfLaunch + rounds * (std::max(multiplying, finishing) + kCyclesOfTile) +
         std::min(multiplying, finishing);
}

int PersistentSchedule::shared_bytes() const {
  return stages * stage_bytes(*this) + 2 * half_height * (half_width + 8) * 2 + kAlignmentAndBarrierBytes;
}

bool can_persist(const Kernel& product, const Hardware& hardware) {
  return hardware.has_warpgroups() && is_half(product.head->operation.type.dtype) && !product.prologue &&
         depth_run_bytes(product) == kVectorBytes &&
         product.rows() / product.extents.back() < INT32_MAX / 2 && operand_maps(product).has_value();
}

std::vector<PersistentSchedule> persistent_schedules(const ProductSizes& sizes, const Hardware& hardware) {
  std::multimap<double, PersistentSchedule> ranked;
  for (const bool is_side_by_side : {false, true}) {
    for (const int half_height : {64, 128}) {
      for (int half_width = is_side_by_side && half_height > 64 ? 96 : 32; half_width <= 128;
           half_width += 32) {
        PersistentSchedule tiles{half_height, half_width, is_side_by_side};
        // The copies for such flat tiles keep up only while few multiprocessors ask for them.
        if (tiles.height() == 64 && sizes.tile_count(64, tiles.width()) > hardware.multiprocessors) continue;
        tiles.stages =
            std::min(kLongestRing, (hardware.shared_per_block - tiles.shared_bytes()) / stage_bytes(tiles));
        ranked.emplace(tiles.estimated_cycles(sizes, hardware), tiles);
      }
    }
  }
  std::vector<PersistentSchedule> schedules;
  for (const auto& [cycles, tiles] : ranked) schedules.push_back(tiles);
  return schedules;
}

double persistent_efficiency(const ProductSizes& sizes, const Hardware& hardware) {
  const double products = static_cast<double>(sizes.batches * sizes.rows * sizes.columns) *
                          static_cast<double>(sizes.taps * sizes.channels);
  return products / kProductsInCycle / hardware.multiprocessors /
         persistent_schedules(sizes, hardware)[0].estimated_cycles(sizes, hardware);
}

std::vector<PersistentSchedule> persistent_schedules_for_any_rows(ProductSizes sizes,
                                                                  const Hardware& hardware) {
  constexpr int64_t kManyRows = 1 << 20;
  if (sizes.batches == 1) sizes.rows = kManyRows;
  const std::vector<PersistentSchedule> ranked = persistent_schedules(sizes, hardware);
  std::vector<PersistentSchedule> chosen;
  for (const int widest : {64, 128}) {
    const PersistentSchedule best = *std::ranges::find_if(ranked, [&](const PersistentSchedule& tiles) {
      return tiles.height() == 128 && tiles.width() <= widest;
    });
    if (chosen.empty() || chosen.back() != best) chosen.push_back(best);
  }
  return chosen;
}

}  // namespace graphrun::codegen::cuda
