// What the inline functions of f32 and of f64 are built from.
#pragma once

#include <iterator>

#include "codegen/cpu/emit/math.h"

namespace graphrun::codegen::cpu {

/// Adding it to an f64 leaves no bits for a fraction, and a whole number in the low bits.
inline constexpr double kWideRounder = 0x1.8p52;

inline Value magnitude(Value x) { return intrinsic("llvm.fabs", x); }

/// The coefficients are listed from the constant term up.
Value polynomial(Value x, const auto& coefficients) {
  Value sum = x.like(*std::rbegin(coefficients));
  for (size_t power = std::size(coefficients) - 1; power-- > 0;)
    sum = multiply_add(sum, x, coefficients[power]);
  return sum;
}

/// The library's result in the rare lanes, for which `usual` is wrong.
inline Value mended(Value usual, Value is_rare, const std::string& name, const std::vector<Value>& operands) {
  const Variable result(usual);
  usual.builder->when(any_lane(is_rare),
                      [&] { result.set(select(is_rare, call_library(name, operands), usual)); });
  return result.get();
}

}  // namespace graphrun::codegen::cpu
