#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/cuda/resident_loop.h"
#include "runtime/cuda/launch.h"
#include "runtime/plan/plan.h"

namespace graphrun::cuda {

struct CompiledPlan;

/// The turns of a loop as one kernel, in place of the steps of its body's plan.
class LoopLaunch {
 public:
  /// Nothing if the body does not suit that.
  static std::optional<LoopLaunch> of(const Plan& body, const ir::BodySignature& signature,
                                      const codegen::cuda::Hardware& hardware);

  /// The most turns of one launch. It is 0 if the steps are faster at these sizes.
  int64_t most_turns(const Gpu& gpu, const ir::Measure& measure) const;

  /// Null in that case.
  LaunchPointer bind(const Gpu& gpu, int64_t turns, const ir::Measure& measure) const;

  /// Those of the launch, given the arguments of Stream::launch_loop().
  std::vector<CUdeviceptr> buffers(const CompiledPlan& body, std::span<void* const> arguments) const;

  const codegen::cuda::ResidentLoops& loops() const { return loops_; }

 private:
  explicit LoopLaunch(codegen::cuda::ResidentLoops loops) : loops_(std::move(loops)) {}

  const codegen::cuda::ResidentLoop* loop_for(const Gpu& gpu, const ir::Measure& measure) const;

  struct StepBuffer {
    size_t step;
    size_t buffer;
  };

  codegen::cuda::ResidentLoops loops_;
  std::vector<StepBuffer> buffers_;  // for each of the kernel's, one with the same value
};

}  // namespace graphrun::cuda
