// Which matmuls and convolutions cuBLASLt and cuDNN can do as they stand, epilogue and all.
#pragma once

#include <optional>
#include <variant>

#include "codegen/cuda/library_problem.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

struct LibraryProduct {
  static constexpr int kNoBuffer = -1;

  std::variant<MatmulProblem, ConvolutionProblem> problem;

  // Among the kernel's buffers; the operands are 0 and 1.
  int bias = kNoBuffer;
  int residual = kNoBuffer;
  int output = kNoBuffer;

  /// The product alone, into packed memory that is the kernel's buffer `buffer`.
  LibraryProduct without_epilogue(int buffer) const;
};

/// Nothing if the operands' strides or the epilogue do not suit the library.
std::optional<LibraryProduct> match_library_product(const Kernel& kernel, bool allow_tf32);

/// Whether cuBLASLt can address a matmul's operand with these strides.
bool is_library_matrix(const Shape& shape, const Integers& strides);

}  // namespace graphrun::codegen::cuda
