// All the turns of a small recurrent layer in one kernel. A block, or a cluster, takes a row of the batch,
// and keeps the weights and its state on the chip.
#pragma once

#include <optional>

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"
#include "codegen/loop_rows.h"

namespace graphrun::codegen::cuda {

struct ResidentLoop {
  /// It has a buffer for each of the loop's values, but ignores those of temporaries. A state's may be that
  /// of its next value.
  CudaKernel kernel;

  /// With more rows, launching each turn's steps takes less time.
  int64_t most_blocks = 0;

  CudaKernel for_turns(int64_t turns, const ir::Measure& measure) const;
};

/// Nothing if a row is too large for that.
std::optional<ResidentLoop> emit_resident_loop(const LoopRows& rows, bool is_backward,
                                               const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
