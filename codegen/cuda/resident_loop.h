// All the turns of a recurrent layer in one kernel, which keeps the weights and the state on the chip.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"
#include "codegen/loop_rows.h"

namespace graphrun::codegen::cuda {

struct ResidentLoop {
  /// Each byte of the exchange must be this when the kernel starts: see device/loop_tile.cuh.
  static constexpr uint8_t kBlankExchange = 0xff;

  /// It has a buffer for each of the loop's values, but ignores those of temporaries. A state's may be that
  /// of its next value.
  CudaKernel kernel;

  /// Rough cycles of a turn. Infinite where it cannot take so many rows.
  std::function<double(int64_t rows)> cycles;

  /// For each turn. Unless it is 0, the kernel has one more buffer, the exchange, and its blocks must all run
  /// at once.
  ir::Dim exchange_bytes = 0;

  CudaKernel for_turns(int64_t turns, const ir::Measure& measure) const;
};

/// The kernels that are best for some batch that the loop may have.
class ResidentLoops {
 public:
  ResidentLoops(const LoopRows& rows, bool is_backward, const Hardware& hardware);

  const std::vector<ResidentLoop>& all() const { return loops_; }

  /// Null if launching each turn's steps takes less time.
  const ResidentLoop* best_for(const ir::Measure& measure) const;

 private:
  std::vector<ResidentLoop> loops_;
  ir::Dim rows_;
  double launch_cycles_ = 0;
  double launched_cycles_of_row_ = 0;
};

/// A block, or a cluster, takes a row of the batch. Nothing if a row is too large for that.
std::optional<ResidentLoop> emit_loop_by_rows(const LoopRows& rows, bool is_backward,
                                              const Hardware& hardware);

/// A block takes some rows by some units, on tensor cores.
std::vector<ResidentLoop> emit_loops_by_tiles(const LoopRows& rows, bool is_backward,
                                              const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
