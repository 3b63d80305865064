// The simplifier's rules for elementwise primitives. For floats, x + 0 (which turns -0 into 0), x * 0, x - x
// and select(x < 0, 0, x) are left alone.
#include <algorithm>
#include <cmath>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/rewriter.h"
#include "ir/passes/rules.h"

namespace graphrun::ir {
namespace {

/// f(broadcast a, broadcast b) is broadcast f(a, b), which computes each distinct element once.
Value compute_before_broadcast(Value value) {
  const auto is_broadcast = [&](Id id) { return (*value.builder)[id].primitive == Primitive::Broadcast; };
  if (!std::ranges::all_of(value.definition().operands, is_broadcast)) return {};
  Values operands = operands_of(value);
  Dims dims;
  for (const Value operand : operands) dims = broadcast_dims(dims, operand.operand(0).dims());
  if (std::ranges::count(dims, 1) == std::ranges::count(value.dims(), 1)) return {};
  for (Value& operand : operands) operand = broadcast_to(operand.operand(0), dims);
  return broadcast_to(with_operands(value, operands), value.dims());
}

/// For a commutative primitive: the other operand, if one is `number`.
Value operand_beside(Value value, double number) {
  if (is_splat(value.operand(1), number)) return value.operand(0);
  return is_splat(value.operand(0), number) ? value.operand(1) : Value{};
}

Value simplify_product(Value value) {
  if (!is_float(value.dtype()) && operand_beside(value, 0)) return value.builder->full_like(value, 0);
  return operand_beside(value, 1);
}

Value simplify_quotient(Value value) {
  const std::optional<Scalar> splat = splat_of(value.operand(1));
  if (!splat) return {};
  const auto divisor = splat->as<double>();
  if (divisor == 1) return value.operand(0);
  int exponent = 0;
  const bool has_exact_inverse = is_float(value.dtype()) && std::abs(std::frexp(divisor, &exponent)) == 0.5 &&
                                 std::isnormal(1 / divisor) &&
                                 Scalar(1 / divisor).converted(value.dtype()).as<double>() == 1 / divisor;
  return has_exact_inverse ? value.operand(0) * (1 / divisor) : Value{};
}

/// Exporters spell GELU with x / √2. A product errs by one rounding more, which erf does not amplify.
Value simplify_erf(Value value) {
  const Value x = value.operand(0);
  if (!x.is(Primitive::Div) || x.dtype() != DType::F32) return {};
  const std::optional<Scalar> divisor = splat_of(x.operand(1));
  const float inverse = divisor ? 1 / divisor->as<float>() : 0;
  return std::isnormal(inverse) ? with_operands(value, {x.operand(0) * inverse}) : Value{};
}

/// Cubes and fourth powers round twice, which stays within the error of a pow routine.
Value simplify_power(Value value) {
  const std::optional<Scalar> splat = splat_of(value.operand(1));
  if (!splat) return {};
  const auto exponent = splat->as<double>();
  const Value x = value.operand(0);
  if (exponent == 0) return value.builder->full_like(value, 1);
  if (exponent == 1) return x;
  if (exponent == -1) return 1 / x;
  if (exponent == 2) return x * x;
  if (exponent == 3 || exponent == 4) {
    const Value square = widen(x) * widen(x);
    return convert(square * (exponent == 3 ? widen(x) : square), x.dtype());
  }
  if (exponent == 0.5) {  // pow gives 0 for -0, and infinity for -infinity
    const Scalar infinity = Scalar::highest(x.dtype());
    return select(equal(abs(x), infinity), infinity, abs(sqrt(x)));
  }
  return {};
}

Value simplify_logic(Value value) {
  const Value a = value.operand(0);
  const Value b = value.operand(1);
  if (a == b) return a;
  if (value.dtype() != DType::Bool) return {};
  const bool neutral = value.is(Primitive::And);
  if (operand_beside(value, !neutral)) return value.builder->full_like(value, !neutral);
  return operand_beside(value, neutral);
}

Value simplify_select(Value value) {
  const Value condition = value.operand(0);
  const Value if_true = value.operand(1);
  const Value if_false = value.operand(2);
  if (is_splat(condition, 1) || if_true == if_false) return if_true;
  if (is_splat(condition, 0)) return if_false;
  if (condition.is(Primitive::Not)) return select(condition.operand(0), if_false, if_true);
  return {};
}

/// The ends are included.
struct Interval {
  Dim least;
  Dim most;
};

/// Of positions and sizes, which exporters compare when they spell masks and negative indices.
std::optional<Interval> interval_of(Value value) {
  while (value.is(Primitive::Broadcast) || value.is(Primitive::Reshape)) value = value.operand(0);
  if (value.is(Primitive::Iota)) return Interval{0, value.count() - 1};
  if (value.is(Primitive::Size))
    return Interval{value.definition().offsets()[0], value.definition().offsets()[0]};
  const std::optional<Scalar> splat = splat_of(value);
  if (!splat || std::abs(splat->as<double>()) > INT32_MAX) return std::nullopt;
  return Interval{splat->as<int64_t>(), splat->as<int64_t>()};
}

Value simplify_order(Value value) {
  if (value.operand(0).dtype() != DType::I64) return {};
  const std::optional<Interval> a = interval_of(value.operand(0));
  const std::optional<Interval> b = a ? interval_of(value.operand(1)) : std::nullopt;
  if (!a || !b) return {};
  const int64_t gap = value.is(Primitive::Less) ? 1 : 0;
  if (always_at_most(a->most + gap, b->least)) return value.builder->full_like(value, true);
  return always_less(b->most, a->least + gap) ? value.builder->full_like(value, false) : Value{};
}

bool holds_every_value(DType wide, DType narrow) {
  if (is_float(narrow)) return is_float(wide) && size_of(wide) > size_of(narrow);
  if (is_signed(narrow) && !is_signed(wide) && !is_float(wide)) return false;
  return traits_of(wide).exact_digits >= traits_of(narrow).exact_digits;
}

Value simplify_conversion(Value value) {
  const Value middle = value.operand(0);
  if (middle.dtype() == value.dtype()) return middle;
  if (!middle.is(Primitive::Convert)) return {};
  const Value x = middle.operand(0);
  if (!holds_every_value(middle.dtype(), x.dtype())) return {};
  if (x.dtype() == value.dtype()) return x;
  // An integer that is too large wraps, but saturates by way of a float.
  const bool saturates = is_integer(x.dtype()) && is_float(middle.dtype()) && is_integer(value.dtype());
  return saturates ? Value{} : convert(x, value.dtype());
}

}  // namespace

Value apply_elementwise_rules(Value value) {
  if (const Value hoisted = compute_before_broadcast(value)) return hoisted;
  const Primitive primitive = value.definition().primitive;
  const Value x = value.operand(0);
  switch (primitive) {
    case Primitive::Mark: return x;
    case Primitive::Neg:
    case Primitive::Not: return x.is(primitive) ? x.operand(0) : Value{};
    case Primitive::Abs:
    case Primitive::Floor:
    case Primitive::Ceil:
    case Primitive::Round: return x.is(primitive) ? x : Value{};
    case Primitive::Add: return operand_beside(value, is_float(value.dtype()) ? -0.0 : 0.0);
    case Primitive::Sub: return is_splat(value.operand(1), 0) ? x : Value{};
    case Primitive::Mul: return simplify_product(value);
    case Primitive::Div: return simplify_quotient(value);
    case Primitive::Erf: return simplify_erf(value);
    case Primitive::Pow: return simplify_power(value);
    case Primitive::Max:
    case Primitive::Min: return x == value.operand(1) ? x : Value{};
    case Primitive::And:
    case Primitive::Or: return simplify_logic(value);
    case Primitive::Less:
    case Primitive::LessEqual: return simplify_order(value);
    case Primitive::Select: return simplify_select(value);
    case Primitive::Convert: return simplify_conversion(value);
    default: return {};
  }
}

}  // namespace graphrun::ir
