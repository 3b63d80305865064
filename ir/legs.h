// Cuts what was built around traced loops into functions that the runtime can launch.
//
//   %1 = matmul %x, %w                 leg 0: %1
//   %2 = loop over %1, reading %r      leg 1: the body, repeated
//   %3 = add %2, (exp %y)              the stage's function: exp and add
#pragma once

#include "ir/loop.h"
#include "ir/stage.h"

namespace graphrun::ir {

/// Sets the stage's `legs`, `function` and `from_legs`. `inputs` are the builder's parameters for the
/// stage's. Each value is computed as late as can be, and a loop keeps only the series, state and outputs
/// that matter.
void cut_into_legs(Builder& builder, const TracedLoops& loops, const Values& inputs, const Values& results,
                   Stage& stage);

}  // namespace graphrun::ir
