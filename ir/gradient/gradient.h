// Reverse-mode differentiation. The rules are over primitives, so every op that lowers to them has a
// gradient, and the backward pass is ordinary IR that is optimised and fused with the forward one.
#pragma once

#include <cstdint>

#include "ir/loop.h"

namespace graphrun::ir {

/// x, as an instruction that no other value shares and no later one bypasses. Each `id` must be used once.
Value watch(Value x, int64_t id);
bool is_watched(Value x);

/// x, as a constant to differentiation.
Value stop_gradient(Value x);

/// The gradient of the sum of y's elements with respect to each target, which is a float that watch() gave.
/// `loops` are those of y's builder, and gain one for each that a gradient passes through.
///
/// At a kink, max and min pass the gradient to their second operand (so ReLU has the slope 0 at 0), abs
/// passes none, and a reduction passes it to the first of its ties.
Values gradients(Value y, const Values& targets, TracedLoops& loops);

}  // namespace graphrun::ir
