#pragma once

#include <optional>

#include "codegen/kernel.h"

namespace graphrun::codegen {

/// The expression x such that `root` is GELU(x), in the erf or the tanh form and in any order of arithmetic.
/// Only where that erf or tanh has the accuracy of f16 or bf16, whose rounding is larger than the difference
/// between the two forms.
std::optional<int> match_half_precision_gelu(const Kernel& kernel, int root);

}  // namespace graphrun::codegen
