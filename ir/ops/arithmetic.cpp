#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

using P = Primitive;

template <Primitive kPrimitive>
Outputs lower_unary(OpContext& c) {
  return unary(kPrimitive, c.input(0));
}

template <Primitive kPrimitive>
Outputs lower_rounding(OpContext& c) {
  return is_float(c.input(0).dtype()) ? unary(kPrimitive, c.input(0)) : c.input(0);
}

/// Folds from the left if there are more than two inputs.
template <Primitive kPrimitive>
Outputs lower_binary(OpContext& c) {
  Value result = c.input(0);
  for (const Value next : c.inputs(1)) result = binary(kPrimitive, result, next);
  return result;
}

Value truncated(Value x) { return select(less(x, 0), ceil(x), floor(x)); }

/// Whether a truncating division rounded up, seen from its remainder.
Value rounded_up(Value remainder, Value divisor) {
  return not_equal(remainder, 0) & (less(remainder, 0) ^ less(divisor, 0));
}

Outputs lower_floor_div(OpContext& c) {
  const Value a = c.input(0);
  const Value b = c.input(1);
  if (is_float(a.dtype())) return floor(a / b);
  return a / b - convert(rounded_up(a % b, b), a.dtype());
}

Outputs lower_mod(OpContext& c) {
  const Value remainder = c.input(0) % c.input(1);
  return select(rounded_up(remainder, c.input(1)), remainder + c.input(1), remainder);
}

Value integer_power(Value base, Value exponent) {
  Value result = base.builder->full_like(base, 1);
  Value square = base;
  for (int bit = 0; bit < 8 * size_of(exponent.dtype()); ++bit) {
    result = select(equal(binary(P::ShiftRight, exponent, bit) & 1, 1), result * square, result);
    square = square * square;
  }
  return select(less(exponent, 0) & not_equal(abs(base), 1), 0, result);
}

Outputs lower_pow(OpContext& c) {
  const Value base = c.input(0);
  const Value exponent = c.input(1);
  if (is_float(base.dtype()))
    return convert(binary(P::Pow, widen(base), convert(exponent, compute_dtype(base.dtype()))), base.dtype());
  if (is_integer(exponent.dtype())) return integer_power(base, exponent);
  return convert(binary(P::Pow, convert(base, DType::F64), convert(exponent, DType::F64)), base.dtype());
}

Outputs lower_round(OpContext& c) {
  const Value x = c.input(0);
  const bool away = c.attributes.choice("halves", {"even", "away"}) == 1;
  if (!is_float(x.dtype())) return x;
  if (!away) return round_even(x);
  const Value whole = truncated(x);
  return select(greater_equal(abs(x - whole), 0.5), select(less(x, 0), whole - 1, whole + 1), whole);
}

Outputs lower_sign(OpContext& c) {
  const Value x = c.input(0);
  return select(greater(x, 0), 1, select(less(x, 0), -1, x));
}

Value is_infinite(Value x) {
  if (!is_float(x.dtype())) return x.builder->full(DType::Bool, x.dims(), false);
  return equal(abs(x), Scalar::highest(x.dtype()));
}

Outputs lower_clip(OpContext& c) {
  const Value floored = c.has_input(1) ? maximum(c.input(0), c.input(1)) : c.input(0);
  return c.has_input(2) ? minimum(floored, c.input(2)) : floored;
}

Outputs lower_bitcast(OpContext& c) {
  const Value x = c.input(0).dtype() == DType::Bool ? convert(c.input(0), DType::U8) : c.input(0);
  const DType to = c.attributes.dtype("to");
  return convert(bitcast(x, to == DType::Bool ? DType::U8 : to), to);
}

Outputs lower_widen(OpContext& c) {
  const Value x = c.input(0);
  return is_integer(x.dtype()) && c.attributes.flag("integers") ? convert(x, DType::F64) : widen(x);
}

constexpr OpDefinition kArithmeticOps[] = {
    {"identity", "x", "", "x", [](OpContext& c) -> Outputs { return c.input(0); }},
    {"cast", "x", "to", "Integers wrap; floats truncate and saturate, with NaN as 0",
     [](OpContext& c) -> Outputs { return convert(c.input(0), c.attributes.dtype("to")); }},
    {"cast_like", "x like", "", "x in the dtype of `like`",
     [](OpContext& c) -> Outputs { return convert(c.input(0), c.input(1).dtype()); }},
    {"widen", "x", "integers=0",
     "f16 and bf16 as f32, and on request integers as f64; anything else as it is", lower_widen},
    {"bitcast", "x", "to", "The same bits as another dtype of the same size", lower_bitcast},

    {"add", "a more...", "", "The sum", lower_binary<P::Add>},
    {"sub", "a b", "", "a − b", lower_binary<P::Sub>},
    {"mul", "a more...", "", "The product", lower_binary<P::Mul>},
    {"div", "a b", "", "a / b; integers truncate, and give 0 for a zero divisor", lower_binary<P::Div>},
    {"floor_div", "a b", "", "a / b rounded down", lower_floor_div},
    {"rem", "a b", "", "The remainder with the sign of a", lower_binary<P::Rem>},
    {"mod", "a b", "", "The remainder with the sign of b", lower_mod},
    {"pow", "a b", "", "a to the power b, in the dtype of a", lower_pow},
    {"atan2", "y x", "", "The angle of the point (x, y)", lower_binary<P::Atan2>},
    {"maximum", "a more...", "", "The largest; NaN wins", lower_binary<P::Max>},
    {"minimum", "a more...", "", "The smallest; NaN wins", lower_binary<P::Min>},
    {"clip", "x low? high?", "", "min(max(x, low), high)", lower_clip},

    {"neg", "x", "", "−x", lower_unary<P::Neg>},
    {"abs", "x", "", "The magnitude", lower_unary<P::Abs>},
    {"sign", "x", "", "−1, 0 or 1", lower_sign},
    {"floor", "x", "", "Rounded down", lower_rounding<P::Floor>},
    {"ceil", "x", "", "Rounded up", lower_rounding<P::Ceil>},
    {"round", "x", "halves=even", "Rounded to nearest; halves go to `even` or `away` from zero", lower_round},
    {"square", "x", "", "x²", [](OpContext& c) -> Outputs { return c.input(0) * c.input(0); }},
    {"reciprocal", "x", "", "1 / x", [](OpContext& c) -> Outputs { return 1 / c.input(0); }},
    {"sqrt", "x", "", "√x", lower_unary<P::Sqrt>},
    {"rsqrt", "x", "", "1 / √x", [](OpContext& c) -> Outputs { return 1 / sqrt(c.input(0)); }},
    {"exp", "x", "", "eˣ", lower_unary<P::Exp>},
    {"expm1", "x", "", "eˣ − 1", lower_unary<P::Expm1>},
    {"log", "x", "", "ln x", lower_unary<P::Log>},
    {"log1p", "x", "", "ln(1 + x)", lower_unary<P::Log1p>},
    {"erf", "x", "", "The error function", lower_unary<P::Erf>},
    {"erfc", "x", "", "1 − erf x", lower_unary<P::Erfc>},
    {"sin", "x", "", "sin x", lower_unary<P::Sin>},
    {"cos", "x", "", "cos x", lower_unary<P::Cos>},
    {"tan", "x", "", "tan x", lower_unary<P::Tan>},
    {"asin", "x", "", "arcsin x", lower_unary<P::Asin>},
    {"acos", "x", "", "arccos x", lower_unary<P::Acos>},
    {"atan", "x", "", "arctan x", [](OpContext& c) -> Outputs { return binary(P::Atan2, c.input(0), 1); }},
    {"sinh", "x", "", "sinh x", lower_unary<P::Sinh>},
    {"cosh", "x", "", "cosh x", lower_unary<P::Cosh>},
    {"tanh", "x", "", "tanh x", lower_unary<P::Tanh>},
    {"asinh", "x", "", "arsinh x", lower_unary<P::Asinh>},
    {"acosh", "x", "", "arcosh x", lower_unary<P::Acosh>},
    {"atanh", "x", "", "artanh x", lower_unary<P::Atanh>},

    {"equal", "a b", "", "a = b", lower_binary<P::Equal>},
    {"not_equal", "a b", "", "a ≠ b",
     [](OpContext& c) -> Outputs { return not_equal(c.input(0), c.input(1)); }},
    {"less", "a b", "", "a < b", lower_binary<P::Less>},
    {"less_equal", "a b", "", "a ≤ b", lower_binary<P::LessEqual>},
    {"greater", "a b", "", "a > b", [](OpContext& c) -> Outputs { return greater(c.input(0), c.input(1)); }},
    {"greater_equal", "a b", "", "a ≥ b",
     [](OpContext& c) -> Outputs { return greater_equal(c.input(0), c.input(1)); }},
    {"is_nan", "x", "", "Whether x is NaN", [](OpContext& c) -> Outputs { return is_nan(c.input(0)); }},
    {"is_inf", "x", "", "Whether x is infinite",
     [](OpContext& c) -> Outputs { return is_infinite(c.input(0)); }},
    {"is_finite", "x", "", "Whether x is neither",
     [](OpContext& c) -> Outputs { return ~(is_infinite(c.input(0)) | is_nan(c.input(0))); }},
    {"select", "condition a b", "", "a where the condition holds, else b",
     [](OpContext& c) -> Outputs { return select(c.input(0), c.input(1), c.input(2)); }},

    {"not", "x", "", "Logical for bools, bitwise for integers", lower_unary<P::Not>},
    {"and", "a b", "", "Likewise", lower_binary<P::And>},
    {"or", "a b", "", "Likewise", lower_binary<P::Or>},
    {"xor", "a b", "", "Likewise", lower_binary<P::Xor>},
    {"shift_left", "x count", "", "0 if the count is out of range", lower_binary<P::ShiftLeft>},
    {"shift_right", "x count", "", "Keeps the sign of a signed x", lower_binary<P::ShiftRight>},
};

}  // namespace

OpFamily arithmetic_ops() { return {"Arithmetic", kArithmeticOps}; }

}  // namespace graphrun::ir
