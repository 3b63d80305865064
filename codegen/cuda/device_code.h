// The files of codegen/cuda/device, which are embedded at build time, and kernels that are built on them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/cuda/program.h"
#include "codegen/cuda/source.h"

namespace graphrun::codegen::cuda {

/// Types and helpers that all kernels share.
const std::string& prelude();

/// A kernel only names its files, since it is copied and hashed for each new shape.
std::string include_lines(const std::vector<std::string_view>& files);

/// With the text of each file in place of the first line that includes it.
std::string expand_includes(std::string_view source);

/// A dtype's type in formats.cuh.
std::string format_of(DType dtype);

/// Writes a kernel that names its parameters, binds the templates of some files, and calls them.
class KernelWriter {
 public:
  KernelWriter(std::string name, const std::vector<std::string_view>& files, LaunchBounds bounds);

  // Each adds a parameter. `buffer` is a number within the program.
  void reads(const std::string& name, const std::string& type, int buffer);
  void writes(const std::string& name, const std::string& type, int buffer);
  void scalar(const std::string& name, int64_t value);

  CudaKernel finish(int64_t blocks, int shared_bytes = 0);

  /// With blocks enough for `threads`.
  CudaKernel finish_for_threads(int64_t threads) { return finish(ceil_div(threads, kernel_.threads)); }

  Source declarations;  // before the kernel
  Source body{1};

 private:
  CudaKernel kernel_;
  LaunchBounds bounds_;
  std::vector<std::string> pointers_;
  std::vector<std::string> scalars_;
};

}  // namespace graphrun::codegen::cuda
