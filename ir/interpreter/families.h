// The parts of evaluate(), one file each.
#pragma once

#include <span>

#include "graph/tensor.h"
#include "ir/operation.h"

namespace graphrun::ir {

using Tensors = std::span<const Tensor>;

Tensor evaluate_elementwise(const Operation& operation, Tensors operands);
Tensor evaluate_movement(const Operation& operation, Tensors operands);

Tensor evaluate_reduce(const Operation& operation, const Tensor& x);
Tensor evaluate_scan(const Operation& operation, const Tensor& x);
Tensor evaluate_scatter(const Operation& operation, Tensors operands);
Tensor evaluate_arg_sort(const Operation& operation, const Tensor& x);
Tensor evaluate_fourier(const Operation& operation, const Tensor& x);

Tensor evaluate_matmul(const Operation& operation, Tensors operands);
Tensor evaluate_conv(const Operation& operation, Tensors operands);
Tensor evaluate_byte_product(const Operation& operation, Tensors operands);
Tensor evaluate_packed_matmul(const Operation& operation, Tensors operands);
Tensor evaluate_attention(const Operation& operation, Tensors operands);

/// The product of shape[begin, end).
inline int64_t extent_of(const Shape& shape, int64_t begin, int64_t end) {
  return element_count({shape.begin() + begin, shape.begin() + end});
}

}  // namespace graphrun::ir
