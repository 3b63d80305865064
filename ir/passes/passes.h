// The optimiser. Each pass is a function in the file of its name; optimize() lists them in order.
//
// Every pass rebuilds the function through a Builder, which merges common subexpressions and drops dead code.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/function.h"

namespace graphrun::ir {

using AttentionFilter = std::function<bool(std::span<const TensorType> operands)>;
using ReductionSplitter = std::function<int64_t(int64_t rows, int64_t row_length)>;

struct OptimizeOptions {
  std::optional<DType> product_dtype;  // f16 or bf16, to run f32 matmuls and convolutions in
  AttentionFilter fuses_attention;     // empty for none
  ReductionSplitter reduction_parts;   // empty to leave reductions whole
};

Function optimize(Function function, const OptimizeOptions& options);

Function split_reductions(const Function& function, const ReductionSplitter& parts);

}  // namespace graphrun::ir
