#include "ir/passes/rewriter.h"

#include <algorithm>
#include <set>

#include "ir/passes/constants.h"
#include "ir/passes/rules.h"

namespace graphrun::ir {
namespace {

/// A rule's result is simplified in turn. This bounds both the stack and the work for one instruction.
constexpr int kDeepestSimplification = 48;

}  // namespace

Rewriter::Rewriter(const Function& function)
    : function_(function),
      parameters_(declare_parameters(builder_, function, 0, std::ssize(function.parameters))),
      rewritten_(function.size()) {}

Function Rewriter::run(const Rule& rule) {
  for (Id id = 0; id < function_.size(); ++id) {
    if (rewritten_[id]) continue;
    const Value copied = copy(id);
    const Value replacement = rule(copied, id);
    rewritten_[id] = simplified(replacement ? replacement : copied);
  }
  Values results;
  for (const Id result : function_.results) results.push_back(rewritten_[result]);
  return builder_.finish(results);
}

Value Rewriter::rewritten(Id original) {
  std::set<Id> missing;
  for (std::vector<Id> stack{original}; !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (rewritten_[id] || !missing.insert(id).second) continue;
    stack.insert(stack.end(), function_[id].operands.begin(), function_[id].operands.end());
  }
  const std::string origin = builder_.origin();
  for (const Id id : missing) rewritten_[id] = simplified(copy(id));
  builder_.set_origin(origin);
  return rewritten_[original];
}

Value Rewriter::copy(Id original) {
  const Instruction& instruction = function_[original];
  if (instruction.primitive == Primitive::Parameter) return parameters_[instruction.settings.index];
  Values operands;
  operands.reserve(instruction.operands.size());
  bool keeps_types = true;
  for (const Id operand : instruction.operands) {
    const Instruction& now = operands.emplace_back(rewritten_[operand]).definition();
    keeps_types &= now.type.dtype == function_[operand].type.dtype && same_shape(now, function_[operand]);
  }
  // The builder never drops a check, so one that always holds must not reach it.
  if (instruction.primitive == Primitive::Check && is_splat(operands[0], 1)) return operands[0];
  if (keeps_types) return builder_.copy(instruction, operands);
  builder_.set_origin(instruction.origin);
  return builder_.add(instruction, operands);
}

Value Rewriter::simplified(Value value, int depth) {
  if (value.id >= std::ssize(simplified_)) simplified_.resize(2 * value.id + 1);
  if (simplified_[value.id]) return simplified_[value.id];
  if (depth > kDeepestSimplification) return value;

  const std::vector<Id>& operands = value.definition().operands;
  const auto is_simplest = [&](Id id) { return simplified({&builder_, id}, depth + 1).id == id; };
  Value next;
  if (std::ranges::all_of(operands, is_simplest)) {
    builder_.set_origin(value.definition().origin);
    next = apply_rules(value);
  } else {
    Values simpler;
    for (const Id id : operands) simpler.push_back(simplified({&builder_, id}, depth + 1));
    builder_.set_origin(value.definition().origin);
    next = with_operands(value, simpler);
  }
  const Value result = next && next != value ? simplified(next, depth + 1) : value;
  simplified_[value.id] = result;
  return result;
}

bool has_primitive(const Function& function, Primitive primitive) {
  return std::ranges::any_of(function.instructions, [&](const Instruction& instruction) {
    return instruction.primitive == primitive;
  });
}

Values operands_of(Value value) {
  Values operands;
  for (const Id id : value.definition().operands) operands.push_back({value.builder, id});
  return operands;
}

Value with_operands(Value value, const Values& operands) {
  return value.builder->add(value.definition(), operands);
}

}  // namespace graphrun::ir
