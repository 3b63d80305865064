// The interpreter with error bounds: what any correct kernel may give for each element.
//
// Kernels keep f16 and bf16 intermediates in f32, contract multiplications and additions, and sum in any
// order. No fixed tolerance suits that: after a cancellation or a floor, a correct result can be far from the
// interpreter's, while a copy must be exact. So each element carries its own bound through the function.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/tensor.h"
#include "ir/function.h"

namespace graphrun::ir {

struct Estimate {
  Tensor value;

  /// How far each element may be from `value`; empty if all are 0. With 0 even the sign of a zero must match.
  /// Infinite where rounding decides the outcome, as in comparing two nearly equal sums: anything is right
  /// there.
  std::vector<double> slack;

  double slack_at(int64_t index) const { return slack.empty() ? 0 : slack[index]; }
};

/// What matmuls and convolutions may do to their factors before multiplying them.
struct Factors {
  bool rescaled = false;     // round them once more, as when the optimiser folds a scale into weights
  bool tf32 = false;         // round f32 to ten bits
  bool transformed = false;  // as in Winograd's convolution, which shares rounding errors among neighbours
};

/// The results of `function` on exact arguments. Checks are taken to hold.
std::vector<Estimate> estimate(const Function& function, std::span<const Tensor> arguments, Factors factors);

/// Nothing if every element is within its slack, else a sentence that names the first that is not.
std::optional<std::string> find_departure(const Tensor& actual, const Estimate& expected);

}  // namespace graphrun::ir
