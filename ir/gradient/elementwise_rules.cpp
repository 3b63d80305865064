#include <cmath>
#include <initializer_list>
#include <numbers>

#include "graph/error.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"

namespace graphrun::ir {
namespace {

/// g times a slope that may be infinite or NaN. An element that nothing used, such as the branch that a
/// select did not take, must still pass back 0.
Value times_unbounded(Value g, Value slope) {
  return g * select(equal(g, 0) & ~less(abs(slope), INFINITY), 0, slope);
}

/// Where the first operand of a max or min won, told from the result so that the operand need not be kept.
Value first_operand_won(Value y) {
  return y.is(Primitive::Max) ? greater(y, y.operand(1)) : less(y, y.operand(1));
}

Value power_slope(Value y, size_t operand) {
  const Value base = y.operand(0);
  const Value exponent = y.operand(1);
  if (operand == 1) return select(equal(base, 0), 0, y * log(base));
  return select(equal(exponent, 0), 0, exponent * binary(Primitive::Pow, base, exponent - 1));
}

struct Descent {
  Primitive primitive;
  size_t operand;
};

/// The value that is reached from y by taking these operands of these primitives; null if y has another form.
Value descend(Value y, std::initializer_list<Descent> path) {
  for (const auto& [primitive, operand] : path) {
    if (!y.is(primitive)) return {};
    y = y.operand(operand);
  }
  return y;
}

/// Of x - max(x): the axis of that maximum.
std::optional<int64_t> shifted_axis(Value shifted) {
  const Value largest =
      shifted ? descend(shifted, {{Primitive::Sub, 1}, {Primitive::Broadcast, 0}}) : Value{};
  if (!largest || !largest.is(Primitive::Reduce)) return std::nullopt;
  return largest.settings().axes[0];
}

}  // namespace

Value elementwise_gradient(Value y, size_t operand, Value g) {
  constexpr double kErfSlopeAtZero = 2 * std::numbers::inv_sqrtpi;
  const Value x = y.operand(operand);
  const auto other = [&] { return y.operand(1 - operand); };
  using enum Elementwise;
  switch (as_elementwise(y.definition().primitive)) {
    case Mark:
    case Add: return g;
    case Neg: return -g;
    case Abs: return select(greater(x, 0), g, select(less(x, 0), -g, 0));
    case Sqrt: return times_unbounded(g, 0.5 / y);
    case Exp: return times_unbounded(g, y);
    case Expm1: return times_unbounded(g, y + 1);
    case Log: return times_unbounded(g, 1 / x);
    case Log1p: return times_unbounded(g, 1 / (1 + x));
    case Tanh: return g * (1 - y * y);
    case Erf: return g * (kErfSlopeAtZero * exp(-(x * x)));
    case Erfc: return g * (-kErfSlopeAtZero * exp(-(x * x)));
    case Sin: return g * unary(Primitive::Cos, x);
    case Cos: return g * -unary(Primitive::Sin, x);
    case Tan: return g * (1 + y * y);
    case Asin: return times_unbounded(g, 1 / sqrt(1 - x * x));
    case Acos: return times_unbounded(g, -1 / sqrt(1 - x * x));
    case Sinh: return times_unbounded(g, unary(Primitive::Cosh, x));
    case Cosh: return times_unbounded(g, unary(Primitive::Sinh, x));
    case Asinh: return g / sqrt(x * x + 1);
    case Acosh: return times_unbounded(g, 1 / sqrt(x * x - 1));
    case Atanh: return times_unbounded(g, 1 / (1 - x * x));
    case Sub: return operand == 0 ? g : -g;
    case Mul: return g * other();
    case Div: return times_unbounded(g, operand == 0 ? 1 / other() : -y / x);
    case Rem: return operand == 0 ? g : times_unbounded(g, round_even((y - other()) / x));
    case Pow: return times_unbounded(g, power_slope(y, operand));
    case Atan2: {
      const Value square = x * x + other() * other();
      return g * select(equal(square, 0), 0, (operand == 0 ? other() : -other()) / square);
    }
    case Max:
    case Min: return operand == 0 ? select(first_operand_won(y), g, 0) : select(first_operand_won(y), 0, g);
    case Select: return operand == 1 ? select(y.operand(0), g, 0) : select(y.operand(0), 0, g);
    case Convert:
      return convert(g, x.dtype());
      // clang-format off
    case Floor: case Ceil: case Round: case Bitcast: case Not: case And: case Or: case Xor: case ShiftLeft:
    case ShiftRight: case Equal: case Less: case LessEqual:
      // clang-format on
      return {};
  }
  fail_internal("{} is not elementwise", y.definition().primitive);
}

// The builder makes equal instructions one, so building a formula again shows whether y is that formula.
std::optional<Shortcut> formula_gradient(Value y, Value g) {
  using enum Primitive;
  if (const Value x = descend(y, {{Div, 1}, {Add, 1}, {Exp, 0}, {Neg, 0}}); x && sigmoid(x) == y)
    return Shortcut{x, g * (y * (1 - y))};
  if (const Value x = descend(y, {{Add, 1}, {Log1p, 0}, {Exp, 0}, {Neg, 0}, {Abs, 0}}); x && softplus(x) == y)
    return Shortcut{x, g * sigmoid(x)};
  if (const Value shifted = descend(y, {{Mul, 0}, {Exp, 0}}); const auto axis = shifted_axis(shifted)) {
    if (softmax(shifted.operand(0), *axis) == y)
      return Shortcut{shifted.operand(0), y * (g - sum(g * y, {*axis}))};
  }
  if (const Value shifted = descend(y, {{Sub, 0}}); const auto axis = shifted_axis(shifted)) {
    if (log_softmax(shifted.operand(0), *axis) == y)
      return Shortcut{shifted.operand(0), g - exp(y) * sum(g, {*axis})};
  }
  return std::nullopt;
}

}  // namespace graphrun::ir
