// Sums and products in any order: n terms are within n roundings of the same operation on their magnitudes
// (Higham, Accuracy and Stability of Numerical Algorithms, chapters 3 and 4).
#include <algorithm>
#include <functional>

#include "ir/interpreter.h"
#include "ir/interpreter/slack.h"

namespace graphrun::ir {
namespace {

/// However long a sum is, a kernel must not lose more than this. The worst case would excuse wrong answers.
constexpr double kMostRoundings = 1024;

constexpr double kTf32Epsilon = 0x1p-10;

/// Of the largest result's magnitude, which a transformed convolution may add to any other.
constexpr double kSharedRoundings = 4;

using ElementMap = std::function<double(double value, double slack)>;

/// The operation in f64, on a function of each element of its data operands.
std::vector<double> on_mapped(Operation operation, Estimates operands, const ElementMap& map) {
  std::vector<Tensor> mapped;
  for (const Estimate& operand : operands) {
    if (operation.primitive == Primitive::Scatter && mapped.size() % 2 == 1) {
      mapped.push_back(operand.value);  // the indices, or the sources
      continue;
    }
    std::vector<double> numbers = operand.value.to_reals();
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = map(numbers[i], operand.slack_at(i));
    mapped.push_back(Tensor::of(operand.value.shape(), numbers));
  }
  operation.type.dtype = DType::F64;
  return evaluate(operation, mapped).to_reals();
}

double finite_magnitude(double value, double /*slack*/) { return std::isfinite(value) ? std::abs(value) : 0; }
double finite_reach(double value, double slack) { return finite_magnitude(value, 0) + slack; }

bool all_exact(Estimates operands) {
  return std::ranges::all_of(operands, [](const Estimate& operand) { return operand.slack.empty(); });
}

/// The sum of `map` over the elements that are joined into each result.
std::vector<double> total_of(Operation operation, Estimates operands, const ElementMap& map) {
  set_combiner(operation, Combiner::Sum);
  return on_mapped(operation, operands, map);
}

/// Of integers, and of floats that are chosen rather than computed.
Slack choice_slack(const Operation& operation, Estimates operands, const Tensor& value) {
  Slack slack(value.size());
  if (!all_exact(operands)) {
    slack = total_of(operation, operands, [](double, double own) { return own == kUndecided ? own : 0; });
  }
  if (!is_float(value.dtype())) return slack;
  const std::vector<double> results = value.to_reals();
  for (const double direction : {-1, 1}) {
    const std::vector<double> corner =
        on_mapped(operation, operands, [&](double number, double own) { return number + direction * own; });
    for (size_t i = 0; i < slack.size(); ++i)
      slack[i] =
          std::max({slack[i], distance_between(corner[i], results[i]), results[i] == 0 ? kEitherZero : 0});
  }
  return slack;
}

/// `magnitude` and `reach` are the operation on the terms' magnitudes, without and with their slack.
double accumulated_slack(double result, double magnitude, double reach, double share_lost, DType accumulator,
                         DType dtype) {
  if (!(reach < format_of(accumulator).largest / 2)) return kUndecided;
  if (std::isfinite(result)) {
    return format_of(dtype).rounded(
        result, reach - magnitude + share_lost * reach + kMostRoundings * format_of(accumulator).least);
  }
  return reach < format_of(dtype).largest / 2 ? 0
                                              : kUndecided;  // an infinite term decides it, or an overflow
}

}  // namespace

Slack combining_slack(const Operation& operation, Estimates operands, const Tensor& value) {
  const std::optional<Combiner> combiner = combiner_of(operation);
  const DType dtype = value.dtype();
  if (!is_float(dtype) || (combiner != Combiner::Sum && combiner != Combiner::Product))
    return choice_slack(operation, operands, value);

  const DType accumulator = operation.primitive == Primitive::Scatter ? dtype : compute_dtype(dtype);
  const FloatFormat arithmetic = format_of(accumulator);
  const std::vector<double> results = value.to_reals();
  const std::vector<double> terms = total_of(operation, operands, [](double, double) { return 1; });
  const std::vector<double> magnitude = on_mapped(operation, operands, finite_magnitude);
  Slack slack = all_exact(operands) ? magnitude : on_mapped(operation, operands, finite_reach);
  for (size_t i = 0; i < slack.size(); ++i) {
    const double roundings = combiner == Combiner::Sum ? std::min(terms[i], kMostRoundings) : terms[i];
    slack[i] = accumulated_slack(results[i], magnitude[i], slack[i], roundings * arithmetic.epsilon,
                                 accumulator, dtype);
  }
  if (combiner == Combiner::Sum) return slack;

  // In some order the large factors overflow, or the small ones vanish, before they meet the others.
  const std::vector<double> large = on_mapped(operation, operands, [](double number, double own) {
    return std::isnan(number) ? kUndecided : std::max(std::abs(number) + own, 1.0);
  });
  const std::vector<double> small = on_mapped(operation, operands, [](double number, double) {
    return number == 0 ? 1 : std::min(std::abs(number), 1.0);
  });
  for (size_t i = 0; i < slack.size(); ++i) {
    if (!(large[i] < arithmetic.largest / 2)) slack[i] = kUndecided;
    if (small[i] < arithmetic.least / arithmetic.epsilon) slack[i] += large[i] * terms[i] * arithmetic.least;
  }
  return slack;
}

Slack product_slack(const Operation& operation, Estimates operands, const Tensor& value, Factors factors) {
  const DType dtype = value.dtype();
  const DType accumulator = compute_dtype(dtype);
  const Tensor& weights = operands[1].value;
  const int64_t terms = operation.primitive == Primitive::Conv ? weights.size() / weights.shape()[0]
                                                               : weights.shape().end()[-2];
  double share_lost = std::min(static_cast<double>(terms), kMostRoundings) * format_of(accumulator).epsilon;
  if (factors.rescaled) share_lost += format_of(dtype).epsilon;
  if (factors.tf32 && dtype == DType::F32) share_lost += 2 * kTf32Epsilon;

  const bool is_exact = all_exact(operands);
  const std::vector<double> results = value.to_reals();
  const std::vector<double> magnitude = on_mapped(operation, operands, finite_magnitude);
  Slack slack = is_exact ? magnitude : on_mapped(operation, operands, finite_reach);
  for (size_t i = 0; i < slack.size(); ++i) {
    const bool sign_is_open = !is_exact && !std::isfinite(results[i]);  // of what multiplies an infinity
    slack[i] = sign_is_open
                   ? kUndecided
                   : accumulated_slack(results[i], magnitude[i], slack[i], share_lost, accumulator, dtype);
  }
  if (factors.transformed && operation.primitive == Primitive::Conv && terms > weights.shape().back()) {
    const double shared = kSharedRoundings * format_of(accumulator).epsilon * std::ranges::max(magnitude);
    for (size_t i = 0; i < slack.size(); ++i) slack[i] += std::isfinite(results[i]) ? shared : 0;
  }
  return slack;
}

}  // namespace graphrun::ir
