#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "codegen/cuda/any_size.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/loop_launch.h"
#include "runtime/plan/branches.h"
#include "runtime/shared_cache.h"

namespace graphrun::cuda {

/// The launch of a static kernel.
using LaunchFinder = std::function<LaunchPointer(const codegen::Kernel& kernel, int64_t library_row_unit)>;

/// What all runs of a plan share, whatever their sizes.
struct CompiledPlan {
  struct CompiledStep {
    LaunchPointer launch;  // if its sizes vary, for the run that asked for the plan
    std::optional<codegen::cuda::AnySizeStep> any_size;
    std::vector<std::shared_ptr<std::byte>>
        constants;  // for each of the kernel's buffers; null unless constant
  };

  const Gpu& gpu;
  LaunchFinder find_launch;
  Plan plan;
  BranchLives lives;
  std::vector<CompiledStep> steps;
  std::optional<LoopLaunch> loop;
  mutable std::atomic<int64_t> bindings = 0;
  mutable SharedCache<const ArenaPlaces> arenas{1};  // a decoder's changes only now and then

  LaunchPointer bind_step(size_t step, const ir::Measure& measure) const;

  /// All at once, where a run that first needs them would compile or load one after another.
  void prepare_products() const;
};

/// A plan with a launch for each step. If its sizes vary, these are for one run's.
struct CudaExecutable : Executable {
  explicit CudaExecutable(std::shared_ptr<const CompiledPlan> compiled);
  CudaExecutable(std::shared_ptr<const CompiledPlan> compiled, ir::Sizes sizes);

  const Plan* plan() const override { return &compiled->plan; }
  std::shared_ptr<const Executable> bind(ir::Sizes sizes) const override;
  std::string source() const override;

  ir::Measure measure() const {
    return [this](const ir::Dim& dim) { return dim.evaluate(sizes); };
  }

  /// Of a parameter, or of a result after those.
  int64_t argument_bytes(size_t index) const;

  int64_t value_bytes(ir::Id value) const;

  const std::shared_ptr<const CompiledPlan> compiled;
  Integers sizes;
  std::vector<LaunchPointer> launches;
  ArenaPlaces arena;
  Integers workspace_starts;  // of each step, in the arena

 private:
  void bind_steps();
  void lay_out_arena();
};

}  // namespace graphrun::cuda
