#pragma once

#include <memory>
#include <span>
#include <string>

#include "codegen/cuda/generate.h"
#include "codegen/cuda/library_product.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/kernel_call.h"

namespace graphrun::cuda {

using codegen::cuda::LibraryProduct;

/// How one step of a plan is carried out. Immutable.
class Launch {
 public:
  virtual ~Launch() = default;

  /// `buffers` are the kernel's. The GPU's context must be current.
  virtual void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace,
                       CUstream stream) const = 0;

  /// All that enqueue() would launch. Empty if a library has a part in it.
  virtual std::vector<KernelCall> kernel_calls(std::span<const CUdeviceptr> /*buffers*/,
                                               CUdeviceptr /*workspace*/) const {
    return {};
  }

  virtual int64_t workspace_bytes() const { return 0; }

  /// Has a library load what it would launch for other sizes, so that later runs need not wait.
  virtual void load_for_other_sizes() const {}

  /// The generated source, or a comment that names the library call.
  virtual std::string source() const = 0;
};

using LaunchPointer = std::shared_ptr<const Launch>;

/// Compiles the kernels, unless the process or the disk cache has them already.
LaunchPointer generated_launch(const Gpu& gpu, codegen::cuda::CudaProgram program);

LaunchPointer library_launch(const LibraryProduct& product, std::shared_ptr<const LibraryCall> call);

/// `first` writes `bytes` into one more buffer, after the kernel's own, from which `second` reads.
LaunchPointer chained_launch(LaunchPointer first, int64_t bytes, LaunchPointer second);

}  // namespace graphrun::cuda
