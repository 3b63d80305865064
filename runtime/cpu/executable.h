#pragma once

#include <deque>
#include <memory>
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

/// A plan with a routine for each step.
class CpuExecutable : public Executable {
 public:
  CpuExecutable(Plan plan, const Resources& resources);

  const Plan* plan() const override { return &plan_; }
  std::string source() const override;

  /// The temporary memory that run() needs.
  int64_t memory_bytes() const { return scratch_start_ + scratch_stride_ * machine_.threads; }

  /// An observer sees each step run on its own, so that all its buffers exist.
  void run(std::span<void* const> arguments, std::byte* memory, ThreadPool& pool,
           StepObserver* observer) const;

 private:
  class Preparer;

  struct Function {
    Recipe recipe;
    std::shared_ptr<const LoadedCode> code;
    EntryPoint entry = nullptr;
  };

  struct PreparedStep {
    std::unique_ptr<Routine> routine;
    std::vector<std::shared_ptr<const std::byte>> constants;  // for each buffer; null if it is no constant
  };

  /// Writes the addresses of a step's buffers, and returns the end of them.
  void** locate_buffers(size_t step, std::span<void* const> arguments, std::byte* memory,
                        void** buffers) const;

  Plan plan_;
  Machine machine_;
  std::vector<PreparedStep> steps_;
  std::vector<Pipeline> pipelines_;
  std::deque<Function> functions_;  // routines point to their entries

  // The memory of a run holds the plan's arena, and then these.
  int64_t checks_start_ = 0;
  int64_t pointers_start_ = 0;
  int64_t workspace_start_ = 0;
  int64_t scratch_start_ = 0;
  int64_t scratch_stride_ = 0;
};

}  // namespace graphrun::cpu
