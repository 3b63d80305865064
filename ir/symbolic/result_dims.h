#pragma once

#include <span>

#include "ir/operation.h"

namespace graphrun::ir {

/// The shape that an operation gives when some size varies, with guards for all that result_type demands.
/// That must have accepted the example.
Dims result_dims(const Operation& operation, std::span<const Dims> operands);

}  // namespace graphrun::ir
