// The reference meaning of every primitive: plain and slow. It is the test oracle and the constant folder.
// Sums of floats are taken in f64 and rounded once.
#pragma once

#include <span>
#include <vector>

#include "graph/tensor.h"
#include "ir/function.h"

namespace graphrun::ir {

/// One operation other than a parameter or a constant. The result may share memory with an operand.
Tensor evaluate(const Operation& operation, std::span<const Tensor> operands);

std::vector<Tensor> interpret(const Function& function, std::span<const Tensor> arguments);

}  // namespace graphrun::ir
