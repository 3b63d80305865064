// The coefficients minimise the largest relative error of each function on its interval. They were found by
// iteratively reweighted least squares at 3000 Chebyshev nodes, and are listed from the constant term up.
#include "codegen/cpu/emit/math.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace graphrun::codegen::cpu {
namespace {

using Coefficients = std::span<const float>;

constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;
constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts. The first has nine significant bits, so its product with an exponent is exact.
constexpr float kLn2High = 355.0F / 512;
constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

/// For |x| <= ln(2) / 2.
constexpr std::array<float, 7> kExpSeries{
    1, 1, 0.49999994F, 0.166665211F, 0.041668389F, 0.0083687352F, 0.00138145592F};

Value polynomial(Value x, Coefficients coefficients) {
  Value sum = x.like(coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) sum = multiply_add(sum, x, coefficients[power]);
  return sum;
}

/// Adding it leaves no bits for a fraction, and in the low bits a whole number plus twice the exponent's
/// bias.
constexpr float kRounder = 0x1.8p23F + 2 * kExponentBias;

/// x * 2^n, for a whole n in [-151, 129]. `rounded` is n + kRounder.
Value scale_by_power_of_two(Value x, Value n, Value rounded) {
  Builder& builder = *x.builder;
  constexpr int kLanes = 16;
  if (builder.isa().has(Feature::Avx512) && x.lanes % kLanes == 0) {
    const Value all_lanes = builder.constant(DType::U16, 0xffff);
    const Value current_rounding = builder.constant(DType::I32, 4);
    std::vector<Value> pieces;
    for (int first = 0; first < x.lanes; first += kLanes) {
      const Value piece = slice_lanes(x, first, kLanes);
      pieces.push_back(builder.call(
          "llvm.x86.avx512.mask.scalef.ps.512",
          {piece, slice_lanes(n, first, kLanes), piece, all_lanes, current_rounding}, DType::F32, kLanes));
    }
    return concatenate(pieces);
  }
  // In two steps, as 2^n itself may not be a normal number.
  const Value both = bitcast(rounded, DType::I32);
  const Value first = (both >> 1) << kMantissaBits;
  return x * bitcast(first, DType::F32) * bitcast((both << kMantissaBits) - first, DType::F32);
}

/// x P(x^2) / Q(x^2), for a function that rises to 1. At `limit` the quotient has passed 1 by more than its
/// rounding error, so clamping gives exactly 1 from there on.
Value saturating_rational(Value x, float limit, Coefficients numerator, Coefficients denominator) {
  const Value bounded = at_least(at_most(x, limit), -limit);
  const Value square = bounded * bounded;
  return at_least(at_most(bounded * polynomial(square, numerator) / polynomial(square, denominator), 1), -1);
}

}  // namespace

// e^x = 2^n e^r, with |r| <= ln(2) / 2.
Value emit_exp(Value x) {
  // Masked softmax is full of results that vanish, and an underflow costs Intel's cores over 100 cycles.
  const Value vanishes = x < -104;
  const Value bounded = select(vanishes, x.like(0), at_most(x, 89));
  const Value rounded = multiply_add(bounded, std::numbers::log2e_v<float>, kRounder);
  const Value n = rounded - kRounder;
  const Value r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  return select(vanishes, x.like(0), scale_by_power_of_two(polynomial(r, kExpSeries), n, rounded));
}

// 2^n 2^f, with |f| <= 1 / 2. The least n has the bits of 0.
Value emit_decay(Value x, double scale) {
  constexpr float kSingleRounder = kRounder - kExponentBias;
  std::array series = kExpSeries;
  for (size_t power = 0; power < series.size(); ++power)
    series[power] = static_cast<float>(series[power] * std::pow(std::numbers::ln2, power));
  const double to_octaves = scale * std::numbers::log2e;
  const Value bounded = at_least(x, -kExponentBias / to_octaves);
  const Value rounded = multiply_add(bounded, to_octaves, kSingleRounder);
  const Value f = multiply_add(bounded, to_octaves, x.like(kSingleRounder) - rounded);
  return polynomial(f, series) * bitcast(bitcast(rounded, DType::I32) << kMantissaBits, DType::F32);
}

// log x = e ln 2 + log(1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
Value emit_log(Value x) {
  constexpr float kSeries[] = {-0.499999881F, 0.333333254F,  -0.250015825F, 0.200019792F,  -0.166090727F,
                               0.141817331F,  -0.132429674F, 0.12904948F,   -0.0762243196F};
  constexpr auto kLowestMantissa = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Value is_subnormal = x < std::numeric_limits<float>::min();
  const Value bits = bitcast(select(is_subnormal, x * 0x1p23F, x), DType::I32);
  const Value exponent = (bits - kLowestMantissa) >> kMantissaBits;
  const Value f = bitcast(bits - (exponent << kMantissaBits), DType::F32) - 1;
  const Value e = cast(exponent, DType::F32) - select(is_subnormal, x.like(kMantissaBits), 0);
  const Value small_terms = multiply_add(f * f, polynomial(f, kSeries), e * kLn2Low);
  const Value result = multiply_add(e, kLn2High, f + small_terms);
  const Value not_positive =
      select(equal(x, 0), x.like(-kFloatInfinity), std::numeric_limits<float>::quiet_NaN());
  return select(x > 0, select(x < kFloatInfinity, result, x), not_positive);
}

Value emit_tanh(Value x) {
  constexpr float kNumerator[] = {1, 0.133839801F, 0.00349899661F, 2.06612731e-05F, 1.34198359e-08F};
  constexpr float kDenominator[] = {1, 0.46717301F, 0.0258902088F, 0.000329103932F, 7.80473499e-07F};
  return saturating_rational(x, 9.9F, kNumerator, kDenominator);
}

Value emit_erf(Value x) {
  constexpr float kNumerator[] = {1.12837911F,    0.189667016F,   0.0526681133F,
                                  0.00373835559F, 0.00028506259F, 2.06647428e-06F};
  constexpr float kDenominator[] = {
      1, 0.501420796F, 0.11381904F, 0.0149142966F, 0.00115737878F, 3.82700491e-05F};
  return saturating_rational(x, 4.3F, kNumerator, kDenominator);
}

}  // namespace graphrun::codegen::cpu
