// How a loop's rows and units are cut into tiles: see device/loop_tile.cuh.
#pragma once

#include <vector>

#include "codegen/cuda/hardware.h"
#include "codegen/loop_rows.h"

namespace graphrun::codegen::cuda {

/// Twice as many measured no faster.
inline constexpr int kLoopTileThreads = 256;

struct LoopTileSchedule {
  /// A left operand, which several products may share.
  struct Operand {
    int buffer = 0;
    int64_t row_bytes = 0;  // in the exchange
    int64_t pitch = 0;
    int64_t shared_offset = 0;
  };

  struct Product {
    size_t phase = 0;
    size_t operand = 0;
    int64_t splits = 1;
    int64_t column_tiles = 0;  // these two of a warp
    int64_t steps = 0;
    int64_t pitch = 0;  // these two of the sums
    int64_t shared_offset = 0;
  };

  int64_t rows = 0;
  int64_t units = 0;
  int64_t slices = 0;
  int64_t matrices = 0;
  int64_t polled_at_once = 0;
  std::vector<Operand> operands;
  std::vector<Product> products;
  int64_t shared_bytes = 0;

  int64_t tiles_at_once = 0;  // of rows, for each matrix
  double latency = 0;         // which later waves hide
  double fixed_cycles = 0;
  double cycles_of_eight_rows = 0;

  int64_t exchanged_row_bytes() const;

  /// Of a turn. Infinite if the blocks would have to run at once, and are too many.
  double cycles(int64_t batch) const;
};

/// For what split_into_units() gives: the best for its batch, or if that varies, for each of a few.
std::vector<LoopTileSchedule> schedule_loop_tiles(const LoopRows& units, const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
