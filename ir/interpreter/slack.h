// The parts of estimate(). Each gives the slack of `value`, which is what the interpreter made of the
// operands.
#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "ir/estimate.h"

namespace graphrun::ir {

using Estimates = std::span<const Estimate>;
using Slack = std::vector<double>;

inline constexpr double kUndecided = std::numeric_limits<double>::infinity();

/// Marks a zero that may have either sign.
inline constexpr double kEitherZero = std::numeric_limits<double>::min();

struct FloatFormat {
  double epsilon;  // two correct roundings of one number differ by no more than this share of it,
  double least;    // or by this much among the subnormals
  double largest;

  /// The slack after one more rounding, of a value that had `slack` before.
  double rounded(double value, double slack) const {
    const double reach = std::abs(value) + slack;
    return reach <= largest ? slack + epsilon * reach + least : kUndecided;
  }
};

constexpr FloatFormat format_of(DType dtype) {
  switch (is_float(dtype) ? as_float(dtype) : FloatType::F64) {
    case FloatType::F16: return {0x1p-10, 0x1p-24, 65504};
    case FloatType::BF16: return {0x1p-7, 0x1p-126, 0x1.fep127};
    case FloatType::F32: return {0x1p-23, 0x1p-126, 0x1.fffffep127};
    case FloatType::F64: break;
  }
  return {0x1p-52, 0x1p-1022, std::numeric_limits<double>::max()};
}

/// 0 between equal infinities and between NaNs; undecided between either and anything else.
inline double distance_between(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kUndecided;
}

Slack elementwise_slack(const Operation& operation, Estimates operands, const Tensor& value);

/// Of a reduction, a scan or a scatter.
Slack combining_slack(const Operation& operation, Estimates operands, const Tensor& value);

Slack fourier_slack(const FourierSettings& settings, const Estimate& x, const Tensor& value);

/// Of a matmul or a convolution.
Slack product_slack(const Operation& operation, Estimates operands, const Tensor& value, Factors factors);
Slack byte_product_slack(Estimates operands, const Tensor& value);
Slack packed_matmul_slack(const Operation& operation, Estimates operands, const Tensor& value,
                          Factors factors);

}  // namespace graphrun::ir
