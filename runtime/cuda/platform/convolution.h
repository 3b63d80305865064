// Channels-last convolutions on cuDNN.
#pragma once

#include <cstdint>

#include "graph/shape.h"
#include "runtime/cuda/platform/library_call.h"

namespace graphrun::cuda {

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
  Epilogue epilogue;
  bool allow_tf32 = false;
  int alignment = 256;  // in bytes, a power of two that divides every operand's address

  /// [N, spatial..., O]
  Shape output_shape() const;
};

/// cuDNN has no GELU, and takes a residual or a ReLU only with a bias.
inline bool suits_convolution(Epilogue epilogue) {
  return epilogue.bias ? epilogue.activation != Activation::Gelu
                       : !epilogue.residual && epilogue.activation == Activation::None;
}

using ConvolutionLibrary = KernelLibrary<ConvolutionProblem>;

}  // namespace graphrun::cuda
