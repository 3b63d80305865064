// A convolution over images or sounds of any size, as a few generated kernels among which each run chooses.
// Unlike cuDNN, they take any epilogue, and a new size needs no planning.
#pragma once

#include <utility>
#include <vector>

#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {

class AnySizeConv {
 public:
  /// Whether such kernels serve a product, of which more than the batch varies.
  static bool suits(const Kernel& planned, const Hardware& hardware);

  /// It may add guards.
  AnySizeConv(const Kernel& planned, const Hardware& hardware);

  CudaKernel kernel_for(const Kernel& planned, const ir::Measure& measure) const;
  std::vector<CudaKernel> kernels() const;

 private:
  struct Pipelined {
    int64_t most_rows;
    CudaKernel kernel;
  };

  Hardware hardware_;
  std::vector<Pipelined> pipelined_;  // for ever more rows
  std::vector<std::pair<PersistentSchedule, CudaKernel>> persistent_;
};

}  // namespace graphrun::codegen::cuda
