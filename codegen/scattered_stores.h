// Only maps transpose in tiles. A product or a reduction would store each element by itself.
#pragma once

#include "codegen/kernel.h"

namespace graphrun::codegen {

/// Whether it does so with this many elements or more. Its sizes must not vary.
bool would_transpose_slowly(const Kernel& kernel, int64_t fewest_elements);

}  // namespace graphrun::codegen
