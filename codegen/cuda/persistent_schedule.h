// Tile shapes for the persistent product, ranked by a model of its time. See device/product_persistent.cuh.
#pragma once

#include <vector>

#include "codegen/cuda/hardware.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// All that a product's time depends on.
struct ProductSizes {
  explicit ProductSizes(const Kernel& product);

  int64_t tile_count(int height, int width) const {
    return batches * ceil_div(rows, height) * ceil_div(columns, width);
  }

  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t taps = 1;
  int64_t channels = 0;  // the depth of each tap
};

struct PersistentSchedule {
  static constexpr int kThreads = 640;

  // Of each half of a tile.
  int half_height = 64;
  int half_width = 128;
  bool is_side_by_side = false;
  int stages = 0;

  int height() const { return is_side_by_side ? half_height : 2 * half_height; }
  int width() const { return is_side_by_side ? 2 * half_width : half_width; }
  int shared_bytes() const;

  /// Those that a thread of the epilogue has.
  int finishing_registers() const { return half_height * half_width > 64 * 192 ? 64 : 96; }

  double estimated_cycles(const ProductSizes& sizes, const Hardware& hardware) const;

  bool operator==(const PersistentSchedule&) const = default;
};

/// Whether it is of halves, on Hopper, and the copy engine can address both operands.
bool can_persist(const Kernel& product, const Hardware& hardware);

/// The likely fastest first. All give the same bits.
std::vector<PersistentSchedule> persistent_schedules(const ProductSizes& sizes, const Hardware& hardware);

/// The share of the tensor cores' peak that the first of them is likely to reach.
double persistent_efficiency(const ProductSizes& sizes, const Hardware& hardware);

/// The one or two that come near the best for any number of rows.
std::vector<PersistentSchedule> persistent_schedules_for_any_rows(ProductSizes sizes,
                                                                  const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
