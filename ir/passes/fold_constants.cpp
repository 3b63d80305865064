// Replaces what depends on no parameter by a constant. A large one is only a recipe until a device needs it.
//
//   %1 = transpose %weights
//   %2 = convert %1               =>      %2 = constant ...
//   %3 = matmul %0, %2                    %3 = matmul %0, %2
//
// Broadcasts and iotas stay, since a kernel gets them for free.
#include <unordered_map>

#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// The interpreter gets this many steps, and a few more for each element that it gives. Longer work is left
/// to kernels.
constexpr double kFreeFoldingSteps = 1 << 26;
constexpr double kFoldingStepsPerElement = 16;

double steps_to_evaluate(Value value) {
  const auto size = static_cast<double>(value.size());
  const auto times = [&](int64_t count) { return size * static_cast<double>(count); };
  if (!is_head(value.definition().primitive)) return size;
  switch (as_head(value.definition().primitive)) {
    case HeadKind::MatMul: return times(value.operand(0).dim(-1));
    case HeadKind::Conv: return times(value.operand(1).size() / value.dim(-1));
    case HeadKind::Attention: return times(2 * value.operand(1).dim(-2));
    case HeadKind::Scan:
    case HeadKind::ArgSort:
    case HeadKind::Scatter: break;
  }
  return size;
}

}  // namespace

Function fold_constants(const Function& function) {
  std::unordered_map<Id, double> unfolded_steps;
  return rewrite(function, [&](Value value, Id) {
    Builder& builder = *value.builder;
    if (!builder.is_constant(value) || value.is(Primitive::Constant)) return Value{};
    double steps = steps_to_evaluate(value);
    for (const Id operand : value.definition().operands) steps += unfolded_steps[operand];
    const double allowed = kFreeFoldingSteps + kFoldingStepsPerElement * static_cast<double>(value.size());
    if (steps <= allowed && builder.is_worth_folding(value) && !is_generated(value))
      return builder.constant(builder.fold(value));
    unfolded_steps[value.id] = steps;
    return Value{};
  });
}

}  // namespace graphrun::ir
