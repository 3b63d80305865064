// The commonest elementary functions of f64 vectors, inline and within 3 ulp. Lanes with unusual operands go
// to the C library, which takes a branch.
#pragma once

#include "codegen/cpu/llvm/builder.h"

namespace graphrun::codegen::cpu {

Value emit_double_exp(Value x);
Value emit_double_tanh(Value x);
Value emit_double_log(Value x);
Value emit_double_sin(Value x);
Value emit_double_cos(Value x);

}  // namespace graphrun::codegen::cpu
