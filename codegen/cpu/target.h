#pragma once

#include "codegen/target.h"

namespace graphrun::codegen::cpu {

/// Its answers do not depend on the number of threads, so neither do plans and their results.
class CpuTarget : public Target {
 public:
  std::string objection(const Kernel& kernel) const override;
  bool reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                      const ir::View& view) const override;
  bool fuses_attention(std::span<const TensorType> operands) const override;
  bool slices_gathered_runs() const override { return true; }
  int64_t reduction_parts(const ir::ReductionSizes& sizes) const override;
};

}  // namespace graphrun::codegen::cpu
