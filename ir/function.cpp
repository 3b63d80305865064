#include "ir/function.h"

#include <algorithm>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

void verify_instruction(const Function& function, Id id) {
  const Instruction& instruction = function[id];
  std::vector<TensorType> operands;
  for (const Id operand : instruction.operands) {
    if (operand < 0 || operand >= id) fail_argument("it reads %{}, which is not defined before it", operand);
    operands.push_back(function[operand].type);
  }
  // Only a Builder makes those with run-time sizes, and it has checked them.
  const auto is_static = [&](Id operand) { return function[operand].is_static(); };
  if (!instruction.is_static() || !std::ranges::all_of(instruction.operands, is_static)) return;
  TensorType type = result_type(instruction, operands);
  if (instruction.primitive == Primitive::Parameter) {
    const int64_t index = instruction.settings.index;
    if (index < 0 || index >= std::ssize(function.parameters))
      fail_argument("there is no parameter {}", index);
    type = function.parameters[index];
  } else if (instruction.primitive == Primitive::Constant) {
    if (!instruction.constant) fail_argument("it has no value");
    type = instruction.constant->type();
  }
  if (type != instruction.type) fail_argument("it is marked {} but gives {}", instruction.type, type);
}

}  // namespace

Function bound(Function function, Sizes sizes) {
  for (Instruction& instruction : function.instructions) {
    if (instruction.is_static()) continue;
    static_cast<Operation&>(instruction) = bound(instruction, sizes);
    if (instruction.constant) instruction.constant = Constant(Tensor::uninitialized(instruction.type));
    if (instruction.primitive == Primitive::Parameter)
      function.parameters[instruction.settings.index] = instruction.type;
  }
  return function;
}

void verify(const Function& function) {
  for (Id id = 0; id < function.size(); ++id) {
    try {
      verify_instruction(function, id);
    } catch (const Error& error) {
      fail_internal("%{} ({}): {}", id, function[id].primitive, error.what());
    }
  }
  for (const Id result : function.results) {
    if (result < 0 || result >= function.size()) fail_internal("the result %{} is not defined", result);
  }
}

Function remove_dead_code(Function function) {
  std::vector<bool> live(function.size());
  for (const Id result : function.results) live[result] = true;
  for (Id id = function.size() - 1; id >= 0; --id) {
    if (!live[id] && category(function[id].primitive) != Category::Effect) continue;
    live[id] = true;
    for (const Id operand : function[id].operands) live[operand] = true;
  }
  std::vector<Id> renamed(function.size());
  Id kept = 0;
  for (Id id = 0; id < function.size(); ++id) {
    if (!live[id]) continue;
    for (Id& operand : function.instructions[id].operands) operand = renamed[operand];
    if (kept != id) function.instructions[kept] = std::move(function.instructions[id]);
    renamed[id] = kept++;
  }
  function.instructions.resize(kept);
  for (Id& result : function.results) result = renamed[result];
  return function;
}

std::vector<int> count_uses(const Function& function) {
  std::vector<int> uses(function.size());
  for (const Instruction& instruction : function.instructions) {
    for (const Id operand : instruction.operands) ++uses[operand];
  }
  for (const Id result : function.results) ++uses[result];
  return uses;
}

}  // namespace graphrun::ir
