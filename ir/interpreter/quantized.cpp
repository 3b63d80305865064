// Products of bytes, and products over packed weights.
#include <algorithm>

#include "ir/interpreter.h"
#include "ir/interpreter/families.h"
#include "ir/interpreter/slack.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/packed_weights.h"

namespace graphrun::ir {
namespace {

Values parameters_like(Builder& builder, Tensors operands) {
  Values parameters;
  for (const Tensor& operand : operands) parameters.push_back(builder.parameter(operand.type()));
  return parameters;
}

/// It sums the columns of whole weights when zero points are folded, so it makes no wider copy of them.
Tensor evaluate_byte_matmul(const Operation& operation, Tensors operands) {
  const int64_t rows = operands[0].shape().end()[-2];
  const int64_t depth = operands[0].shape().back();
  const int64_t columns = operands[1].shape().back();
  const uint8_t* left = operands[0].values<uint8_t>().data();
  Tensor result = Tensor::full({DType::U32, operation.type.shape}, 0);  // which wraps
  for (int64_t row = 0; row * columns < result.size(); ++row) {
    uint32_t* sums = result.mutable_values<uint32_t>().data() + row * columns;
    const int8_t* line = operands[1].values<int8_t>().data() + row / rows * depth * columns;
    for (int64_t k = 0; k < depth; ++k, line += columns) {
      const int32_t factor = *left++;
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += static_cast<uint32_t>(factor * line[column]);
    }
  }
  return result.reinterpreted(operation.type);
}

}  // namespace

Tensor evaluate_byte_product(const Operation& operation, Tensors operands) {
  if (operation.primitive == Primitive::MatMul) return evaluate_byte_matmul(operation, operands);
  Operation exact = operation;
  exact.type.dtype = DType::I64;  // from f64, i32 would saturate
  return evaluate_conv(exact, operands).cast(DType::I32);
}

Tensor evaluate_packed_matmul(const Operation& operation, Tensors operands) {
  Builder builder;
  const Value product =
      matmul_with_decoded(parameters_like(builder, operands), operation.as<PackedSettings>());
  return interpret(builder.finish({product}), operands)[0];
}

Slack byte_product_slack(Estimates operands, const Tensor& value) {
  const bool is_exact = operands[0].slack.empty() && operands[1].slack.empty();
  return is_exact ? Slack() : Slack(value.size(), kUndecided);
}

Slack packed_matmul_slack(const Operation& operation, Estimates operands, const Tensor& value,
                          Factors factors) {
  const auto& settings = operation.as<PackedSettings>();
  std::vector<Tensor> values;
  for (const Estimate& operand : operands) {
    if (!values.empty() && !operand.slack.empty()) return Slack(value.size(), kUndecided);
    values.push_back(operand.value);
  }
  Builder builder;
  const Value decoded = decoded_weights(parameters_like(builder, values), settings);
  const Estimate weights = estimate(builder.finish({transpose(decoded, {1, 0})}), values, factors)[0];

  Estimate x = operands[0];
  if (settings.rounds_x != 0) {
    // Half a step of an int8 whose range is the largest magnitude in the row, which no group's exceeds.
    constexpr double kHalfStep = 0.51 / 127;
    const std::vector<double> numbers = x.value.to_reals();
    const auto depth = static_cast<size_t>(x.value.shape()[1]);
    x.slack.resize(numbers.size());
    for (size_t first = 0; first < numbers.size(); first += depth) {
      double largest = 0;
      for (size_t i = first; i < first + depth; ++i) largest = std::max(largest, std::abs(numbers[i]));
      for (size_t i = first; i < first + depth; ++i) x.slack[i] += kHalfStep * largest;
    }
  }
  const Estimate both[] = {x, weights};
  return product_slack({Primitive::MatMul, operation.type}, both, value, factors);
}

}  // namespace graphrun::ir
