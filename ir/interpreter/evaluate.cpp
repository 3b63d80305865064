#include "graph/error.h"
#include "ir/interpreter.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {

Tensor evaluate(const Operation& operation, Tensors operands) {
  if (operation.type.size() == 0) return Tensor::uninitialized(operation.type);
  if (is_elementwise(operation.primitive)) return evaluate_elementwise(operation, operands);
  if (category(operation.primitive) == Category::Movement) return evaluate_movement(operation, operands);
  switch (operation.primitive) {
    case Primitive::Reduce: return evaluate_reduce(operation, operands[0]);
    case Primitive::Scan: return evaluate_scan(operation, operands[0]);
    case Primitive::Scatter: return evaluate_scatter(operation, operands);
    case Primitive::ArgSort: return evaluate_arg_sort(operands[0]);
    case Primitive::MatMul: return evaluate_matmul(operation, operands);
    case Primitive::Conv: return evaluate_conv(operation, operands);
    case Primitive::Attention: return evaluate_attention(operation, operands);
    case Primitive::Check:
      for (const bool holds : operands[0].values<bool>()) {
        if (!holds) fail(ErrorKind::RunFailed, "{}", operation.settings.message);
      }
      return operands[0];
    default: fail_internal("{} cannot be evaluated on its own", operation.primitive);
  }
}

std::vector<Tensor> interpret(const Function& function, Tensors arguments) {
  std::vector<Tensor> values(function.size());
  std::vector<int> uses_left = count_uses(function);
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    std::vector<Tensor> operands;
    for (const Id operand : instruction.operands) {
      operands.push_back(values[operand]);
      if (--uses_left[operand] == 0) values[operand] = {};
    }
    if (instruction.primitive == Primitive::Parameter) {
      values[id] = arguments[instruction.settings.index];
    } else {
      values[id] = instruction.constant ? instruction.constant->value() : evaluate(instruction, operands);
    }
  }
  std::vector<Tensor> results;
  for (const Id result : function.results) results.push_back(values[result]);
  return results;
}

}  // namespace graphrun::ir
