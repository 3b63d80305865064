// The code of a kernel without a head, and its items in one run.
#pragma once

#include <memory>

#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

class CompiledLoops {
 public:
  CompiledLoops(const Kernel& kernel, Preparation& preparation);

  /// For the run at hand.
  void resize(Preparation& preparation);

  /// What the code expects behind the pointer that follows its buffers.
  const ir::Dims& size_arguments() const { return loops_->size_arguments; }

  int64_t items() const { return items_; }
  int64_t cycles() const { return cycles_; }

  void run(void* const* buffers, Range items, std::byte* scratch) const {
    code_(LoopCall{buffers, outer_extent_, items.begin, items.end, scratch});
  }

 private:
  struct Loops {
    ir::Dims extents;
    ir::Dims size_arguments;
    LoopSchedule schedule;
    double cycles_per_point;
  };

  void prepare(const Kernel& kernel, const LoopSchedule& cached, Preparation& preparation);

  std::shared_ptr<const Loops> loops_;
  int64_t outer_extent_ = 0;
  int64_t items_ = 0;
  int64_t cycles_ = 0;
  Code code_;
};

}  // namespace graphrun::cpu
