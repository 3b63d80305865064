// What is generated for one step of a plan: CUDA C++ that needs none of NVIDIA's headers, so NVRTC alone can
// compile it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "codegen/cuda/tensor_map.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cuda {

/// How a kernel whose source serves any sizes is launched for one run's.
struct RunTimeLaunch {
  /// It takes a block for each `tile` of `count`.
  struct Tiling {
    ir::Dim count;
    int64_t tile = 1;
  };

  std::vector<Tiling> grid;
  ir::Dims scalars;
};

struct CudaKernel {
  std::string name;
  std::string source;  // to be compiled after prelude(), through expand_includes()
  int64_t blocks = 0;
  int threads = 0;
  int shared_bytes = 0;  // dynamic shared memory

  /// The arguments after the kernel's buffers. What varies with batch size or length is passed here, so that
  /// it is not part of the source.
  Integers scalars;

  /// The arguments after those.
  std::vector<TensorMap> tensor_maps;

  /// Its buffers, as numbers within its program. Empty for just those of the step, in order.
  std::vector<int> buffers;

  /// The schedule in a few words, for logs.
  std::string summary;

  /// Of a map or a reduction. If its sizes vary, `blocks` and `scalars` are only typical until it is bound.
  RunTimeLaunch run_time;

  /// Whether its blocks slow each other down on one multiprocessor: see spreading.h.
  bool spreads = false;
  int cluster_blocks = 1;

  /// Whether its blocks wait for each other, and so must all run at once.
  bool is_cooperative = false;
};

inline int64_t blocks_for(const RunTimeLaunch& launch, const ir::Measure& measure) {
  int64_t blocks = 1;
  for (const auto& [count, tile] : launch.grid) blocks *= ceil_div(measure(count), tile);
  return blocks;
}

inline CudaKernel bound(CudaKernel kernel, const ir::Measure& measure) {
  kernel.blocks = blocks_for(kernel.run_time, measure);
  kernel.scalars.clear();
  for (const ir::Dim& scalar : kernel.run_time.scalars) kernel.scalars.push_back(measure(scalar));
  return kernel;
}

/// Kernels that run one after another. Its buffers are the step's, and then its temporaries.
class CudaProgram {
 public:
  CudaProgram(CudaKernel only) : kernels{std::move(only)} {}
  explicit CudaProgram(const Kernel& step) : step_buffers_(static_cast<int>(step.buffers.size())) {}

  /// Returns the number of a new buffer, which lasts for one run of the step.
  int add_temporary(int64_t bytes) {
    temporary_bytes.push_back(bytes);
    return step_buffers_ + static_cast<int>(temporary_bytes.size()) - 1;
  }

  std::vector<CudaKernel> kernels;
  Integers temporary_bytes;

 private:
  int step_buffers_ = 0;
};

}  // namespace graphrun::codegen::cuda
