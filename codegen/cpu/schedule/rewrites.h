// The parts of a matmul or a convolution that are plain loops, as kernels without a head.
#pragma once

#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

/// Whether a register tile would be mostly empty, or packing would cost more than the product: a depthwise
/// convolution, or a matmul with a vector.
bool is_better_as_reduction(const Kernel& kernel);

/// The head as a sum of products, with the same buffers. A convolution's weights are read as [tap...,
/// filter].
Kernel as_reduction(const Kernel& kernel);

// These copy buffer 0 to buffer 1, in row-major order and the compute dtype.

Kernel widening_copy(const Head::Operand& operand, DType dtype);

/// Of [n, space..., c], with `before` zeros ahead on each spatial axis and as many behind as fill `padded`.
Kernel padding_copy(const Shape& input, const Integers& before, const Shape& padded, DType dtype);

}  // namespace graphrun::codegen::cpu
