// Kernels whose operands or results outgrow the last cache.
#include <algorithm>

#include "codegen/cpu/schedule/loops.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cpu {
namespace {

/// Columns of shorter lines are fetched ahead downwards instead, if they are this long.
constexpr int64_t kShortestPrefetchedLine = 4096;
constexpr int64_t kShortestColumnFromMemory = 32;

int64_t bytes_written(const Kernel& kernel, const Store& store) {
  int64_t bytes = size_of(kernel.buffers[store.buffer].dtype);
  for (int axis = 0; axis < kernel.rank(); ++axis)
    bytes *= (store.axes >> axis & 1) != 0 ? kernel.extents[axis] : 1;
  return bytes;
}

/// Given that its buffer starts at one.
bool fills_cache_lines(const Kernel& kernel, const LoopSchedule& schedule, const Store& store) {
  const VectorLoop& loop = schedule.vector;
  const int64_t line = kCacheLine / size_of(kernel.buffers[store.buffer].dtype);
  if (store.guard != kNoGuard) return false;
  if (schedule.interleaves_last_axis) return loop.wide_lanes >= line && kernel.extents[loop.axis] % line == 0;
  return loop.wide_lanes >= line && lane_stride(kernel, store.index, loop.axis, line) == 1 &&
         lanes_are_aligned(kernel, store.index, loop.axis, line) &&
         std::ranges::all_of(schedule.segments, [&](const Segment& each) { return each.begin % line == 0; });
}

/// The processor loses track of a load at each masked end of a line, and among many lines read in turn.
bool is_hard_to_follow(const Kernel& kernel, const LoopSchedule& schedule, const Expr& load) {
  constexpr int64_t kLongestShortLine = 512;
  constexpr int64_t kMostFollowedLines = 8;
  const VectorLoop& loop = schedule.vector;
  const int64_t line = kernel.extents[loop.axis];
  if (loop.axis < kernel.parallel_rank && (load.axes & kernel.reduced_axes()) != 0) {
    return !schedule.prefetches_columns && kernel.rank() == kernel.parallel_rank + 1 &&
           line >= kShortestPrefetchedLine && kernel.row_length() > kMostFollowedLines &&
           load.index.coefficient(kernel.rank() - 1).typical() >= line;
  }
  const auto gathers = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && !steady_stride(kernel, expr.index, loop.axis);
  };
  return !schedule.prefetches_rows &&
         ((line <= kLongestShortLine && line % loop.lanes != 0 && !loop.overlaps_at_end) ||
          std::ranges::any_of(kernel.exprs, gathers));
}

}  // namespace

LoopSchedule with_large_operands_prefetched(const Kernel& kernel, LoopSchedule schedule, int64_t step_bytes,
                                            const Machine& machine) {
  if (!is_static(kernel) || step_bytes < machine.fewest_streamed_bytes) return schedule;
  const VectorLoop& loop = schedule.vector;
  schedule.prefetches_columns |= loop.axis < kernel.parallel_rank && sweeps_of(kernel).size() > 1 &&
                                 kernel.extents[loop.axis] < kShortestPrefetchedLine &&
                                 kernel.extents.back() >= kShortestColumnFromMemory;
  for (const Expr& load : kernel.exprs) {
    if (load.kind != Expr::Kind::Load || !load.index.is_affine() || !inputs_of(load).empty() ||
        load.index.coefficient(schedule.vector.axis) != 1)
      continue;
    if (load.index.max() * size_of(load.dtype) > machine.cache_bytes &&
        is_hard_to_follow(kernel, schedule, load))
      schedule.vector.prefetched_buffers.push_back(load.buffer);
  }
  return schedule;
}

LoopSchedule with_large_results_streamed(const Kernel& kernel, LoopSchedule schedule,
                                         const Machine& machine) {
  // A typical size says nothing of whether a run's result would stay in the cache.
  if (schedule.kept_in_result || !kernel.run_time_extents.empty()) return schedule;
  int64_t bytes = 0;
  for (const Store& store : kernel.stores)
    bytes += fills_cache_lines(kernel, schedule, store) ? bytes_written(kernel, store) : 0;
  int64_t touched = 0;
  for (const Buffer& buffer : kernel.buffers) touched += buffer.size * size_of(buffer.dtype);
  if (bytes < machine.fewest_streamed_bytes || touched / 2 < machine.fewest_streamed_bytes) return schedule;
  schedule.vector.streams_results = true;
  for (Segment& segment : schedule.segments) segment.copied_load.reset();
  return schedule;
}

}  // namespace graphrun::codegen::cpu
