// The interpreter computes in four types. Narrow integers and bools widen to 64 bits and wrap on the way
// back.
#pragma once

#include <cmath>
#include <type_traits>

#include "graph/error.h"
#include "ir/primitive.h"

namespace graphrun::ir {

/// Calls `visitor.template operator()<T>()` with the one of float, double, int64_t and uint64_t for `dtype`.
template <class Visitor>
decltype(auto) visit_wide(DType dtype, Visitor&& visitor) {
  if (dtype == DType::F64) return visitor.template operator()<double>();
  if (is_float(dtype)) return visitor.template operator()<float>();
  if (is_signed(dtype)) return visitor.template operator()<int64_t>();
  return visitor.template operator()<uint64_t>();
}

/// The binary primitives that floats and integers share.
template <class T>
T apply_arithmetic(Primitive primitive, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (primitive) {
    case Primitive::Add: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    case Primitive::Sub: return static_cast<T>(static_cast<Wrapping>(a) - static_cast<Wrapping>(b));
    case Primitive::Mul: return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case Primitive::Max: return a > b || std::isnan(a) ? a : b;
    case Primitive::Min: return a < b || std::isnan(a) ? a : b;
    case Primitive::Equal: return a == b;
    case Primitive::Less: return a < b;
    case Primitive::LessEqual: return a <= b;
    default: fail_internal("{} is not arithmetic", primitive);
  }
}

}  // namespace graphrun::ir
