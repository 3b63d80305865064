#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/cpu/llvm/loader.h"
#include "runtime/cpu/pipeline.h"
#include "runtime/cpu/routine.h"
#include "runtime/plan/plan.h"
#include "runtime/shared_cache.h"

namespace graphrun::cpu {

/// What a device lends to the plans that it compiles.
struct Resources {
  Device& device;
  Machine machine;
  ThreadPool& pool;
  SharedCache<const std::byte>& constants;
};

/// A plan with a routine for each step. If its sizes vary, these are for one run's.
class CpuExecutable : public Executable {
 public:
  CpuExecutable(Plan plan, const Resources& resources);

  /// Shares the first one's plan, its constants, and the routines of its static steps.
  CpuExecutable(std::shared_ptr<const CpuExecutable> first, ir::Sizes sizes);

  const Plan* plan() const override { return plan_.get(); }
  std::string source() const override;
  std::shared_ptr<const Executable> bind(ir::Sizes sizes) const override;

  /// The temporary memory that run() needs.
  int64_t memory_bytes() const { return scratch_start_ + scratch_stride_ * resources_.machine.threads; }

  /// An observer sees each step run on its own, so that all its buffers exist.
  void run(std::span<void* const> arguments, std::byte* memory, ThreadPool& pool,
           StepObserver* observer) const;

 private:
  class Preparer;

  struct Function {
    std::optional<Recipe> recipe;  // a binding drops it, since it holds whole kernels
    std::shared_ptr<const LoadedCode> code;
    EntryPoint entry = nullptr;
  };

  /// What all bindings know of a step.
  struct PlannedStep {
    std::vector<std::shared_ptr<const std::byte>> constants;  // for each buffer; null if it is no constant
    std::vector<std::optional<Hash>> layouts;                 // of those that are rearranged
    std::vector<bool> skips_transpose;
    std::optional<Kernel> typical;  // of a head whose sizes vary, as is the epilogue
    std::optional<Epilogue> epilogue;
    ir::Dims size_arguments;
  };

  struct PreparedStep {
    std::unique_ptr<Routine> routine;
    Integers size_arguments;
    int64_t workspace_bytes = 0;
    int64_t scratch_bytes = 0;
  };

  /// Writes the addresses of a step's buffers and of its sizes, and returns the end of them.
  void** locate_buffers(size_t step, std::span<void* const> arguments, std::byte* memory,
                        void** buffers) const;

  const std::shared_ptr<const CpuExecutable> first_;
  const std::shared_ptr<const Plan> plan_;
  const std::vector<bool> links_;  // see Pipeline
  const std::shared_ptr<std::vector<PlannedStep>> planned_steps_;
  const Resources resources_;
  Integers sizes_;
  ArenaPlaces arena_;
  Integers workspace_starts_;  // in the arena, for each step
  std::vector<std::shared_ptr<const PreparedStep>> steps_;
  std::vector<Pipeline> pipelines_;
  std::deque<Function> functions_;  // routines point to their entries

  // The memory of a run holds the plan's arena, and then these.
  int64_t checks_start_ = 0;
  int64_t pointers_start_ = 0;
  int64_t scratch_start_ = 0;
  int64_t scratch_stride_ = 0;
};

}  // namespace graphrun::cpu
