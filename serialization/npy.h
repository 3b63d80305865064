// NumPy's .npy format.
#pragma once

#include <string>

#include "graph/tensor.h"
#include "serialization/bytes.h"

namespace graphrun {

bool is_npy(const SharedBytes& bytes);

/// Versions 1 to 3, in either byte order and either element order. Two-byte void elements are bf16, which is
/// how NumPy saves the bfloat16 of ml_dtypes and JAX.
Tensor parse_npy(const SharedBytes& bytes);

/// A .npy file is `header` followed by the bytes of `elements`.
struct NpyParts {
  std::string header;
  Tensor elements;
};

/// NumPy has no bf16, so that is widened to f32, which is exact.
NpyParts to_npy(const Tensor& tensor);

}  // namespace graphrun
