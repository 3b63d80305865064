// The coefficients in f32 minimise the largest relative error of each function on its interval. They were
// found by iteratively reweighted least squares at 3000 Chebyshev nodes, and are listed from the constant
// term up.
#include "codegen/cpu/emit/math.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "codegen/cpu/emit/approximation.h"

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

/// Adding it leaves no bits for a fraction, and in the low bits a whole number plus twice the exponent's
/// bias.
constexpr float kRounder = 0x1.8p23F + 2 * kExponentBias;

// Beyond these, e^x and x^2 come near to overflowing.
constexpr float kLargestExponent = 88;
constexpr float kLargestSquared = 0x1p60F;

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

/// e^x over the 254 octaves above 2^`floor`, which one exponent field can count. Below them it is 0.
Value exp_above(int floor, Value x) {
  std::array series = kExpSeries;
  for (float& coefficient : series) coefficient = std::ldexp(coefficient, floor + kExponentBias);
  const float rounder = kRounder - static_cast<float>(2 * kExponentBias + floor);
  const Value bounded = at_least(x, floor * std::numbers::ln2);
  const Value rounded = multiply_add(bounded, std::numbers::log2e_v<float>, rounder);
  const Value n = rounded - rounder;
  const Value r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  return polynomial(r, series) * bitcast(bitcast(rounded, DType::I32) << kMantissaBits, DType::F32);
}

/// x P(x^2) / Q(x^2), for a function that rises to 1. At `limit` the quotient has passed 1 by more than its
/// rounding error, so clamping gives exactly 1 from there on.
Value saturating_rational(Value x, float limit, Coefficients numerator, Coefficients denominator) {
  const Value bounded = at_least(at_most(x, limit), -limit);
  const Value square = bounded * bounded;
  return at_least(at_most(bounded * polynomial(square, numerator) / polynomial(square, denominator), 1), -1);
}

/// `positive` with the sign bit of `x`.
Value with_sign_of(Value x, Value positive) {
  return bitcast(bitcast(positive, DType::U32) | (bitcast(x, DType::U32) & 0x80000000U), DType::F32);
}

/// sin(x + half_turns π) = ±sin r, where r = x + (half_turns - n) π is within π / 2 of 0. Near a zero of the
/// function, r is what is left of some fifty bits, so it is found in f64.
Value shifted_sine(Value x, double half_turns, const std::string& library_name) {
  constexpr float kSeries[] = {1, -0.166666597F, 0.00833306648F, -0.00019809595F, 2.60576098e-06F};
  // π in two parts. The first has 29 significant bits, so its product with n is exact up to the limit.
  constexpr double kPiHigh = 0x1.921fb54p1;
  constexpr double kPiLow = 0x1.10b4611a62633p-29;
  constexpr float kLimit = 0x1p20F;

  const Value wide = cast(x, DType::F64);
  const Value rounded = multiply_add(wide, std::numbers::inv_pi, half_turns) + kWideRounder;
  const Value n = rounded - kWideRounder - half_turns;
  const Value r = cast(wide - fusible_product(n, kPiHigh) - fusible_product(n, kPiLow), DType::F32);
  const Value sign = cast(bitcast(rounded, DType::U64), DType::U32) << 31;
  const Value sine = at_least(at_most(r * polynomial(r * r, kSeries), 1), -1);
  return mended(bitcast(bitcast(sine, DType::U32) ^ sign, DType::F32), magnitude(x) > kLimit, library_name,
                {x});
}

/// asin |x| up to 1/2. Beyond, where that is steep, it is half of acos |x|.
Value small_arc(Value x) {
  constexpr float kSeries[] = {0.166667521F, 0.0749529749F, 0.0454703756F, 0.0241795145F, 0.0421663076F};
  const Value is_steep = magnitude(x) > 0.5;
  const Value square = select(is_steep, multiply_add(magnitude(x), -0.5, 0.5), x * x);
  const Value sine = select(is_steep, intrinsic("llvm.sqrt", square), magnitude(x));
  return multiply_add(sine * square, polynomial(square, kSeries), sine);
}

/// The exponent e and the mantissa m of a normal x = 2^e m, with m in [sqrt(1/2), sqrt(2)).
std::pair<Value, Value> exponent_and_mantissa(Value x) {
  constexpr auto kLowestMantissa = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Value bits = bitcast(x, DType::I32);
  const Value exponent = (bits - kLowestMantissa) >> kMantissaBits;
  return {exponent, bitcast(bits - (exponent << kMantissaBits), DType::F32)};
}

/// In f64, to 2^-33 of itself, for a normal f32. log m = 2 atanh s, where s = (m - 1) / (m + 1).
Value wide_log2(Value x) {
  constexpr double kSeries[] = {1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11};
  const auto [exponent, mantissa] = exponent_and_mantissa(x);
  const Value m = cast(mantissa, DType::F64);
  const Value s = (m - 1) / (m + 1);
  return multiply_add(s * (2 * std::numbers::log2e), polynomial(s * s, kSeries), cast(exponent, DType::F64));
}

/// In f64, to 2^-31 of itself, over the range of f32.
Value wide_exp2(Value x) {
  constexpr double kSeries[] = {1,         1,         1.0 / 2,    1.0 / 6,    1.0 / 24,
                                1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320};
  constexpr int kWideMantissaBits = 52;
  const Value bounded = at_least(at_most(x, 200), -200);
  const Value rounded = bounded + kWideRounder;
  const Value fraction = polynomial((bounded - (rounded - kWideRounder)) * std::numbers::ln2, kSeries);
  return bitcast(bitcast(fraction, DType::U64) + (bitcast(rounded, DType::U64) << kWideMantissaBits),
                 DType::F64);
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

Value emit_exp_of_negative(Value x) { return exp_above(-152, x); }
Value emit_exp_beside_one(Value x) { return exp_above(-126, at_most(x, 89)); }

// 2^n 2^f, with |f| <= 1 / 2. The least n has the bits of 0, and the series makes up for that shift.
Value emit_decay(Value x, double scale) {
  constexpr int kOctaves = 100;
  constexpr float kSingleRounder = kRounder - 2 * kExponentBias + kOctaves;
  std::array series = kExpSeries;
  for (size_t power = 0; power < series.size(); ++power) {
    series[power] = static_cast<float>(
        std::ldexp(series[power] * std::pow(std::numbers::ln2, power), kExponentBias - kOctaves));
  }
  const double to_octaves = scale * std::numbers::log2e;
  const Value bounded = at_least(x, -kOctaves / to_octaves);
  const Value rounded = multiply_add(bounded, to_octaves, kSingleRounder);
  const Value f = multiply_add(bounded, to_octaves, x.like(kSingleRounder) - rounded);
  return polynomial(f, series) * bitcast(bitcast(rounded, DType::I32) << kMantissaBits, DType::F32);
}

// log x = e ln 2 + log(1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
Value emit_log(Value x) {
  constexpr float kSeries[] = {-0.499999881F, 0.333333254F,  -0.250015825F, 0.200019792F,  -0.166090727F,
                               0.141817331F,  -0.132429674F, 0.12904948F,   -0.0762243196F};
  const Value is_subnormal = x < std::numeric_limits<float>::min();
  const auto [exponent, mantissa] = exponent_and_mantissa(select(is_subnormal, x * 0x1p23F, x));
  const Value f = mantissa - 1;
  const Value e = cast(exponent, DType::F32) - select(is_subnormal, x.like(kMantissaBits), 0);
  const Value small_terms = multiply_add(f * f, polynomial(f, kSeries), e * kLn2Low);
  const Value result = multiply_add(e, kLn2High, f + small_terms);
  const Value not_positive =
      select(equal(x, 0), x.like(-kFloatInfinity), std::numeric_limits<float>::quiet_NaN());
  return select(x > 0, select(x < kFloatInfinity, result, x), not_positive);
}

// e^x - 1 = 2^n (e^r - 1) + (2^n - 1), of which half is found first, since 2^n may overflow.
Value emit_expm1(Value x) {
  constexpr float kSeries[] = {1, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836651865F, 0.00138825213F};
  const Value bounded = at_least(at_most(x, 89), -20);
  const Value rounded = multiply_add(bounded, std::numbers::log2e_v<float>, kRounder);
  const Value n = rounded - kRounder;
  const Value r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  const Value series = polynomial(r, kSeries);
  const Value half_power = scale_by_power_of_two(splat(x.like(0.5), x.lanes), n, rounded);
  return select(equal(n, 0), x * series, multiply_add(half_power, r * series, half_power - 0.5) * 2);
}

// The slope of the logarithm makes up for what rounding added to 1 + x.
Value emit_log1p(Value x) {
  const Value sum = x + 1;
  const Value excess = select((sum > 0) & (sum < kFloatInfinity), (sum - 1 - x) / sum, 0);
  return select(equal(sum, 1), x, emit_log(sum) - excess);
}

// The angle is found in the first eighth of a turn, and mirrored from there.
Value emit_atan2(Value y, Value x) {
  constexpr float kSeries[] = {1,
                               -0.333331525F,
                               0.199937731F,
                               -0.142110556F,
                               0.106660046F,
                               -0.0755221397F,
                               0.0432118513F,
                               -0.0163679235F,
                               0.00292069092F};
  const Value is_steep = magnitude(y) > magnitude(x);
  const Value shorter = magnitude(select(is_steep, x, y));
  const Value longer = magnitude(select(is_steep, y, x));
  const Value slope = select(equal(shorter, longer), select(longer > 0, x.like(1), 0), shorter / longer);
  const Value least = slope * polynomial(slope * slope, kSeries);
  const Value acute = select(is_steep, x.like(std::numbers::pi / 2) - least, least);
  return with_sign_of(y, select(bitcast(x, DType::I32) < 0, x.like(std::numbers::pi) - acute, acute));
}

// In f64, such a quotient is never rounded up to a whole number, and its product with the divisor is exact.
Value emit_fmod(Value x, Value divisor) {
  const Value a = cast(magnitude(x), DType::F64);
  const Value b = cast(magnitude(divisor), DType::F64);
  const Value quotient = a / b;
  const Value is_usual = (quotient < 0x1p24) & (b < kFloatInfinity);
  const Value times = cast(cast(select(is_usual, quotient, 0), DType::I32), DType::F64);
  return mended(with_sign_of(x, cast(a - times * b, DType::F32)), ~is_usual, "fmod", {x, divisor});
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

Value emit_sin(Value x) { return shifted_sine(x, 0, "sin"); }
Value emit_cos(Value x) { return shifted_sine(x, 0.5, "cos"); }
Value emit_tan(Value x) { return emit_sin(x) / emit_cos(x); }

Value emit_asin(Value x) {
  const Value arc = small_arc(x);
  return with_sign_of(x, select(magnitude(x) > 0.5, multiply_add(arc, -2, std::numbers::pi / 2), arc));
}

Value emit_acos(Value x) {
  const Value arc = with_sign_of(x, magnitude(small_arc(x)));
  const Value steep = multiply_add(arc, 2, select(x < 0, x.like(std::numbers::pi), 0));
  return select(magnitude(x) > 0.5, steep, x.like(std::numbers::pi / 2) - arc);
}

Value emit_sinh(Value x) {
  const Value rise = emit_expm1(magnitude(x));
  return mended(with_sign_of(x, (rise + rise / (rise + 1)) * 0.5), magnitude(x) > kLargestExponent, "sinh",
                {x});
}

Value emit_cosh(Value x) {
  const Value power = emit_exp(magnitude(x));
  return mended(multiply_add(power, 0.5, x.like(0.5) / power), magnitude(x) > kLargestExponent, "cosh", {x});
}

Value emit_asinh(Value x) {
  const Value excess = x * x / (intrinsic("llvm.sqrt", multiply_add(x, x, 1)) + 1);
  return mended(with_sign_of(x, emit_log1p(magnitude(x) + excess)), magnitude(x) > kLargestSquared, "asinh",
                {x});
}

Value emit_acosh(Value x) {
  const Value above = at_least(x - 1, -1);  // so that the root is NaN for all x below 1
  return mended(emit_log1p(above + intrinsic("llvm.sqrt", above * (above + 2))), x > kLargestSquared, "acosh",
                {x});
}

Value emit_atanh(Value x) {
  return with_sign_of(x, emit_log1p(magnitude(x) * 2 / (x.like(1) - magnitude(x))) * 0.5);
}

// The logarithm's error is multiplied by the exponent, hence f64.
Value emit_pow(Value x, Value y) {
  const Value size = magnitude(x);
  const Value power = cast(wide_exp2(wide_log2(size) * cast(y, DType::F64)), DType::F32);
  const Value is_whole = equal(intrinsic("llvm.floor", y), y);
  const Value is_odd = is_whole & (intrinsic("llvm.floor", y * 0.5) < y * 0.5);
  const Value vanishes = equal(x, 0) & (y > 0);
  const Value unsigned_power = select(vanishes, x.like(0), power);
  const Value is_usual = (size >= std::numeric_limits<float>::min()) & (size < kFloatInfinity) &
                         (magnitude(y) < kFloatInfinity) & ((x > 0) | is_whole);
  return mended(select(is_odd, with_sign_of(x, unsigned_power), unsigned_power), ~(is_usual | vanishes),
                "pow", {x, y});
}

Value call_library(const std::string& name, const std::vector<Value>& operands, Value active) {
  Builder& builder = *operands[0].builder;
  const DType dtype = operands[0].dtype;
  const std::string symbol = dtype == DType::F32 ? name + "f" : name;
  const int lanes = std::max(operands.front().lanes, operands.back().lanes);
  if (lanes == 1) return builder.call(symbol, operands, dtype);

  std::vector<Pointer> arrays;
  for (const Value& operand : operands) {
    arrays.push_back(builder.stack_array(dtype, lanes));
    store(arrays.back(), splat(operand, lanes));
  }
  builder.loop(0, active ? active : builder.integer(lanes), 1, [&](Value lane) {
    std::vector<Value> scalars;
    scalars.reserve(arrays.size());
    for (const Pointer& array : arrays) scalars.push_back(load(array + lane));
    store(arrays[0] + lane, builder.call(symbol, scalars, dtype));
  });
  return load(arrays[0], lanes);
}

}  // namespace graphrun::codegen::cpu
