// The parts of a matmul or a convolution that are plain loops, as kernels without a head.
#pragma once

#include "codegen/cpu/isa.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

/// A convolution of a channel or two by one filter, as of a grey image or a sound. Its lanes must be pixels.
bool has_lone_filter(const Kernel& kernel);

/// Whether a register tile would be mostly empty, or packing would cost more than the product: a depthwise
/// convolution, or a matmul with a vector.
bool is_better_as_reduction(const Kernel& kernel);

/// Likewise for a matmul of floats that is shallow, or of a few rows. Those must be fixed, to share their
/// loads.
bool is_better_as_jammed_sums(const Kernel& planned);

/// Likewise many rows by a matrix so small that a tile would mostly start and store.
bool has_tiny_matrix(const Kernel& planned, Isa isa);

/// Whether a matmul is of many points by one tiny matrix, as for colours or coordinates.
bool is_better_as_map(const Kernel& planned);

/// A depthwise convolution that reads its weights as [tap..., filter].
Kernel with_filters_last(Kernel kernel);

// These copy buffer 0 to buffer 1, in row-major order and the compute dtype.

Kernel widening_copy(const Head::Operand& operand, DType dtype);

/// Of [n, space..., c], with `before` zeros ahead on each spatial axis and as many behind as fill `padded`.
Kernel padding_copy(const Shape& input, const Integers& before, const Shape& padded, DType dtype);

}  // namespace graphrun::codegen::cpu
