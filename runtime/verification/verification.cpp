#include "runtime/verification/verification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/error.h"
#include "ir/estimate.h"
#include "ir/interpreter.h"
#include "runtime/execution/executor.h"
#include "runtime/plan/plan.h"
#include "runtime/verification/excerpt.h"

namespace graphrun {
namespace {

using NumberTest = bool (*)(double);

bool holds_any(const Tensor& tensor, NumberTest test) {
  return is_float(tensor.dtype()) && std::ranges::any_of(tensor.to_reals(), test);
}

/// Follows such numbers back from a result, to the instruction that has them although no operand does.
const ir::Instruction& source_of(NumberTest test, const ir::Function& function, ir::Id id,
                                 std::span<const Tensor> arguments) {
  ir::Function everything = function;
  for (ir::Instruction& instruction : everything.instructions) {  // a check must not end the search
    if (instruction.primitive == ir::Primitive::Check) instruction.primitive = ir::Primitive::Reshape;
  }
  everything.results.resize(function.size());
  std::iota(everything.results.begin(), everything.results.end(), 0);
  const std::vector<Tensor> values = ir::interpret(everything, arguments);
  while (true) {
    const std::vector<ir::Id>& operands = function[id].operands;
    const auto carrier =
        std::ranges::find_if(operands, [&](ir::Id operand) { return holds_any(values[operand], test); });
    if (carrier == operands.end()) return function[id];
    id = *carrier;
  }
}

/// The memory of one step.
class StepMemory {
 public:
  StepMemory(Stream& stream, const Plan& plan, const Step& step, std::span<void* const> buffers)
      : stream_(stream), function_(plan.function), step_(step), buffers_(buffers) {}

  Tensor read(ir::Id value) const { return read(value, function_[value].type); }

  Tensor read(const ir::Group::Output& output) const {
    const Tensor whole = read(output.buffer);
    if (output.buffer == output.value) return whole;
    const Integers strides = row_major_strides(whole.shape());
    return whole.strided(function_[output.value].type.shape, strides,
                         output.start.fixed() * strides[function_[output.buffer].settings.axes[0]]);
  }

  bool has_failed(ir::Id check) const { return read(check, {DType::I32, {}}).at(0).as<bool>(); }

 private:
  /// A value without a buffer is one that the kernel takes nothing from, such as a piece that a slice skips.
  Tensor read(ir::Id value, const TensorType& type) const {
    const std::vector<codegen::Buffer>& buffers = step_.kernel.buffers;
    const auto buffer = std::ranges::find(buffers, value, &codegen::Buffer::value);
    if (buffer == buffers.end()) return Tensor::full(type, 0);
    const auto* pointer = static_cast<const std::byte*>(buffers_[buffer - buffers.begin()]);
    Tensor tensor = Tensor::uninitialized(type);
    stream_.copy(tensor.mutable_data(), pointer - buffer->offset * size_of(type.dtype), tensor.byte_size(),
                 Transfer::ToHost);
    stream_.synchronize();
    return tensor;
  }

  Stream& stream_;
  const ir::Function& function_;
  const Step& step_;
  std::span<void* const> buffers_;
};

std::optional<std::string> find_wrong_verdict(bool has_failed, const ir::Estimate& condition) {
  const std::span<const bool> holds = condition.value.values<bool>();
  for (size_t i = 0; i < holds.size(); ++i) {
    if (holds[i] || condition.slack_at(i) != 0) continue;
    return has_failed ? std::nullopt : std::optional("a check passes that should fail");
  }
  return has_failed && condition.slack.empty() ? std::optional("a check fails that should pass")
                                               : std::nullopt;
}

class KernelVerifier : public StepObserver {
 public:
  KernelVerifier(Executor& executor, Verification& verification)
      : executor_(executor),
        verification_(verification),
        factors_{.tf32 = executor.engine().device().options().precision == Precision::TF32,
                 .transformed = true} {}

  void observe(const Plan& plan, size_t index, std::span<void* const> buffers,
               const std::function<double()>& run) override {
    if (verification_.departure) return;
    const Step& step = plan.steps[index];
    const StepMemory memory(executor_.stream(), plan, step, buffers);
    Excerpt excerpt(plan.function, step.group);
    std::vector<Tensor> arguments;
    for (const ir::Id input : excerpt.inputs) arguments.push_back(memory.read(input));
    run();
    if (std::optional<std::string> difference = compare(step, memory, excerpt.function, arguments)) {
      verification_.departure = {verification_.launches,
                                 format("{} {}", kind_of(step.kernel), step.kernel.extents),
                                 step.origins,
                                 std::move(*difference),
                                 std::move(excerpt.function),
                                 std::move(arguments)};
      executor_.cancel();
    }
    ++verification_.launches;
  }

 private:
  std::optional<std::string> compare(const Step& step, const StepMemory& memory, const ir::Function& function,
                                     std::span<const Tensor> arguments) {
    const std::vector<ir::Estimate> expected = ir::estimate(function, arguments, factors_);
    for (size_t i = 0; i < expected.size(); ++i) {
      const ir::Group::Output& output = step.group.outputs[i];
      const ir::Id result = function.results[i];
      if (function[result].primitive == ir::Primitive::Check) {
        if (auto wrong = find_wrong_verdict(memory.has_failed(output.value), expected[i])) return wrong;
        continue;
      }
      const Tensor actual = memory.read(output);
      verification_.elements += actual.size();
      verification_.undecided += std::ranges::count(expected[i].slack, INFINITY);
      if (auto difference = ir::find_departure(actual, expected[i])) return difference;

      const auto watch = [&](std::optional<Sighting>& first, NumberTest test) {
        if (first || !holds_any(actual, test)) return;
        const ir::Instruction& source = source_of(test, function, result, arguments);
        const bool is_input = source.primitive == ir::Primitive::Parameter;
        first = {verification_.launches, source.origin, is_input ? "input" : name_of(source)};
      };
      watch(verification_.first_nan, [](double number) { return std::isnan(number); });
      watch(verification_.first_infinity, [](double number) { return std::isinf(number); });
    }
    return std::nullopt;
  }

  Executor& executor_;
  Verification& verification_;
  const ir::Factors factors_;
};

}  // namespace

Verification verify_kernels(const std::shared_ptr<Engine>& engine, const std::vector<NamedTensor>& inputs,
                            const std::vector<std::string>& outputs) {
  Verification verification;
  Executor executor(engine);
  KernelVerifier verifier(executor, verification);
  executor.stream().observer = &verifier;
  try {
    executor.run(inputs, outputs);
  } catch (const Error&) {
    if (!verification.departure) throw;
  }
  return verification;
}

}  // namespace graphrun
