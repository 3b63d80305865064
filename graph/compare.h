// Whether a computed tensor agrees with an expected one.
#pragma once

#include <optional>
#include <string>

#include "graph/tensor.h"

namespace graphrun {

/// A float may differ by absolute + relative * |expected| + of_largest * (largest finite |expected|).
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double of_largest = 0;

  /// What rounding in a different order explains for a whole model in this dtype.
  static Tolerance usual_for(DType dtype);
};

/// Nothing if they agree, else a sentence that names the worst element. Types, integers and bools must match
/// exactly; NaN matches NaN, and an infinity only itself.
std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace graphrun
