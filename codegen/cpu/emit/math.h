// Elementary functions of f32 vectors, inline. Each keeps IEEE's special values and
// takes subnormals. The bounds hold with and without fused multiply-add: see tests/cpu/math_test.cpp.
#pragma once

#include "codegen/cpu/llvm/builder.h"

namespace graphrun::codegen::cpu {

/// Within 1.5 ulp.
Value emit_exp(Value x);

/// The same in two thirds of the instructions: for x <= 0, as in softmax; and for a result to which 1 is
/// added, as in a sigmoid, so that the tiniest may be 0.
Value emit_exp_of_negative(Value x);
Value emit_exp_beside_one(Value x);

/// e^(scale x) for x <= 0 and scale > 0, in two thirds of the instructions. It is for weights beside one of
/// 1: its error is within 2 ulp of that, and it gives 0 below 2^-100, so that their products with ordinary
/// values are no subnormals, which are slow.
Value emit_decay(Value x, double scale);

/// Within 1.5 ulp.
Value emit_log(Value x);

/// Within 3 ulp.
Value emit_expm1(Value x);
Value emit_log1p(Value x);
Value emit_atan2(Value y, Value x);

/// Exact. Lanes whose quotient passes ten million go to the C library.
Value emit_fmod(Value x, Value divisor);

/// Within 7 ulp, never outside [-1, 1], and exactly 1 from 10 on.
Value emit_tanh(Value x);

/// Within 8 ulp, never outside [-1, 1], and exactly 1 from 4.5 on.
Value emit_erf(Value x);

/// Within 3 ulp. Lanes of more than a million go to the C library, which takes a branch.
Value emit_sin(Value x);
Value emit_cos(Value x);

/// Their quotient: within 5 ulp.
Value emit_tan(Value x);

/// Within 3 ulp. Lanes that come near to overflowing go to the C library.
Value emit_asin(Value x);
Value emit_acos(Value x);
Value emit_sinh(Value x);
Value emit_cosh(Value x);
Value emit_asinh(Value x);
Value emit_acosh(Value x);
Value emit_atanh(Value x);

/// Within 1 ulp, and exact if the result is an f32. Lanes with special operands go to the C library.
Value emit_pow(Value x, Value y);

/// Calls the C library's function for doubles, or its twin for floats, on the first `active` lanes or on all.
Value call_library(const std::string& name, const std::vector<Value>& operands, Value active = {});

}  // namespace graphrun::codegen::cpu
