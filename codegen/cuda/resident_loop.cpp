#include "codegen/cuda/resident_loop.h"

namespace graphrun::codegen::cuda {
namespace {

/// Rough figures of an H200.
constexpr double kCyclesOfLaunchedStep = 2000;
constexpr double kLaunchedHalvesPerCycle = 600;  // the terms that a multiprocessor adds
constexpr double kLaunchedFloatsPerCycle = 60;
constexpr double kLaunchedPointsPerCycle = 0.7;

}  // namespace

CudaKernel ResidentLoop::for_turns(int64_t turns, const ir::Measure& measure) const {
  CudaKernel sized = bound(kernel, measure);
  sized.scalars[0] = turns;
  return sized;
}

ResidentLoops::ResidentLoops(const LoopRows& rows, bool is_backward, const Hardware& hardware)
    : loops_(emit_loops_by_tiles(rows, is_backward, hardware)), rows_(rows.row_count()) {
  if (auto by_rows = emit_loop_by_rows(rows, is_backward, hardware)) loops_.push_back(std::move(*by_rows));
  for (const LoopRows::Phase& phase : rows.phases) {
    double cycles_of_point = 1 / kLaunchedPointsPerCycle;
    if (const std::optional<LoopRows::Product>& product = phase.product) {
      const bool has_halves = is_half(rows.kernel.buffers[product->weights].dtype);
      cycles_of_point += static_cast<double>(product->depth) /
                         (has_halves ? kLaunchedHalvesPerCycle : kLaunchedFloatsPerCycle);
    }
    launch_cycles_ += kCyclesOfLaunchedStep;
    launched_cycles_of_row_ += cycles_of_point * static_cast<double>(phase.points) / hardware.multiprocessors;
  }
}

const ResidentLoop* ResidentLoops::best_for(const ir::Measure& measure) const {
  const int64_t rows = measure(rows_);
  const ResidentLoop* best = nullptr;
  double least = launch_cycles_ + launched_cycles_of_row_ * static_cast<double>(rows);
  for (const ResidentLoop& loop : loops_) {
    const double cycles = loop.cycles(rows);
    if (cycles >= least) continue;
    best = &loop;
    least = cycles;
  }
  return best;
}

}  // namespace graphrun::codegen::cuda
