#pragma once

#include "codegen/cuda/generate.h"
#include "codegen/target.h"
#include "ir/device_traits.h"

namespace graphrun::codegen::cuda {

/// Keeps large products within what the libraries take. It does not depend on which libraries are present,
/// since generated kernels can stand in for any of their calls; so planning never waits for one to load.
class CudaTarget : public Target {
 public:
  explicit CudaTarget(Hardware hardware) : hardware_(hardware) {}

  std::string objection(const Kernel& kernel) const override;
  std::optional<Kernel> joined(const Kernel& producer, const Kernel& consumer) const override;
  std::optional<Kernel> side_by_side(const Kernel& first, const Kernel& next) const override;
  bool reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                      const ir::View& view) const override;
  bool fuses_attention(std::span<const TensorType> operands) const override;
  /// The packed kernel reads the weights once for each eight rows. Decoding them moves nine times their
  /// bytes.
  std::optional<int64_t> most_packed_rows() const override { return 48; }

  int64_t fewest_transposed_elements() const override { return 1 << 19; }
  bool packs_arg_extremes() const override { return true; }
  bool repeats_exponentials() const override { return true; }
  bool repeats_interpolations() const override { return true; }
  bool repeats_checks() const override { return true; }
  bool sorts_scatters() const override { return true; }
  bool packs_conv_taps() const override { return true; }
  std::optional<ir::WindowLimits> lines_first() const override;
  /// A tile of 64 by 64 for each multiprocessor.
  int64_t filling_results() const override { return int64_t{hardware_.multiprocessors} * 64 * 64; }
  ir::ProductSides padded_sides(ir::Primitive product, ir::ProductSides sides) const override;
  int64_t reduction_parts(const ir::ReductionSizes& sizes) const override;

 private:
  Hardware hardware_;
};

ir::DeviceTraits traits_of(const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
