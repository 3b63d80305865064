#include "runtime/verification/excerpt.h"

#include <unordered_map>

namespace graphrun {

Excerpt::Excerpt(const ir::Function& whole, const ir::Group& group) {
  std::unordered_map<ir::Id, ir::Id> renamed;
  const auto append = [&](ir::Id original, ir::Instruction instruction) {
    renamed[original] = function.size();
    function.instructions.push_back(std::move(instruction));
  };
  const auto take_from_outside = [&](ir::Id id) {
    const ir::Instruction& source = whole[id];
    if (source.constant) return append(id, source);
    append(id,
           {{ir::Primitive::Parameter, source.type, {.index = std::ssize(inputs)}}, {}, {}, source.origin});
    function.parameters.push_back(source.type);
    inputs.push_back(id);
  };
  for (const ir::Id member : group.members) {
    ir::Instruction instruction = whole[member];
    for (ir::Id& operand : instruction.operands) {
      if (!renamed.contains(operand)) take_from_outside(operand);
      operand = renamed.at(operand);
    }
    append(member, std::move(instruction));
  }
  for (const ir::Group::Output& output : group.outputs) function.results.push_back(renamed.at(output.value));
}

}  // namespace graphrun
