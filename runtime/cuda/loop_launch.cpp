#include "runtime/cuda/loop_launch.h"

#include <algorithm>
#include <map>

#include "runtime/cuda/cuda_executable.h"

namespace graphrun::cuda {
namespace {

using codegen::LoopValue;
using Role = LoopValue::Role;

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
  std::optional<codegen::cuda::ResidentLoop> loop =
      rows ? emit_resident_loop(*rows, signature.is_backward, hardware) : std::nullopt;
  if (!loop) return std::nullopt;
  LoopLaunch launch;
  launch.loop_ = std::move(*loop);
  for (const LoopValue& value : rows->values) launch.buffers_.push_back(uses.at({value.role, value.number}));
  return launch;
}

LaunchPointer LoopLaunch::bind(const Gpu& gpu, int64_t turns, const ir::Measure& measure) const {
  codegen::cuda::CudaKernel kernel = loop_.for_turns(turns, measure);
  return kernel.blocks <= loop_.most_blocks ? generated_launch(gpu, std::move(kernel)) : nullptr;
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
