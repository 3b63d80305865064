#include <cmath>
#include <cstring>
#include <optional>

#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {
namespace {

template <class T>
T apply_float(Primitive primitive, T a, T b) {
  switch (as_elementwise(primitive)) {
    case Elementwise::Neg: return -a;
    case Elementwise::Abs: return std::abs(a);
    case Elementwise::Floor: return std::floor(a);
    case Elementwise::Ceil: return std::ceil(a);
    case Elementwise::Round: return std::nearbyint(a);
    case Elementwise::Sqrt: return std::sqrt(a);
    case Elementwise::Exp: return std::exp(a);
    case Elementwise::Expm1: return std::expm1(a);
    case Elementwise::Log: return std::log(a);
    case Elementwise::Log1p: return std::log1p(a);
    case Elementwise::Tanh: return std::tanh(a);
    case Elementwise::Erf: return std::erf(a);
    case Elementwise::Erfc: return std::erfc(a);
    case Elementwise::Sin: return std::sin(a);
    case Elementwise::Cos: return std::cos(a);
    case Elementwise::Tan: return std::tan(a);
    case Elementwise::Asin: return std::asin(a);
    case Elementwise::Acos: return std::acos(a);
    case Elementwise::Sinh: return std::sinh(a);
    case Elementwise::Cosh: return std::cosh(a);
    case Elementwise::Asinh: return std::asinh(a);
    case Elementwise::Acosh: return std::acosh(a);
    case Elementwise::Atanh: return std::atanh(a);
    case Elementwise::Div: return a / b;
    case Elementwise::Rem: return std::fmod(a, b);
    case Elementwise::Pow: return std::pow(a, b);
    case Elementwise::Atan2: return std::atan2(a, b);
    case Elementwise::Add:
    case Elementwise::Sub:
    case Elementwise::Mul:
    case Elementwise::Max:
    case Elementwise::Min:
    case Elementwise::Equal:
    case Elementwise::Less:
    case Elementwise::LessEqual: return apply_arithmetic(primitive, a, b);
    case Elementwise::Not:
    case Elementwise::And:
    case Elementwise::Or:
    case Elementwise::Xor:
    case Elementwise::ShiftLeft:
    case Elementwise::ShiftRight:
    case Elementwise::Select:
    case Elementwise::Mark:
    case Elementwise::Convert:
    case Elementwise::Bitcast: break;
  }
  fail_internal("{} is no function of floats", primitive);
}

template <class T>
T apply_integer(Primitive primitive, T a, T b, DType dtype) {
  const bool negative = std::is_signed_v<T> && static_cast<int64_t>(a) < 0;
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  const bool shifts_out = static_cast<uint64_t>(b) >= static_cast<uint64_t>(8 * size_of(dtype));
  const auto negated = static_cast<T>(0 - static_cast<uint64_t>(a));
  switch (primitive) {
    case Primitive::Neg: return negated;
    case Primitive::Abs: return negative ? negated : a;
    case Primitive::Not: return dtype == DType::Bool ? a ^ 1 : ~a;
    case Primitive::Div: return b == 0 ? 0 : by_minus_one ? negated : a / b;
    case Primitive::Rem: return b == 0 || by_minus_one ? 0 : a % b;
    case Primitive::And: return a & b;
    case Primitive::Or: return a | b;
    case Primitive::Xor: return a ^ b;
    case Primitive::ShiftLeft: return shifts_out ? 0 : a << b;
    case Primitive::ShiftRight: return shifts_out ? static_cast<T>(negative ? -1 : 0) : a >> b;
    default: return apply_arithmetic(primitive, a, b);
  }
}

/// With the primitive known, the compiler takes a vector of bytes at a time.
template <Primitive kPrimitive>
__attribute__((flatten)) void apply_to_bytes(const uint8_t* a, const uint8_t* b, uint8_t* out,
                                             int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = apply_integer(kPrimitive, a[i], b[i], DType::U8);
}

/// Nothing unless the primitive is one of these.
template <Primitive... kPrimitives>
std::optional<Tensor> evaluate_on_bytes(Primitive primitive, Tensors operands) {
  if (operands[0].dtype() != DType::U8 || ((primitive != kPrimitives) && ...)) return std::nullopt;
  Tensor result = Tensor::uninitialized(operands[0].type());
  const uint8_t* a = operands[0].values<uint8_t>().data();
  const uint8_t* b = operands[1].values<uint8_t>().data();
  uint8_t* out = result.mutable_values<uint8_t>().data();
  ((primitive == kPrimitives ? apply_to_bytes<kPrimitives>(a, b, out, result.size()) : void()), ...);
  return result;
}

Tensor evaluate_select(Tensors operands) {
  Tensor result = Tensor::uninitialized(operands[1].type());
  const int64_t width = size_of(result.dtype());
  const std::span<const bool> conditions = operands[0].values<bool>();
  for (int64_t i = 0; i < result.size(); ++i) {
    std::memcpy(result.mutable_data() + i * width, operands[conditions[i] ? 1 : 2].data() + i * width, width);
  }
  return result;
}

}  // namespace

Tensor evaluate_elementwise(const Operation& operation, Tensors operands) {
  const Primitive primitive = operation.primitive;
  if (primitive == Primitive::Mark) return operands[0];
  if (primitive == Primitive::Convert) return operands[0].cast(operation.type.dtype);
  if (primitive == Primitive::Bitcast) return operands[0].reinterpreted(operation.type);
  if (primitive == Primitive::Select) return evaluate_select(operands);
  // Those that unpack and pack the codes of whole quantised weights.
  using enum Primitive;
  if (auto codes = evaluate_on_bytes<Add, Sub, And, Or, Xor, ShiftLeft, ShiftRight>(primitive, operands))
    return *codes;

  const DType dtype = operands[0].dtype();
  const auto apply_to_all = [&]<class T>() {
    const Tensor first = operands[0].cast(dtype_of<T>());
    const Tensor second = operands.size() > 1 ? operands[1].cast(dtype_of<T>()) : first;
    Tensor result = Tensor::uninitialized(first.type());
    const T* a = first.values<T>().data();
    const T* b = second.values<T>().data();
    for (T& out : result.mutable_values<T>()) {
      if constexpr (std::is_integral_v<T>) {
        out = apply_integer(primitive, *a++, *b++, dtype);
      } else {
        out = apply_float(primitive, *a++, *b++);
      }
    }
    return result.cast(operation.type.dtype);
  };
  // Widened, such weights would take eight times their memory.
  return dtype == DType::U8 ? apply_to_all.operator()<uint8_t>() : visit_wide(dtype, apply_to_all);
}

}  // namespace graphrun::ir
