// The vector-Jacobian products. Each takes a value y and the gradient g with respect to it, and gives the
// gradient with respect to one of y's float operands: null if that is zero everywhere.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace graphrun::ir {

Value elementwise_gradient(Value y, size_t operand, Value g);
Value movement_gradient(Value y, size_t operand, Value g);

Value reduce_gradient(Value y, Value g);
Value scan_gradient(Value y, Value g);
Value scatter_gradient(Value y, size_t operand, Value g);

Value conv_input_gradient(Value y, Value g);
Value conv_weight_gradient(Value y, Value g);

struct Shortcut {
  Value argument;
  Value gradient;
};

/// If y is a sigmoid, softplus, softmax or log_softmax as ir/math.h writes them: the gradient with respect to
/// its argument. Taken step by step, theirs would be 0·∞ far from zero, wrong at ties, and slower.
std::optional<Shortcut> formula_gradient(Value y, Value g);

}  // namespace graphrun::ir
