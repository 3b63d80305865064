#include "runtime/cuda/loop_launch.h"

#include <algorithm>
#include <map>

#include "runtime/cuda/cuda_executable.h"

namespace graphrun::cuda {
namespace {

using codegen::LoopValue;
using codegen::cuda::ResidentLoop;
using Role = LoopValue::Role;

/// A longer launch could not be cancelled, and might trip a desktop card's watchdog.
constexpr int64_t kMostTurns = 16384;

/// The exchange takes this part of the second-level cache.
constexpr int64_t kCachePerExchange = 3;

/// The workspace is the kernel's exchange.
class ExchangingLaunch : public Launch {
 public:
  ExchangingLaunch(const Driver& driver, LaunchPointer kernel, int64_t bytes)
      : driver_(driver), kernel_(std::move(kernel)), bytes_(bytes) {}

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace, CUstream stream) const override {
    driver_.cuMemsetD8Async(workspace, ResidentLoop::kBlankExchange, bytes_, stream);
    std::vector<CUdeviceptr> extended(buffers.begin(), buffers.end());
    extended.push_back(workspace);
    kernel_->enqueue(extended, 0, stream);
  }

  int64_t workspace_bytes() const override { return bytes_; }
  std::string source() const override { return kernel_->source(); }

 private:
  const Driver& driver_;
  const LaunchPointer kernel_;
  const int64_t bytes_;
};

LoopValue argument_of_body(size_t index, size_t parameters, const ir::BodySignature& signature) {
  if (index < signature.series_count) return {Role::Series, index};
  if (index < signature.series_count + signature.state_count)
    return {Role::State, index - signature.series_count};
  if (index < parameters) return {Role::Fixed, index};
  return {index < parameters + signature.state_count ? Role::NextState : Role::Output, index - parameters};
}

}  // namespace

std::optional<LoopLaunch> LoopLaunch::of(const Plan& body, const ir::BodySignature& signature,
                                         const codegen::cuda::Hardware& hardware) {
  if (!body.check_messages.empty()) return std::nullopt;
  const size_t parameters = body.function.parameters.size();
  size_t next_constant = parameters;  // each use has a copy of its own, perhaps transposed
  std::vector<codegen::LoopStep> steps;
  std::map<std::pair<Role, size_t>, StepBuffer> uses;
  for (const Step& step : body.steps) {
    std::vector<LoopValue> values;
    for (const Location& location : step.locations) {
      const auto index = static_cast<size_t>(location.index);
      LoopValue value = location.space == Location::Space::Argument
                            ? argument_of_body(index, parameters, signature)
                        : location.space == Location::Space::Arena ? LoopValue{Role::Temporary, index}
                                                                   : LoopValue{Role::Fixed, next_constant++};
      value.size = body.function[step.kernel.buffers[values.size()].value].dims().count();
      uses[{value.role, value.number}] = {steps.size(), values.size()};
      values.push_back(value);
    }
    steps.push_back({codegen::cuda::with_transposed_weights(step.kernel), std::move(values)});
  }
  const std::optional<codegen::LoopRows> rows = split_into_rows(steps);
  if (!rows) return std::nullopt;
  LoopLaunch launch({*rows, signature.is_backward, hardware});
  if (launch.loops_.all().empty()) return std::nullopt;
  for (const LoopValue& value : rows->values) launch.buffers_.push_back(uses.at({value.role, value.number}));
  return launch;
}

/// An imitated card may have more multiprocessors than the GPU.
const ResidentLoop* LoopLaunch::loop_for(const Gpu& gpu, const ir::Measure& measure) const {
  const ResidentLoop* loop = loops_.best_for(measure);
  const bool is_too_large = loop != nullptr && loop->kernel.is_cooperative &&
                            blocks_for(loop->kernel.run_time, measure) > gpu.facts().multiprocessors;
  return is_too_large ? nullptr : loop;
}

int64_t LoopLaunch::most_turns(const Gpu& gpu, const ir::Measure& measure) const {
  const ResidentLoop* loop = loop_for(gpu, measure);
  if (loop == nullptr) return 0;
  if (!loop->kernel.is_cooperative) return kMostTurns;
  return std::clamp<int64_t>(gpu.facts().l2_cache / kCachePerExchange / measure(loop->exchange_bytes), 1,
                             kMostTurns);
}

LaunchPointer LoopLaunch::bind(const Gpu& gpu, int64_t turns, const ir::Measure& measure) const {
  const ResidentLoop* loop = loop_for(gpu, measure);
  if (loop == nullptr) return nullptr;
  LaunchPointer launch = generated_launch(gpu, loop->for_turns(turns, measure));
  if (!loop->kernel.is_cooperative) return launch;
  return std::make_shared<ExchangingLaunch>(gpu.driver(), std::move(launch),
                                            turns * measure(loop->exchange_bytes));
}

std::vector<CUdeviceptr> LoopLaunch::buffers(const CompiledPlan& body,
                                             std::span<void* const> arguments) const {
  std::vector<CUdeviceptr> addresses;
  for (const auto& [step, buffer] : buffers_) {
    const Location& location = body.plan.steps[step].locations[buffer];
    addresses.push_back(device_pointer(location.space == Location::Space::Argument
                                           ? arguments[location.index]
                                           : body.steps[step].constants[buffer].get()));
  }
  return addresses;
}

}  // namespace graphrun::cuda
