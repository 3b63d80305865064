// Arithmetic on values under construction. Operands broadcast as in NumPy and must share a dtype; a plain
// number takes the dtype of the value beside it.
#pragma once

#include <optional>
#include <string>

#include "ir/builder.h"

namespace graphrun::ir {

/// A Value, a plain number or a size.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(Scalar number) : number_(number) {}
  Operand(Dim size) : size_(std::move(size)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  Value value() const { return value_; }
  Value beside(Value other) const;

 private:
  Value value_;
  std::optional<Scalar> number_;
  std::optional<Dim> size_;
};

Value unary(Primitive primitive, Value x);
Value binary(Primitive primitive, Operand a, Operand b);
Value select(Value condition, Operand if_true, Operand if_false);
Value convert(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

/// f16 and bf16 become f32; other dtypes stay.
inline Value widen(Value x) { return convert(x, compute_dtype(x.dtype())); }

inline Value operator-(Value x) { return unary(Primitive::Neg, x); }
inline Value operator~(Value x) { return unary(Primitive::Not, x); }
inline Value abs(Value x) { return unary(Primitive::Abs, x); }
inline Value floor(Value x) { return unary(Primitive::Floor, x); }
inline Value ceil(Value x) { return unary(Primitive::Ceil, x); }
inline Value round_even(Value x) { return unary(Primitive::Round, x); }
inline Value sqrt(Value x) { return unary(Primitive::Sqrt, x); }
inline Value exp(Value x) { return unary(Primitive::Exp, x); }
inline Value expm1(Value x) { return unary(Primitive::Expm1, x); }
inline Value log(Value x) { return unary(Primitive::Log, x); }
inline Value log1p(Value x) { return unary(Primitive::Log1p, x); }
inline Value tanh(Value x) { return unary(Primitive::Tanh, x); }
inline Value erf(Value x) { return unary(Primitive::Erf, x); }

inline Value operator+(Operand a, Operand b) { return binary(Primitive::Add, a, b); }
inline Value operator-(Operand a, Operand b) { return binary(Primitive::Sub, a, b); }
inline Value operator*(Operand a, Operand b) { return binary(Primitive::Mul, a, b); }
inline Value operator/(Operand a, Operand b) { return binary(Primitive::Div, a, b); }
inline Value operator%(Operand a, Operand b) { return binary(Primitive::Rem, a, b); }
inline Value operator&(Operand a, Operand b) { return binary(Primitive::And, a, b); }
inline Value operator|(Operand a, Operand b) { return binary(Primitive::Or, a, b); }
inline Value operator^(Operand a, Operand b) { return binary(Primitive::Xor, a, b); }
inline Value maximum(Operand a, Operand b) { return binary(Primitive::Max, a, b); }
inline Value minimum(Operand a, Operand b) { return binary(Primitive::Min, a, b); }
inline Value equal(Operand a, Operand b) { return binary(Primitive::Equal, a, b); }
inline Value not_equal(Operand a, Operand b) { return ~equal(a, b); }
inline Value less(Operand a, Operand b) { return binary(Primitive::Less, a, b); }
inline Value less_equal(Operand a, Operand b) { return binary(Primitive::LessEqual, a, b); }
inline Value greater(Operand a, Operand b) { return less(b, a); }
inline Value greater_equal(Operand a, Operand b) { return less_equal(b, a); }

inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value clamp(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
inline Value sigmoid(Value x) { return 1 / (1 + exp(-x)); }
inline Value softplus(Value x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

/// The reduced axes stay, with size 1. Axes may be negative; none at all means no change.
Value reduce(Combiner combiner, Value x, const Integers& axes);
inline Value sum(Value x, const Integers& axes) { return reduce(Combiner::Sum, x, axes); }
Value mean(Value x, const Integers& axes);

/// The mean squared distance from the mean; `correction` is taken off the divisor.
Value variance(Value x, const Integers& axes, int64_t correction = 0);

/// The i64 position of the largest or smallest element along `axis`, which stays with size 1. NaN wins.
Value arg_extreme(Combiner max_or_min, Value x, int64_t axis, bool last_of_ties = false);

Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);

/// Inclusive.
Value scan(Combiner combiner, Value x, int64_t axis);

/// The stable order of the last axis, as i64.
Value arg_sort(Value x, bool descending = false, int64_t kept = 0);

/// NumPy's matmul, for every number dtype. Here and in conv, u8 by i8 gives i32.
Value matmul(Value a, Value b);

/// Cross-correlates x [n, space..., c] with w [out, window..., c / groups], for every number dtype. Negative
/// padding crops.
Value conv(Value x, Value w, ConvSettings geometry);

/// Makes the run fail unless every element of `condition` is true.
void check(Value condition, const std::string& message);

}  // namespace graphrun::ir
