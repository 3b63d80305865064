#include "ir/passes/rewrite.h"

namespace graphrun::ir {

Function rewrite(const Function& function, const Rule& rule) {
  Builder builder;
  Values parameters;
  for (const TensorType& type : function.parameters) parameters.push_back(builder.parameter(type));
  Values rebuilt;
  for (const Instruction& instruction : function.instructions) {
    builder.set_origin(instruction.origin);
    Values operands;
    for (const Id operand : instruction.operands) operands.push_back(rebuilt[operand]);
    if (instruction.primitive == Primitive::Parameter) {
      rebuilt.push_back(parameters[instruction.settings.index]);
    } else if (const Value replacement = rule(builder, instruction, operands)) {
      rebuilt.push_back(replacement);
    } else {
      rebuilt.push_back(instruction.constant ? builder.constant(*instruction.constant)
                                             : builder.add(instruction, operands));
    }
  }
  Values results;
  for (const Id result : function.results) results.push_back(rebuilt[result]);
  return builder.finish(results);
}

}  // namespace graphrun::ir
