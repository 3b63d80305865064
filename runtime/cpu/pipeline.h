// Runs neighbouring steps together, a band of rows at a time, so that what one hands to the next never leaves
// the core's own cache. In a MobileNet block:
//
//   expand ──► window of 8 lines ──► depthwise ──► window of 6 lines ──► project ──► the block's result
//
// A window slides down its value: the slices that the next band also reads are kept, and only the rest are
// computed. Each element comes from the same code as when the steps run apart, so the bits are the same.
#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/routine.h"
#include "runtime/plan/plan.h"

namespace graphrun::cpu {

class Pipeline {
 public:
  /// A step, as a part of a pipeline.
  struct Stage {
    const SlicedRoutine* routine;
    int64_t buffer_count;  // with the pointer to its sizes
    int input;             // the buffer of its first operand
    int output;
  };

  /// For each step, whether its result is read by the head of the next alone, whatever the sizes.
  static std::vector<bool> find_links(const Plan& plan);

  /// The pipelines that are worth having among a plan's steps, whose routines must outlive them. They use a
  /// worker's scratch memory from `scratch_start` on.
  static std::vector<Pipeline> find(const Plan& plan, const std::vector<bool>& links,
                                    std::span<const Routine* const> routines, const Machine& machine,
                                    int64_t scratch_start);

  StepRange steps() const { return {first_step_, first_step_ + stages_.size()}; }
  int64_t bands() const { return schedule_.bands; }
  int64_t buffer_count() const { return first_buffers_.back(); }
  int64_t scratch_end() const { return scratch_end_; }

  /// `buffers` are those of all its steps, one after another.
  void run(void** buffers, const Workers& workers) const;

 private:
  Pipeline(size_t first_step, std::vector<Stage> stages, BandSchedule schedule, int64_t scratch_start);

  void compute(size_t stage, Range slices, std::byte* scratch) const;
  void slide_window(size_t stage, Range wanted, std::byte* scratch) const;

  size_t first_step_;
  std::vector<Stage> stages_;
  BandSchedule schedule_;
  Integers first_buffers_;  // of each stage, and then their total

  // Offsets in a worker's scratch memory: the slices that each window holds, the buffers, and the windows.
  int64_t held_;
  int64_t buffers_;
  Integers windows_;
  int64_t scratch_end_ = 0;
};

}  // namespace graphrun::cpu
