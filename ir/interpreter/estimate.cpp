#include "ir/estimate.h"

#include <algorithm>

#include "graph/error.h"
#include "ir/interpreter.h"
#include "ir/interpreter/slack.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

bool is_inexact(const Estimate& estimate) { return !estimate.slack.empty(); }

std::vector<Tensor> values_of(Estimates estimates) {
  std::vector<Tensor> values;
  for (const Estimate& each : estimates) values.push_back(each.value);
  return values;
}

/// Slack moves with its elements.
Slack moved_slack(Operation operation, Estimates operands) {
  if (std::ranges::none_of(operands, is_inexact)) return {};
  std::vector<Tensor> moved;
  for (const Estimate& operand : operands) {
    const Shape& shape = operand.value.shape();
    moved.push_back(is_inexact(operand) ? Tensor::of(shape, operand.slack)
                                        : Tensor::full({DType::F64, shape}, 0));
  }
  if (operation.primitive == Primitive::Gather) moved[1] = operands[1].value;
  operation.type.dtype = DType::F64;
  return evaluate(operation, moved).to_reals();
}

/// That of its parts, with the weights rounded to the operands' dtype for the second product.
Slack attention_slack(const Operation& attention, Estimates operands, const Tensor& value, Factors factors) {
  if (std::ranges::any_of(operands, is_inexact)) return Slack(value.size(), kUndecided);
  Builder builder;
  Values inputs;
  for (const Estimate& operand : operands) inputs.push_back(builder.parameter(operand.value.type()));
  Value scores =
      matmul(widen(inputs[0]), swap_axes(widen(inputs[1]), -1, -2)) * attention.as<AttentionSettings>().scale;
  if (const double cap = attention.as<AttentionSettings>().cap; cap != 0) scores = tanh(scores / cap) * cap;
  if (inputs.size() > 4) scores = select(inputs[4], scores, 0);
  if (inputs.size() > 3) scores = scores + convert(inputs[3], scores.dtype());
  if (const auto& window = attention.as<AttentionSettings>(); window.has_window()) {
    const Value distance = positions_along(scores, scores.rank() - 1) -
                           positions_along(scores, scores.rank() - 2) -
                           (window.from_end ? scores.dim(-1) - scores.dim(-2) : 0);
    scores =
        select(less_equal(distance, window.after) & less_equal(-distance, window.before), scores, -INFINITY);
  }
  Value weights = softmax(scores, -1);
  if (attention.as<AttentionSettings>().guarded) weights = select(is_nan(weights), 0, weights);
  const Value parts = matmul(convert(weights, value.dtype()), inputs[2]);
  Estimate whole = estimate(builder.finish({parts}), values_of(operands), factors)[0];
  whole.slack.resize(value.size());
  for (int64_t i = 0; i < value.size(); ++i)
    whole.slack[i] += distance_between(whole.value.at(i).as<double>(), value.at(i).as<double>());
  return whole.slack;
}

Slack slack_of(const Operation& operation, Estimates operands, const Tensor& value, Factors factors) {
  const Primitive primitive = operation.primitive;
  const bool has_indices =
      primitive == Primitive::Gather || primitive == Primitive::Scatter || primitive == Primitive::ArgSort;
  if (has_indices && is_inexact(operands[primitive == Primitive::ArgSort ? 0 : 1]))
    return Slack(value.size(), kUndecided);
  if (primitive == Primitive::Scatter && operands.size() > 3 && is_inexact(operands[3]))
    return Slack(value.size(), kUndecided);
  if (is_elementwise(primitive)) return elementwise_slack(operation, operands, value);
  if (category(primitive) == Category::Movement) return moved_slack(operation, operands);
  if (primitive == Primitive::Reduce) return combining_slack(operation, operands, value);
  switch (as_head(primitive)) {
    case HeadKind::MatMul:
    case HeadKind::Conv:
      return is_float(value.dtype()) ? product_slack(operation, operands, value, factors)
                                     : byte_product_slack(operands, value);
    case HeadKind::PackedMatMul: return packed_matmul_slack(operation, operands, value, factors);
    case HeadKind::Attention: return attention_slack(operation, operands, value, factors);
    case HeadKind::Scan:
    case HeadKind::Scatter: return combining_slack(operation, operands, value);
    case HeadKind::Fourier: return fourier_slack(operation.as<FourierSettings>(), operands[0], value);
    case HeadKind::ArgSort: return {};
  }
  fail_internal("{} has no error bound", primitive);
}

Estimate estimate_one(const Operation& operation, Estimates operands, Factors factors) {
  if (operation.primitive == Primitive::Check) return operands[0];
  Estimate result{evaluate(operation, values_of(operands))};
  result.slack = slack_of(operation, operands, result.value, factors);
  std::ranges::replace_if(result.slack, [](double slack) { return std::isnan(slack); }, kUndecided);
  if (std::ranges::all_of(result.slack, [](double slack) { return slack == 0; })) result.slack.clear();
  return result;
}

bool is_within(Scalar actual, Scalar expected, DType dtype, double slack) {
  if (slack == kUndecided) return true;
  if (!is_float(dtype)) return actual.as<uint64_t>() == expected.as<uint64_t>();
  const auto found = actual.as<double>();
  const auto wanted = expected.as<double>();
  if (slack == 0 && wanted == 0 && std::signbit(found) != std::signbit(wanted)) return false;
  return distance_between(found, wanted) <= slack;
}

}  // namespace

std::vector<Estimate> estimate(const Function& function, std::span<const Tensor> arguments, Factors factors) {
  std::vector<Estimate> estimates(function.size());
  std::vector<int> uses_left = count_uses(function);
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    std::vector<Estimate> operands;
    for (const Id operand : instruction.operands)
      operands.push_back(--uses_left[operand] == 0 ? std::move(estimates[operand]) : estimates[operand]);
    if (instruction.primitive == Primitive::Parameter) {
      estimates[id] = {arguments[instruction.settings.index]};
    } else {
      estimates[id] = instruction.constant ? Estimate{instruction.constant->value()}
                                           : estimate_one(instruction, operands, factors);
    }
  }
  std::vector<Estimate> results;
  for (const Id result : function.results) results.push_back(estimates[result]);
  return results;
}

std::optional<std::string> find_departure(const Tensor& actual, const Estimate& expected) {
  if (actual.type() != expected.value.type())
    return format("expected {}, found {}", expected.value.type(), actual.type());
  if (actual == expected.value) return std::nullopt;
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (!is_within(actual.at(i), expected.value.at(i), actual.dtype(), expected.slack_at(i)) && count++ == 0)
      first = i;
  }
  if (count == 0) return std::nullopt;
  Integers position = row_major_strides(actual.shape());
  for (size_t axis = 0; axis < position.size(); ++axis)
    position[axis] = first / position[axis] % actual.shape()[axis];
  return format("{} of {} elements differ; the first is at {}: expected {} within {:.2g}, found {}", count,
                actual.size(), position, expected.value.at(first), expected.slack_at(first),
                actual.at(first));
}

}  // namespace graphrun::ir
