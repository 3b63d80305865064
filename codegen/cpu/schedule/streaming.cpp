#include <algorithm>

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {
namespace {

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

}  // namespace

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
