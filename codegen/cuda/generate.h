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
  bool prefers_libraries = false;
  bool allows_tf32 =
      false;  // libraries may then use the tensor cores for f32, which generated kernels do not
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

/// Variant 0 is the likely fastest; the others, up to variant_count(), are there to be timed.
CudaKernel generate(const Kernel& kernel, const Hardware& hardware, int variant = 0);
int variant_count(const Kernel& kernel, const Hardware& hardware);

bool is_product(const Kernel& kernel);

/// Types and helpers that all kernels share.
const std::string& prelude();

/// Whether a product is best left to cuBLASLt or cuDNN. Generated kernels win where latency counts.
bool wants_library(const Kernel& kernel, const Hardware& hardware);

/// The buffer, if any, that is to hold the transpose of a matmul's constant right-hand side: as [n, k] it
/// suits every schedule, so all batch sizes share one copy.
std::optional<int> transposed_weights(const Kernel& kernel);

/// The kernel as it reads that transpose. generate() and the libraries are given this.
Kernel with_transposed_weights(Kernel kernel);

/// The limits of the attention kernel.
bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware);
bool attention_can_address(DType dtype, const Integers& strides, int64_t offset);

}  // namespace graphrun::codegen::cuda
