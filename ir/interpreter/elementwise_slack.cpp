// Nearly every elementwise primitive is monotonic in each operand, so its extremes lie at the corners of the
// operands' ranges. The exceptions are ranges that hold a pole or a jump.
#include <algorithm>

#include "ir/interpreter.h"
#include "ir/interpreter/slack.h"

namespace graphrun::ir {
namespace {

/// The error of exp, tanh and the like in a kernel and in the host's library together, in units of epsilon.
constexpr double kFunctionUlps = 12;

struct Range {
  double middle = 0;
  double slack = 0;

  bool holds(double number) const { return slack > 0 && std::abs(middle - number) <= slack; }
};

bool may_jump(Primitive primitive, DType result, Range a, Range b) {
  switch (primitive) {
    case Primitive::Div: return b.holds(0);
    case Primitive::Rem: return a.slack + b.slack > 0;
    case Primitive::Pow: return a.holds(0) || (a.middle < 0 && b.slack > 0);
    case Primitive::Atan2: return a.holds(0) || (a.middle == 0 && b.holds(0));
    case Primitive::Sin:
    case Primitive::Cos:
    case Primitive::Tan: return a.slack > 0.5;
    case Primitive::Equal: return Range{a.middle, a.slack + b.slack}.holds(b.middle);
    case Primitive::Convert: return result == DType::Bool && a.holds(0);
    default: return false;
  }
}

/// What a peak or a pole between the corners adds to them.
double between_corners(Primitive primitive, Range a) {
  if (primitive == Primitive::Sin || primitive == Primitive::Cos) return a.slack * a.slack;
  if (primitive != Primitive::Tan) return 0;
  return std::tan(a.middle - a.slack) > std::tan(a.middle + a.slack) ? kUndecided : 0;
}

/// Whether adding `small` leaves `large` as it is, as a score does a mask of -3e38.
bool swallows(Range large, Range small, FloatFormat arithmetic) {
  return large.slack == 0 &&
         std::abs(small.middle) + small.slack < std::abs(large.middle) * arithmetic.epsilon / 8;
}

/// Products of such numbers are exact in f64.
bool is_short(double number) { return !std::isfinite(number) || static_cast<float>(number) == number; }

Tensor shifted(const Estimate& operand, double direction) {
  if (!is_float(operand.value.dtype())) return operand.value;
  std::vector<double> numbers = operand.value.to_reals();
  for (size_t i = 0; i < operand.slack.size(); ++i) {
    if (operand.slack[i] > 0) numbers[i] += direction * operand.slack[i];
  }
  return Tensor::of(operand.value.shape(), numbers);
}

/// The operation in f64 at each corner of the operands' ranges.
std::vector<Tensor> corners_of(Operation operation, Estimates operands) {
  if (is_float(operation.type.dtype)) operation.type.dtype = DType::F64;
  std::vector<std::vector<Tensor>> corners(1);
  for (const Estimate& operand : operands) {
    const size_t count = corners.size();
    const Tensor low = shifted(operand, -1);
    for (size_t i = 0; i < count; ++i) {
      if (!operand.slack.empty()) corners.emplace_back(corners[i]).push_back(shifted(operand, 1));
      corners[i].push_back(low);
    }
  }
  std::vector<Tensor> results;
  for (const std::vector<Tensor>& corner : corners) results.push_back(evaluate(operation, corner));
  return results;
}

/// How far the corners are from `value`.
Slack spread_of(const std::vector<Tensor>& corners, const Tensor& value) {
  Slack spread(value.size());
  const std::vector<double> middle = value.to_reals();
  for (const Tensor& corner : corners) {
    const std::vector<double> numbers = corner.to_reals();
    for (size_t i = 0; i < spread.size(); ++i) {
      double distance = distance_between(numbers[i], middle[i]);
      if (!is_float(value.dtype())) {
        distance = corner.at(i).as<uint64_t>() == value.at(i).as<uint64_t>() ? 0 : kUndecided;
      } else if (distance == 0 && middle[i] == 0 && std::signbit(numbers[i]) != std::signbit(middle[i])) {
        distance = kEitherZero;
      }
      spread[i] = std::max(spread[i], distance);
    }
  }
  return spread;
}

Slack select_slack(Estimates operands, const Tensor& value) {
  const std::span<const bool> conditions = operands[0].value.values<bool>();
  Slack slack(value.size());
  for (int64_t i = 0; i < value.size(); ++i) {
    const Estimate& other = operands[conditions[i] ? 2 : 1];
    slack[i] = operands[conditions[i] ? 1 : 2].slack_at(i);
    if (operands[0].slack_at(i) == 0) continue;
    const double chosen = value.at(i).as<double>();
    const double reach = distance_between(chosen, other.value.at(i).as<double>()) + other.slack_at(i);
    const bool is_near = is_float(value.dtype()) && std::isfinite(chosen);
    slack[i] = is_near ? std::max({slack[i], reach, kEitherZero}) : kUndecided;
  }
  return slack;
}

/// Of operations on bits, where an inexact operand or the payload of a NaN could give anything.
Slack bitwise_slack(Estimates operands, const Tensor& value) {
  Slack slack(value.size());
  for (const Estimate& operand : operands) {
    const bool may_be_nan = is_float(operand.value.dtype());
    for (int64_t i = 0; i < value.size() && (may_be_nan || !operand.slack.empty()); ++i) {
      if (operand.slack_at(i) > 0 || std::isnan(operand.value.at(i).as<double>())) slack[i] = kUndecided;
    }
  }
  return slack;
}

}  // namespace

Slack elementwise_slack(const Operation& operation, Estimates operands, const Tensor& value) {
  const Primitive primitive = operation.primitive;
  const DType dtype = value.dtype();
  if (primitive == Primitive::Select) return select_slack(operands, value);
  if (primitive == Primitive::Bitcast || !is_float(operands[0].value.dtype()))
    return bitwise_slack(operands, value);
  if (primitive == Primitive::Convert && operands[0].slack.empty()) return {};

  Slack slack = spread_of(corners_of(operation, operands), value);
  const std::vector<double> first = operands.front().value.to_reals();
  const std::vector<double> last = operands.back().value.to_reals();
  const std::vector<double> results = value.to_reals();
  const FloatFormat arithmetic = format_of(compute_dtype(dtype));
  const ElementwiseInfo::Rounding rounding = info(primitive).elementwise.rounding;
  const bool is_sum = primitive == Primitive::Add || primitive == Primitive::Sub;
  for (size_t i = 0; i < slack.size(); ++i) {
    const Range a{first[i], operands.front().slack_at(i)};
    const Range b{last[i], operands.back().slack_at(i)};
    if (is_sum && (swallows(a, b, arithmetic) || swallows(b, a, arithmetic))) {
      slack[i] = 0;
      continue;
    }
    if (a.slack + b.slack == kUndecided || may_jump(primitive, dtype, a, b)) slack[i] = kUndecided;
    slack[i] += between_corners(primitive, a);
    if (!is_float(dtype) || rounding == ElementwiseInfo::Rounding::Exact ||
        (slack[i] == 0 && !std::isfinite(results[i])))
      continue;
    if (rounding == ElementwiseInfo::Rounding::Close) {
      slack[i] += kFunctionUlps * arithmetic.epsilon * (std::abs(results[i]) + slack[i]) + arithmetic.least;
    }
    if (const std::optional<DType> accuracy = operation.settings.accuracy)
      slack[i] = format_of(*accuracy).rounded(results[i], slack[i]);
    const bool is_exact =
        slack[i] + a.slack + b.slack == 0 && is_short(a.middle) && is_short(b.middle) && is_short(results[i]);
    if (!is_exact) slack[i] = format_of(dtype).rounded(results[i], slack[i]);
  }
  return slack;
}

}  // namespace graphrun::ir
