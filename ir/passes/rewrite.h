#pragma once

#include <functional>

#include "ir/builder.h"

namespace graphrun::ir {

/// Gives the value that takes the place of `instruction`, whose operands are already rebuilt; or Value{} to
/// keep it.
using Rule = std::function<Value(Builder&, const Instruction& instruction, const Values& operands)>;

/// Rebuilds a function, one instruction at a time.
Function rewrite(const Function& function, const Rule& rule);

}  // namespace graphrun::ir
