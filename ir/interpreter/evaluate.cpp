#include "graph/error.h"
#include "graph/run_control.h"
#include "ir/interpreter.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {
namespace {

Tensor evaluate_head(const Operation& operation, Tensors operands) {
  const bool of_bytes = operands[0].dtype() == DType::U8;
  switch (as_head(operation.primitive)) {
    case HeadKind::MatMul: return (of_bytes ? evaluate_byte_product : evaluate_matmul)(operation, operands);
    case HeadKind::Conv: return (of_bytes ? evaluate_byte_product : evaluate_conv)(operation, operands);
    case HeadKind::PackedMatMul: return evaluate_packed_matmul(operation, operands);
    case HeadKind::Attention: return evaluate_attention(operation, operands);
    case HeadKind::Scan: return evaluate_scan(operation, operands[0]);
    case HeadKind::ArgSort: return evaluate_arg_sort(operation, operands[0]);
    case HeadKind::Fourier: return evaluate_fourier(operation, operands[0]);
    case HeadKind::Scatter: return evaluate_scatter(operation, operands);
  }
  fail_internal("{} is no head", operation.primitive);
}

}  // namespace

Tensor evaluate(const Operation& operation, Tensors operands) {
  check_cancelled();
  if (operation.type.size() == 0) return Tensor::uninitialized(operation.type);
  switch (category(operation.primitive)) {
    case Category::Elementwise: return evaluate_elementwise(operation, operands);
    case Category::Movement: return evaluate_movement(operation, operands);
    case Category::Reduction: return evaluate_reduce(operation, operands[0]);
    case Category::Head: return evaluate_head(operation, operands);
    case Category::Effect:
      for (const bool holds : operands[0].values<bool>()) {
        if (!holds) fail(ErrorKind::RunFailed, "{}", operation.settings.message);
      }
      return operands[0];
    case Category::Leaf: break;
  }
  fail_internal("{} cannot be evaluated on its own", operation.primitive);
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
