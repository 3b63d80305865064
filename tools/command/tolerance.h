#pragma once

#include "graph/compare.h"
#include "tools/command/arguments.h"

namespace graphrun::command {

/// What rounding explains for results in `dtype` at the chosen precision, unless --rtol or --atol say
/// otherwise.
inline Tolerance tolerance_for(DType dtype, const Arguments& arguments) {
  if (is_float(dtype) && dtype != DType::BF16 && arguments.precision != GRAPHRUN_PRECISION_MODEL) {
    dtype = arguments.precision == GRAPHRUN_PRECISION_BF16 ? DType::BF16 : DType::F16;  // TF32 rounds as f16
  }
  Tolerance tolerance = Tolerance::usual_for(dtype);
  if (arguments.atol) tolerance = {.relative = tolerance.relative, .absolute = *arguments.atol};
  if (arguments.rtol) tolerance.relative = *arguments.rtol;
  return tolerance;
}

}  // namespace graphrun::command
