// What the cuBLASLt and cuDNN wrappers have in common.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "codegen/cuda/library_problem.h"
#include "runtime/cuda/platform/driver.h"

namespace graphrun::cuda {

using codegen::cuda::Activation;
using codegen::cuda::LibraryEpilogue;

/// output = activation(input * weights + bias + residual). For a matmul, `input` is A and `weights` is B.
/// The output may overlap no other operand.
struct CallOperands {
  CUdeviceptr input = 0;
  CUdeviceptr weights = 0;
  CUdeviceptr bias = 0;      // one value per column or output channel, of the problem's dtype
  CUdeviceptr residual = 0;  // laid out like the output
  CUdeviceptr output = 0;
};

/// One way to solve one problem. It gives the same bits on every launch.
class LibraryCall {
 public:
  LibraryCall(int index, int64_t workspace_size, std::string name)
      : index_(index), workspace_size_(workspace_size), name_(std::move(name)) {}
  virtual ~LibraryCall() = default;

  /// Names this call among its problem's candidates, for as long as GPU and library version stay the same.
  int index() const { return index_; }

  /// In bytes.
  int64_t workspace_size() const { return workspace_size_; }

  /// For logs and profiles.
  const std::string& name() const { return name_; }

  /// Enqueues the work, from any thread on which the GPU's context is current. `workspace` is aligned to 256
  /// bytes. After one ordinary launch, which loads its kernels, it can be captured in a CUDA graph.
  /// Fails with RunFailed; should a first launch do so, another candidate may still work.
  virtual void launch(const CallOperands& operands, CUdeviceptr workspace, CUstream stream) const = 0;

 private:
  int index_;
  int64_t workspace_size_;
  std::string name_;
};

using LibraryCalls = std::vector<std::shared_ptr<const LibraryCall>>;

/// Any thread on which the GPU's context is current may use it, but not while it captures a stream.
template <class Problem>
class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;

  /// Name and full version: "cuDNN 9.19.1".
  virtual std::string identity() const = 0;

  /// Up to `count` calls whose index is `first_index` or more, the likely fastest first and so by ascending
  /// index. Empty if the library declines the problem; it may then accept it with less of an epilogue.
  virtual LibraryCalls candidates(const Problem& problem, int count, int first_index) const = 0;

  /// The call with that index, else the next one, else null. Index 0 gives the library's first choice.
  std::shared_ptr<const LibraryCall> prepare(const Problem& problem, int index = 0) const {
    const LibraryCalls calls = candidates(problem, 1, index);
    return calls.empty() ? nullptr : calls.front();
  }
};

}  // namespace graphrun::cuda
