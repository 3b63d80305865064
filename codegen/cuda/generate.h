// CUDA C++ for one kernel. The source includes no header, so NVRTC alone can compile it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// What the schedules know of the GPU.
struct Hardware {
  int capability = 0;  // that the source is compiled for: 86 for 8.6
  int multiprocessors = 0;
};

struct CudaKernel {
  std::string name;
  std::string source;  // to be compiled after prelude()
  int64_t blocks = 0;
  int threads = 0;
  int shared_bytes = 0;  // dynamic shared memory

  /// The arguments after the kernel's buffers. What varies with batch size or length is passed here, so that
  /// it is not part of the source.
  Integers scalars;
};

CudaKernel generate(const Kernel& kernel, const Hardware& hardware);

/// Types and helpers that all kernels share.
const std::string& prelude();

/// Whether a product has so little reuse or size that it is best done as a plain reduction.
bool is_better_as_reduction(const Kernel& product);

/// The buffer, if any, that the generated kernel expects to hold the transpose of a matmul's right-hand side.
/// Stored as [n, k], constant weights let the threads of a row read neighbours and need no barrier.
std::optional<int> transposed_weights(const Kernel& kernel);

/// The limits of the attention kernel.
bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware);
bool attention_can_address(const Integers& strides, int64_t offset);

}  // namespace graphrun::codegen::cuda
