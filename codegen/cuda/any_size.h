// How a step whose sizes vary is run, so that a new size seldom compiles.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "codegen/cuda/any_size_conv.h"
#include "codegen/cuda/generate.h"
#include "codegen/cuda/persistent_schedule.h"

namespace graphrun::codegen::cuda {

class AnySizeStep {
 public:
  /// It may add guards, so it is made while its plan is.
  AnySizeStep(const Kernel& planned, const Hardware& hardware);

  /// The kernel that takes its sizes as arguments, ready for one run's. Nothing if that run is better served
  /// by what suits its bound kernel.
  std::optional<CudaKernel> loops_for(const Kernel& planned, const ir::Measure& measure) const;

  /// For an attention. Nothing for other steps.
  std::optional<CudaProgram> attention_for(const Kernel& planned, const Kernel& bound) const;

  /// A matmul that goes to a library may have a kernel for runs of few rows, as a sentence gives.
  const std::optional<CudaKernel>& small_product() const { return small_product_; }

  /// On Hopper a product may have one or two for runs of many. Those of an AnySizeConv are listed too.
  std::vector<CudaKernel> large_products() const;

  /// The faster of those, if a persistent kernel suits the run.
  std::optional<CudaKernel> persistent_product_for(const Kernel& bound) const;

  /// If the product of such a run is for a library, what its rows are always a multiple of; else 0.
  int64_t library_row_unit(const Kernel& planned, const Kernel& bound) const;

  /// The same, if runs too small for its persistent kernels are for cuBLASLt.
  int64_t row_unit_beside_persistence(const Kernel& planned) const;

 private:
  void make_small_product(const Kernel& matmul);
  void make_large_product(const Kernel& product);
  void make_persistent_products(const Kernel& product);

  Hardware hardware_;
  bool is_only_batched_;
  bool wants_library_;
  bool is_reduced_product_ = false;
  std::optional<CudaKernel> loops_;
  std::optional<AnySizeConv> conv_;
  std::optional<CudaKernel> small_product_;
  int64_t most_small_rows_ = 0;
  std::optional<CudaKernel> large_product_;
  ir::Dim large_rows_;
  std::vector<std::pair<PersistentSchedule, CudaKernel>> persistent_products_;
  int64_t most_large_extent_ = 0;  // the outermost
};

/// Whether a generated kernel with its epilogue beats a library and another pass, as it does if bound by
/// memory.
bool takes_any_epilogue(const Kernel& planned, const Hardware& hardware);

/// wants_library() for a kernel whose sizes may vary. A generated matmul is made for all its sizes but the
/// outermost, and a library needs no compiling.
bool wants_library_for_any_size(const Kernel& planned, Hardware hardware);

}  // namespace graphrun::codegen::cuda
