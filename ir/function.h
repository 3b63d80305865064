// The IR: straight-line static single assignment over primitives, with every rank known. A size is a number,
// or a Dim that each run evaluates.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/constant.h"
#include "ir/operation.h"

namespace graphrun::ir {

/// A position in Function::instructions, which names the value of that instruction.
using Id = int32_t;

struct Instruction : Operation {
  std::vector<Id> operands;          // all earlier than this instruction
  std::optional<Constant> constant;  // of Primitive::Constant
  std::string origin;                // the name of the model's node
};

/// What a loop makes of a function's parameters and results: see Leg::Repetition.
struct BodySignature {
  size_t series_count = 0;
  size_t state_count = 0;
  bool is_backward = false;
};

struct Function {
  std::vector<TensorType> parameters;
  std::vector<Instruction> instructions;
  std::vector<Id> results;
  std::optional<BodySignature> body_of_loop;  // for the device that is given it; passes drop it

  Id size() const { return static_cast<Id>(instructions.size()); }
  const Instruction& operator[](Id id) const { return instructions[id]; }
};

/// The static function that it is in one run. Each instruction keeps its id.
Function bound(Function function, Sizes sizes);

/// Fails with an internal error unless every instruction is well typed and reads only earlier ones.
void verify(const Function& function);

/// Without the instructions that no result or check needs.
Function remove_dead_code(Function function);

/// How often each value is an operand or a result.
std::vector<int> count_uses(const Function& function);

}  // namespace graphrun::ir
