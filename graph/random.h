#pragma once

#include "graph/tensor.h"

namespace graphrun {

/// Uniform values in [low, high), rounded down for integers; bools are true half of the time. A seed gives
/// the same values on every platform.
Tensor random_tensor(TensorType type, uint64_t seed, double low = -1, double high = 1);

}  // namespace graphrun
