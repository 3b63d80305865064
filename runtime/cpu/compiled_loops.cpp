#include "runtime/cpu/compiled_loops.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "codegen/run_time_sizes.h"

namespace graphrun::cpu {
namespace {

/// Of a larger one, most rows may never be read.
constexpr int64_t kMostCopiedTableBytes = 256 << 20;

/// Where they lie in the model's file, their rows would straddle cache lines, and most would miss the TLB.
void align_tables(const Kernel& kernel, const LoopSchedule& schedule, Preparation& preparation) {
  if (preparation.has_memory_limit()) return;  // which counts a copy, but not the file
  std::set<int> tables;
  for (const int id : schedule.gathered_rows) tables.insert(kernel.exprs[id].buffer);
  for (const int table : tables) {
    const codegen::Buffer& buffer = kernel.buffers[table];
    const int64_t bytes = buffer.size * size_of(buffer.dtype);
    if (!buffer.is_constant || bytes > kMostCopiedTableBytes) continue;
    preparation.rearrange(table, key_of("aligned"), bytes,
                          [bytes](const std::byte* from, std::byte* to) { std::memcpy(to, from, bytes); });
  }
}

}  // namespace

CompiledLoops::CompiledLoops(const Kernel& kernel, Preparation& preparation) {
  if (const auto interleaved = with_rows_interleaved(kernel, preparation.machine().isa)) {
    prepare(interleaved->first, interleaved->second, preparation);
  } else if (const auto side_by_side = with_rows_side_by_side(kernel, preparation.machine())) {
    prepare(side_by_side->first, side_by_side->second, preparation);
  } else {
    const Isa isa = preparation.machine().isa;
    const Kernel merged = with_sums_jammed(with_longer_lines(kernel, isa), isa);
    prepare(merged, schedule_loops(merged, preparation.machine()), preparation);
  }
}

void CompiledLoops::prepare(const Kernel& kernel, const LoopSchedule& cached, Preparation& preparation) {
  const Machine& machine = preparation.machine();
  const LoopSchedule schedule =
      with_large_operands_prefetched(kernel, with_large_results_streamed(kernel, cached, machine),
                                     bytes_moved(preparation.planned()), machine);
  loops_ = std::make_shared<Loops>(Loops{kernel.dims(), codegen::SizeArguments(kernel).values(), schedule,
                                         cycles_per_point(kernel, schedule)});
  code_ = preparation.code({"loops", emit_loops, kernel, schedule});
  align_tables(kernel, schedule, preparation);
  resize(preparation);
}

void CompiledLoops::resize(Preparation& preparation) {
  Shape extents;
  for (const ir::Dim& extent : loops_->extents) extents.push_back(preparation.measure(extent));
  outer_extent_ = extents[0];
  items_ = item_count(extents, loops_->schedule);
  double cycles = loops_->cycles_per_point;
  for (const int64_t extent : extents) cycles *= static_cast<double>(extent);
  cycles_ = static_cast<int64_t>(std::min(cycles, 1e18));
  preparation.reserve_scratch(loops_->schedule.scratch_bytes());
}

}  // namespace graphrun::cpu
