// The polynomials are Taylor series, cut where the next term is below 2^-57 of the sum.
#include "codegen/cpu/emit/double_math.h"

#include <bit>
#include <limits>
#include <numbers>
#include <vector>

#include "codegen/cpu/emit/approximation.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr int kFractionBits = 52;

// Each in parts, of which all but the last have 32 bits, so that their products with a count are exact.
constexpr double kLn2Parts[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
constexpr double kQuarterTurnParts[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};

/// 1 / first!, 1 / (first + step)!, ..., 1 / last!
std::vector<double> inverse_factorials(int first, int last, int step) {
  std::vector<double> terms;
  double factorial = 1;
  for (int n = 1; n <= last; ++n) {
    factorial *= n;
    if (n >= first && (n - first) % step == 0) terms.push_back(1 / factorial);
  }
  return terms;
}

/// x = n unit + rest, with a whole n that is also in the low bits of `count`.
struct ReducedArgument {
  Value count;
  Value rest;

  ReducedArgument(Value x, std::span<const double> unit) : rest(x) {
    const Value rounded = multiply_add(x, 1 / (unit[0] + unit[1]), kWideRounder);
    count = bitcast(rounded, DType::U64);
    for (const double part : unit) rest = multiply_add(rounded - kWideRounder, -part, rest);
  }
};

/// e^x = power (1 + rise), where that power of two is normal.
struct SplitExponential {
  Value power;
  Value rise;

  explicit SplitExponential(Value x) {
    const auto [n, r] = ReducedArgument(x, kLn2Parts);
    power = bitcast((n << kFractionBits) + std::bit_cast<uint64_t>(1.0), DType::F64);
    rise = multiply_add(r * r, polynomial(r, inverse_factorials(2, 13, 1)), r);
  }
};

/// sin(x + quarter_turns π / 2).
Value turned_sine(Value x, int quarter_turns, const char* library_name) {
  const auto [n, r] = ReducedArgument(x, kQuarterTurnParts);
  const Value quadrant = n + quarter_turns;
  const Value square = -(r * r);
  const Value sine = multiply_add(r * square, polynomial(square, inverse_factorials(3, 17, 2)), r);
  const Value cosine = multiply_add(square, polynomial(square, inverse_factorials(2, 16, 2)), 1);
  const Value result =
      bitcast(select(equal(quadrant & 1, 0), sine, cosine), DType::U64) ^ ((quadrant >> 1) << 63);
  // So near a zero, too few of the parts' bits are left.
  const Value is_rare = (magnitude(x) > 0x1p20) | ((magnitude(r) < 0x1p-30) & (magnitude(x) > 1));
  const Value usual = bitcast(result, DType::F64);
  return mended(quarter_turns == 0 ? select(equal(x, 0), x, usual) : usual, is_rare, library_name, {x});
}

}  // namespace

Value emit_double_exp(Value x) {
  constexpr double kMostNormal = 708;
  const Value vanishes = x < -746;  // as the masked scores of a softmax do
  const Value bounded = select(vanishes, x.like(0), x);
  const auto [power, rise] = SplitExponential(bounded);
  return mended(select(vanishes, x.like(0), multiply_add(power, rise, power)),
                magnitude(bounded) > kMostNormal, "exp", {x});
}

Value emit_double_tanh(Value x) {
  const auto [power, rise] = SplitExponential(at_most(magnitude(x), 20) * 2);
  const Value excess = multiply_add(power, rise, power - 1);
  const Value sign = bitcast(x, DType::U64) & std::bit_cast<uint64_t>(-0.0);
  return bitcast(bitcast(excess / (excess + 2), DType::U64) | sign, DType::F64);
}

// With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh s = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...).
Value emit_double_log(Value x) {
  constexpr double kSeries[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                                2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
  const Value bits = bitcast(x, DType::I64);
  const Value exponent = (bits - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)) >> kFractionBits;
  const Value f = bitcast(bits - (exponent << kFractionBits), DType::F64) - 1;
  const Value s = f / (f + 2);
  const Value e = cast(cast(exponent, DType::I32), DType::F64);
  const Value small_terms =
      multiply_add(s, multiply_add(s * s, polynomial(s * s, kSeries), -f), e * kLn2Parts[1]);
  const Value is_normal =
      (x >= std::numeric_limits<double>::min()) & (x <= std::numeric_limits<double>::max());
  return mended(multiply_add(e, kLn2Parts[0], f + small_terms), ~is_normal, "log", {x});
}

Value emit_double_sin(Value x) { return turned_sine(x, 0, "sin"); }
Value emit_double_cos(Value x) { return turned_sine(x, 1, "cos"); }

}  // namespace graphrun::codegen::cpu
