// The Fourier transform by its defining sums, and a bound on what a fast one loses to rounding.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/run_control.h"
#include "ir/interpreter/families.h"
#include "ir/interpreter/slack.h"

namespace graphrun::ir {
namespace {

/// For each doubling of the length, counting those of a twiddle factor that is itself a product.
constexpr double kRoundingsPerLevel = 4;

/// The elements of [outer, length, inner, parts], by their line.
struct SignalLayout {
  /// A result that has turned lies as [outer, inner, length, parts].
  explicit SignalLayout(const Shape& shape, bool has_turned = false)
      : lines(shape[0] * shape[has_turned ? 1 : 2]),
        length(shape[has_turned ? 2 : 1]),
        inner(has_turned ? 1 : shape[2]),
        parts(shape[3]) {}

  int64_t place(int64_t line, int64_t point) const {
    return ((line / inner * length + point) * inner + line % inner) * parts;
  }

  int64_t lines;
  int64_t length;
  int64_t inner;
  int64_t parts;
};

struct Phasor {
  double real = 0;
  double imaginary = 0;
};

}  // namespace

Tensor evaluate_fourier(const Operation& operation, const Tensor& x) {
  const SignalLayout in(x.shape());
  const auto& settings = operation.as<FourierSettings>();
  const SignalLayout out(operation.type.shape, settings.turns);
  const double turn = (settings.inverse ? 2 : -2) * std::numbers::pi;
  std::vector<Phasor> roots;
  for (int64_t power = 0; power < in.length; ++power) {
    const double angle = turn * static_cast<double>(power) / static_cast<double>(in.length);
    roots.push_back({std::cos(angle), 2 * power == in.length ? 0 : std::sin(angle)});
  }
  const std::vector<double> numbers = x.to_reals();
  std::vector<Phasor> samples(in.length);
  Tensor result = Tensor::uninitialized(operation.type);
  for (int64_t line = 0; line < in.lines; ++line) {
    check_cancelled();
    for (int64_t time = 0; time < in.length; ++time)
      samples[time] = {numbers[in.place(line, time)], in.parts == 2 ? numbers[in.place(line, time) + 1] : 0};
    for (int64_t bin = 0; bin < out.length; ++bin) {
      Phasor sum;
      for (int64_t power = 0; const Phasor& sample : samples) {
        sum.real += sample.real * roots[power].real - sample.imaginary * roots[power].imaginary;
        sum.imaginary += sample.real * roots[power].imaginary + sample.imaginary * roots[power].real;
        power += power + bin < in.length ? bin : bin - in.length;
      }
      if (settings.turns) {
        const double angle =
            turn * static_cast<double>(line % in.inner * bin) / static_cast<double>(in.length * in.inner);
        sum = {sum.real * std::cos(angle) - sum.imaginary * std::sin(angle),
               sum.real * std::sin(angle) + sum.imaginary * std::cos(angle)};
      }
      result.set(out.place(line, bin), sum.real);
      result.set(out.place(line, bin) + 1, sum.imaginary);
    }
  }
  return result;
}

Slack fourier_slack(const FourierSettings& settings, const Estimate& x, const Tensor& value) {
  const SignalLayout in(x.value.shape());
  const SignalLayout out(value.shape(), settings.turns);
  const FloatFormat arithmetic = format_of(value.dtype());
  const double roundings = kRoundingsPerLevel * std::log2(2 * static_cast<double>(in.length));
  const std::vector<double> numbers = x.value.to_reals();
  Slack slack(value.size());
  for (int64_t line = 0; line < in.lines; ++line) {
    double inherited = 0;
    double reach = 0;
    for (int64_t time = 0; time < in.length; ++time) {
      for (int64_t i = in.place(line, time); i < in.place(line, time) + in.parts; ++i) {
        inherited += x.slack_at(i);
        reach += std::abs(numbers[i]) + x.slack_at(i);
      }
    }
    // Where an infinity becomes a NaN depends on the order of the butterflies.
    const double bound = reach < arithmetic.largest / 4
                             ? inherited + roundings * (arithmetic.epsilon * reach +
                                                        arithmetic.least * static_cast<double>(in.length))
                             : kUndecided;
    for (int64_t bin = 0; bin < out.length; ++bin) std::fill_n(&slack[out.place(line, bin)], 2, bound);
  }
  return slack;
}

}  // namespace graphrun::ir
