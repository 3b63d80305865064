#include "ir/passes/passes.h"

namespace graphrun::ir {

Function optimize(Function function, const OptimizeOptions& options) {
  if (options.reduction_parts) function = split_reductions(function, options.reduction_parts);
  return function;
}

}  // namespace graphrun::ir
