// CUDA C++ for one step of a plan.
#pragma once

#include <optional>
#include <span>

#include "codegen/cuda/hardware.h"
#include "codegen/cuda/program.h"

namespace graphrun::codegen::cuda {

/// Variant 0 is the likely fastest; the others, up to variant_count(), are there to be timed.
CudaProgram generate(const Kernel& kernel, const Hardware& hardware, int variant = 0);
int variant_count(const Kernel& kernel, const Hardware& hardware);

bool is_product(const Kernel& kernel);

/// The buffer, if any, that is to hold the transpose of a matmul's constant right-hand side: as [..., n, k]
/// it suits every schedule, so all batch sizes share one copy.
std::optional<int> transposed_weights(const Kernel& kernel);

/// Of a product's second operand, after any such transpose.
Integers weight_strides(const Kernel& product);

/// The kernel as it reads that transpose. generate() and the libraries are given this.
Kernel with_transposed_weights(Kernel kernel);

/// The limits of the attention kernel.
bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware);
bool attention_can_address(DType dtype, const Integers& strides, int64_t offset);

}  // namespace graphrun::codegen::cuda
