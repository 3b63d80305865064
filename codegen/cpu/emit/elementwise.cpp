#include "codegen/cpu/emit/elementwise.h"

#include "codegen/cpu/emit/double_math.h"
#include "codegen/cpu/emit/math.h"
#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

using ir::Primitive;

// The conversions of 16-bit floats are those of graph/element.h, without its branches.

/// The conversions below know two narrow floats. A third must fail to compile here.
bool is_bfloat(DType half) {
  switch (as_float(half)) {
    case FloatType::BF16: return true;
    case FloatType::F16:
    case FloatType::F32:
    case FloatType::F64: break;
  }
  return false;
}

Value widen_half(Value x) {
  if (x.dtype == DType::F16 && x.builder->isa().has(Feature::F16c)) return native_f16_to_f32(x);
  const Value bits = cast(bitcast(x, DType::U16), DType::U32);
  if (is_bfloat(x.dtype)) return bitcast(bits << 16, DType::F32);
  const Value shifted = (bits & 0x7fff) << 13;
  const Value finite = bitcast(bitcast(shifted, DType::F32) * 0x1p112F, DType::U32);
  const Value magnitude = select(equal(bits & 0x7c00, 0x7c00), shifted | 0x7f800000, finite);
  return bitcast(((bits & 0x8000) << 16) | magnitude, DType::F32);
}

Value narrow_to_half(Value x, DType dtype) {
  if (dtype == DType::F16 && x.builder->isa().has(Feature::F16c)) return native_f32_to_f16(x);
  const Value word = bitcast(x, DType::U32);
  Value bits;
  if (is_bfloat(dtype)) {
    bits = select(is_nan(x), word.like(0x7fc0), (word + 0x7fff + ((word >> 16) & 1)) >> 16);
  } else {
    const Value magnitude = word & 0x7fffffff;
    const Value huge = select(is_nan(x), word.like(0x7e00), 0x7c00);
    const Value subnormal = bitcast(bitcast(magnitude, DType::F32) + 0.5F, DType::U32) - 0x3f000000;
    const Value normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    bits = ((word >> 16) & 0x8000) |
           select(magnitude >= 0x47800000, huge, select(magnitude < 0x38800000, subnormal, normal));
  }
  return bitcast(cast(bits, DType::U16), dtype);
}

Value saturate_to_integer(Value x, DType dtype) {
  if (x.dtype == DType::F32 && size_of(dtype) <= 2) {
    // f32 holds these limits exactly, so clamping can come first. It takes a NaN to the lowest.
    const Value least = x.like(Scalar::lowest(dtype));
    if (is_signed(dtype)) x = select(is_nan(x), x.like(0), x);
    return cast(cast(at_most(select(x > least, x, least), x.like(Scalar::highest(dtype))), DType::I32),
                dtype);
  }
  const Value lowest = x.builder->constant(dtype, Scalar::lowest(dtype));
  const Value highest = x.builder->constant(dtype, Scalar::highest(dtype));
  const Value inside = select(is_nan(x), lowest.like(0), cast(x, dtype));
  return select(x >= x.like(Scalar::highest(dtype)), highest,
                select(x <= x.like(Scalar::lowest(dtype)), lowest, inside));
}

Value float_function(Primitive primitive, const std::vector<Value>& operands, Value active) {
  const Value x = operands[0];
  if (x.dtype == DType::F32) {
    if (primitive == Primitive::Exp) return emit_exp(x);
    if (primitive == Primitive::Log) return emit_log(x);
    if (primitive == Primitive::Tanh) return emit_tanh(x);
    if (primitive == Primitive::Erf) return emit_erf(x);
    if (primitive == Primitive::Sin) return emit_sin(x);
    if (primitive == Primitive::Cos) return emit_cos(x);
    if (primitive == Primitive::Tan) return emit_tan(x);
    if (primitive == Primitive::Asin) return emit_asin(x);
    if (primitive == Primitive::Acos) return emit_acos(x);
    if (primitive == Primitive::Sinh) return emit_sinh(x);
    if (primitive == Primitive::Cosh) return emit_cosh(x);
    if (primitive == Primitive::Asinh) return emit_asinh(x);
    if (primitive == Primitive::Acosh) return emit_acosh(x);
    if (primitive == Primitive::Atanh) return emit_atanh(x);
    if (primitive == Primitive::Pow) return emit_pow(x, operands[1]);
    if (primitive == Primitive::Expm1) return emit_expm1(x);
    if (primitive == Primitive::Log1p) return emit_log1p(x);
    if (primitive == Primitive::Atan2) return emit_atan2(x, operands[1]);
    if (primitive == Primitive::Rem) return emit_fmod(x, operands[1]);
  } else {
    if (primitive == Primitive::Exp) return emit_double_exp(x);
    if (primitive == Primitive::Log) return emit_double_log(x);
    if (primitive == Primitive::Tanh) return emit_double_tanh(x);
    if (primitive == Primitive::Sin) return emit_double_sin(x);
    if (primitive == Primitive::Cos) return emit_double_cos(x);
  }
  return call_library(primitive == Primitive::Rem ? "fmod" : to_string(primitive), operands, active);
}

/// No vector divides integers, but a quotient of floats that hold them exactly is truncated to the same.
Value quotient_by_floats(Value a, Value b) {
  if (size_of(a.dtype) < 8) {
    const DType real = size_of(a.dtype) < 4 ? DType::F32 : DType::F64;
    return cast(cast(a, real) / cast(b, real), a.dtype);
  }
  const auto narrowed = [](Value x) { return cast(x, DType::I32); };
  const int64_t least = is_signed(a.dtype) ? INT32_MIN : 0;
  const auto fits = [&](Value x) { return (x >= least) & (x <= INT32_MAX); };
  const Value are_wide = any_lane(~(fits(a) & fits(b)));
  const Variable quotient(a);
  a.builder->when(are_wide, [&] { quotient.set(a / b); });
  a.builder->when(~are_wide,
                  [&] { quotient.set(cast(quotient_by_floats(narrowed(a), narrowed(b)), a.dtype)); });
  return quotient.get();
}

/// The processor traps on the divisors 0 and -1, so 1 stands in for them.
Value divide_integers(Primitive primitive, Value a, Value b) {
  const Value by_zero = equal(b, 0);
  const Value by_minus_one = is_signed(b.dtype) ? equal(b, -1) : by_zero.like(false);
  const Value divisor = select(by_zero | by_minus_one, b.like(1), b);
  const int lanes = std::max(a.lanes, b.lanes);
  const Value quotient =
      lanes == 1 || is_constant(b) ? a / divisor : quotient_by_floats(splat(a, lanes), splat(divisor, lanes));
  if (primitive == Primitive::Rem) return a - quotient * divisor;
  return select(by_zero, a.like(0), select(by_minus_one, -a, quotient));
}

Value shift_integers(Primitive primitive, Value a, Value count) {
  const int64_t last_bit = 8 * size_of(a.dtype) - 1;
  const Value in_range = equal(count & ~last_bit, 0);
  const Value bounded = select(in_range, count, last_bit);
  if (primitive == Primitive::ShiftLeft) return select(in_range, a << bounded, 0);
  return is_signed(a.dtype) ? a >> bounded : select(in_range, a >> bounded, 0);
}

Value extremum(Value a, Value b, Value a_wins) {
  const Value winner = select(a_wins, a, b);
  return is_float(a.dtype) ? select(is_nan(a), a, winner) : winner;
}

}  // namespace

Value convert(Value x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (is_half(x.dtype)) return convert(widen_half(x), dtype);
  if (is_half(dtype)) return narrow_to_half(convert(x, DType::F32), dtype);
  if (dtype == DType::Bool) return ~equal(x, 0);
  return is_float(x.dtype) && is_integer(dtype) ? saturate_to_integer(x, dtype) : cast(x, dtype);
}

Value emit_primitive(Primitive primitive, DType dtype, const std::vector<Value>& operands, Value active) {
  const Value a = operands.front();
  const Value b = operands.back();
  using enum ir::Elementwise;
  switch (as_elementwise(primitive)) {
    case Neg: return -a;
    case Abs: return is_float(dtype) ? intrinsic("llvm.fabs", a) : select(a < 0, -a, a);
    case Not: return ~a;
    case Floor: return intrinsic("llvm.floor", a);
    case Ceil: return intrinsic("llvm.ceil", a);
    case Round: return intrinsic("llvm.nearbyint", a);
    case Sqrt: return intrinsic("llvm.sqrt", a);
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return is_float(dtype) ? a / b : divide_integers(primitive, a, b);
    case Rem:
      return is_float(dtype) ? float_function(primitive, operands, active) : divide_integers(primitive, a, b);
    case Max: return extremum(a, b, a > b);
    case Min: return extremum(a, b, a < b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft:
    case ShiftRight: return shift_integers(primitive, a, b);
    case Equal: return equal(a, b);
    case Less: return a < b;
    case LessEqual: return a <= b;
    case Select: return select(a, operands[1], b);
    case Mark: return a;
    case Convert: return convert(a, dtype);
    case Bitcast:
      return bitcast(a, dtype);
      // clang-format off
    case Exp: case Expm1: case Log: case Log1p: case Tanh: case Erf: case Erfc: case Sin: case Cos: case Tan:
    case Asin: case Acos: case Sinh: case Cosh: case Asinh: case Acosh: case Atanh: case Pow: case Atan2:
      // clang-format on
      return float_function(primitive, operands, active);
  }
  fail_internal("{} is not elementwise", primitive);
}

Value emit_combiner(ir::Combiner combiner, Value a, Value b) {
  return emit_primitive(ir::primitive_of(combiner), a.dtype, {a, b});
}

Value fold_lanes(ir::Combiner combiner, Value x, int lanes) {
  while (x.lanes > lanes) {
    const int half = x.lanes / 2;
    const Value low = slice_lanes(x, 0, half);
    x = emit_combiner(combiner, low, slice_lanes(x, half, half));
  }
  return x;
}

}  // namespace graphrun::codegen::cpu
