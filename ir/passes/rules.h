// The simplifier. Each rule looks at one value whose operands are as simple as they get, and gives a simpler
// one or none.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// The result of the first rule that applies.
Value apply_rules(Value value);

Value apply_elementwise_rules(Value value);
Value apply_movement_rules(Value value);

}  // namespace graphrun::ir
