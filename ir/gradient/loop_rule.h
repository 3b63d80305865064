#pragma once

#include "ir/gradient/sweep.h"
#include "ir/loop.h"

namespace graphrun::ir {

/// Hands the gradients of what `forward` gives on to what it reads, through one more of `loops` that runs the
/// other way. `forward` is made to stack what that one needs.
void pass_back_through(TracedLoop& forward, ReverseSweep& around, TracedLoops& loops);

}  // namespace graphrun::ir
