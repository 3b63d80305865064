#pragma once

#include "codegen/cpu/isa.h"
#include "codegen/target.h"

namespace graphrun::codegen::cpu {

/// Its answers do not depend on the number of threads, so neither do plans and their results.
class CpuTarget : public Target {
 public:
  explicit CpuTarget(Isa isa = kAvx512) : isa_(isa) {}

  std::string objection(const Kernel& kernel) const override;
  int64_t fewest_transposed_elements() const override;
  std::optional<Kernel> side_by_side(const Kernel& first, const Kernel& next) const override;
  bool reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                      const ir::View& view) const override;
  bool fuses_attention(std::span<const TensorType> operands) const override;
  bool gathers_slowly() const override { return true; }
  bool slices_gathered_runs() const override { return true; }
  int64_t vector_lanes() const override { return isa_.float_lanes(); }
  std::optional<ir::WindowLimits> lines_first() const override { return ir::WindowLimits{.fewest_taps = 16}; }
  bool repeats_exponentials() const override { return isa_.has(Feature::Avx512); }
  int64_t reduction_parts(const ir::ReductionSizes& sizes) const override;

 private:
  Isa isa_;
};

}  // namespace graphrun::codegen::cpu
