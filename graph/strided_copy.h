#pragma once

#include <cstddef>

#include "graph/tensor.h"

namespace graphrun {

/// Fills `to`, which is not empty, with elements that lie `strides` apart from `from` on.
void copy_strided(Tensor& to, const std::byte* from, const Integers& strides);

}  // namespace graphrun
