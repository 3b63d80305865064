// Matrix products on cuBLASLt.
#pragma once

#include <cstdint>

#include "graph/dtype.h"
#include "runtime/cuda/platform/library_call.h"

namespace graphrun::cuda {

/// Where a row-major matrix lies, in elements.
struct MatrixLayout {
  int64_t leading = 0;       // from one stored row to the next; 0 means packed
  int64_t batch_stride = 0;  // 0 repeats one matrix over the batch
};

/// output[m,n] = A[m,k] * B[k,n] for each of `batch` matrices. f16 and bf16 accumulate in f32.
struct MatmulProblem {
  DType dtype = DType::F32;  // of every operand: f16, bf16, f32 or f64
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;  // A is stored as [k,m]
  bool transpose_b = false;  // B is stored as [n,k]
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout output;  // and the residual; a batch stride of 0 means packed here
  Epilogue epilogue;
  bool allow_tf32 = false;
  int alignment = 256;  // in bytes, a power of two that divides every operand's address

  /// `output` with both of its zeros filled in.
  MatrixLayout output_layout() const {
    const int64_t leading = output.leading != 0 ? output.leading : n;
    return {leading, output.batch_stride != 0 ? output.batch_stride : m * leading};
  }
};

using MatmulLibrary = KernelLibrary<MatmulProblem>;

}  // namespace graphrun::cuda
