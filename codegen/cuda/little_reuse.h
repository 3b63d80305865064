// Which products are maps or reductions, since tiles would gain nothing.
#pragma once

#include "codegen/cuda/hardware.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// Over so few terms, as colours or coordinates are, a matmul is bound by storing its result.
inline constexpr int64_t kMostTermsWrittenOut = 8;

bool has_little_reuse(const Kernel& product, const Hardware& hardware);

/// Whether it is a matmul of so few terms that a map is quicker still: its threads take several results.
bool is_sum_of_outer_products(const Kernel& product);

}  // namespace graphrun::codegen::cuda
