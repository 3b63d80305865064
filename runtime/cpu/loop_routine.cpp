#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "codegen/cpu/schedule/rewrites.h"
#include "codegen/head_rewrites.h"
#include "codegen/run_time_sizes.h"
#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"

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

class LoopRoutine : public Routine {
 public:
  LoopRoutine(const Kernel& kernel, Preparation& preparation) {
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

  void prepare(const Kernel& kernel, const LoopSchedule& cached, Preparation& preparation) {
    const LoopSchedule schedule = with_large_results_streamed(kernel, cached, preparation.machine());
    loops_ = std::make_shared<Loops>(Loops{kernel.dims(), codegen::SizeArguments(kernel).values(), schedule,
                                           cycles_per_point(kernel, schedule)});
    code_ = preparation.code({"loops", emit_loops, kernel, schedule});
    align_tables(kernel, schedule, preparation);
    resize(preparation);
  }

  void resize(Preparation& preparation) {
    Shape extents;
    for (const ir::Dim& extent : loops_->extents) extents.push_back(preparation.measure(extent));
    outer_extent_ = extents[0];
    items_ = item_count(extents, loops_->schedule);
    double cycles = loops_->cycles_per_point;
    for (const int64_t extent : extents) cycles *= static_cast<double>(extent);
    cycles_ = static_cast<int64_t>(std::min(cycles, 1e18));
    preparation.reserve_scratch(loops_->schedule.scratch_bytes());
    if (!loops_->size_arguments.empty()) preparation.pass_sizes(loops_->size_arguments);
  }

  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    auto copy = std::make_unique<LoopRoutine>(*this);
    copy->resize(preparation);
    return copy;
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(items_, cycles_, [&](int64_t begin, int64_t end, std::byte* scratch) {
      code_(LoopCall{buffers, outer_extent_, begin, end, scratch});
    });
  }

 private:
  struct Loops {
    ir::Dims extents;
    ir::Dims size_arguments;
    LoopSchedule schedule;
    double cycles_per_point;
  };

  std::shared_ptr<const Loops> loops_;
  int64_t outer_extent_ = 0;
  int64_t items_ = 0;
  int64_t cycles_ = 0;
  Code code_;
};

/// Puts the filter axis of the weights last: beforehand if they are constant, else on every run.
class DepthwiseRoutine : public Routine {
 public:
  DepthwiseRoutine(const Kernel& kernel, Preparation& preparation)
      : loops_(as_reduction(with_filters_last(kernel)), preparation),
        weights_(kernel.head->operands[1].buffer),
        buffer_count_(kernel.buffers.size() + 1),
        is_constant_(kernel.buffers[weights_].is_constant) {
    const Shape& shape = kernel.head->operands[1].shape;
    const int64_t taps = element_count(shape) / shape[0];
    source_ = {size_of(kernel.buffers[weights_].dtype), taps, shape[0], 1, taps};
    if (!is_constant_) {
      preparation.reserve_workspace(weight_bytes());
      return;
    }
    preparation.rearrange(weights_, key_of("filters last", shape), weight_bytes(),
                          [source = source_](const std::byte* from, std::byte* to) {
                            pack_panel(source, from, source.columns, to);
                          });
  }

  void run(void* const* buffers, const Workers& workers) const override {
    if (is_constant_) return loops_.run(buffers, workers);
    pack_panel(source_, static_cast<const std::byte*>(buffers[weights_]), source_.columns, workers.workspace);
    std::vector<void*> with_packed(buffers, buffers + buffer_count_);
    with_packed[weights_] = workers.workspace;
    loops_.run(with_packed.data(), workers);
  }

  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    auto copy = std::make_unique<DepthwiseRoutine>(*this);
    copy->loops_.resize(preparation);
    if (!is_constant_) preparation.reserve_workspace(weight_bytes());
    return copy;
  }

 private:
  int64_t weight_bytes() const { return source_.rows * source_.columns * source_.element_bytes; }

  LoopRoutine loops_;
  int weights_;
  size_t buffer_count_;  // with the pointer to the sizes
  bool is_constant_;
  MatrixView source_;
};

}  // namespace

std::unique_ptr<Routine> make_loop_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<LoopRoutine>(kernel, preparation);
}

std::unique_ptr<Routine> make_reduction_routine(const Kernel& kernel, Preparation& preparation) {
  if (kernel.head->operation.primitive == ir::Primitive::Conv)
    return std::make_unique<DepthwiseRoutine>(kernel, preparation);
  return make_loop_routine(as_reduction(kernel), preparation);
}

}  // namespace graphrun::cpu
