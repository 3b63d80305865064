// What cuBLASLt and cuDNN can be asked to compute.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "graph/dtype.h"
#include "graph/shape.h"

namespace graphrun::codegen::cuda {

enum class Activation : uint8_t {
  None,
  Relu,
  Gelu,  // the tanh form, to f16's accuracy; for matmuls alone
};

/// Work done on the product before it is stored.
struct LibraryEpilogue {
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::None;

  auto operator<=>(const LibraryEpilogue&) const = default;
};

/// Where a row-major matrix lies, in elements.
struct MatrixLayout {
  int64_t leading = 0;       // from one stored row to the next; 0 means packed
  int64_t batch_stride = 0;  // 0 repeats one matrix over the batch

  auto operator<=>(const MatrixLayout&) const = default;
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
  LibraryEpilogue epilogue;
  bool allow_tf32 = false;
  int alignment = 256;  // in bytes, a power of two that divides every operand's address

  int64_t m_unit = 0;  // if m varies from run to run, what it is a multiple of: the pixels of an image, say

  /// Whether the method is that for steady_m(). cuBLASLt has hundreds, each of which takes about 5 ms to
  /// load, and would choose a new one for nearly every m.
  bool has_steady_method() const { return m_unit > 0 && !transpose_a && batch == 1; }

  /// With the nearest power of two of units. So the usual batches get the method that suits them exactly.
  int64_t steady_m() const {
    constexpr double kLeastM = 16;
    const auto log_units = [&](double rows) { return std::log2(rows / static_cast<double>(m_unit)); };
    return m_unit << std::lround(std::max({log_units(static_cast<double>(m)), log_units(kLeastM), 0.0}));
  }

  /// `output` with both of its zeros filled in.
  MatrixLayout output_layout() const {
    const int64_t leading = output.leading != 0 ? output.leading : n;
    return {leading, output.batch_stride != 0 ? output.batch_stride : m * leading};
  }

  auto operator<=>(const MatmulProblem&) const = default;
};

/// A cross-correlation over one to three spatial axes, on packed tensors. f16 and bf16 accumulate in f32.
struct ConvolutionProblem {
  DType dtype = DType::F32;  // of every operand: f16, bf16, f32 or f64
  Shape input;               // [N, spatial..., C]
  Shape weights;             // [O, spatial..., C / groups]
  Integers strides;          // this and the next three have one entry per spatial axis
  Integers dilations;
  Integers pad_before;
  Integers pad_after;
  int64_t groups = 1;
  LibraryEpilogue epilogue;
  bool allow_tf32 = false;
  int alignment = 256;  // in bytes, a power of two that divides every operand's address

  /// [N, spatial..., O]
  Shape output_shape() const {
    Shape shape = input;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const int64_t window = (weights[axis + 1] - 1) * dilations[axis] + 1;
      const int64_t padded = input[axis + 1] + pad_before[axis] + pad_after[axis];
      shape[axis + 1] = padded < window ? 0 : (padded - window) / strides[axis] + 1;
    }
    shape.back() = weights.front();
    return shape;
  }
};

/// cuDNN has no GELU, and takes a residual or a ReLU only with a bias.
inline bool suits_convolution(LibraryEpilogue epilogue) {
  return epilogue.bias ? epilogue.activation != Activation::Gelu
                       : !epilogue.residual && epilogue.activation == Activation::None;
}

}  // namespace graphrun::codegen::cuda
