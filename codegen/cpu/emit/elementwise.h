// The elementwise primitives on vectors, with the meaning that ir/primitive.h gives them.
#pragma once

#include <vector>

#include "codegen/cpu/llvm/builder.h"
#include "ir/primitive.h"

namespace graphrun::codegen::cpu {

/// `dtype` is the result's. Only the first `active` lanes matter, or all if it is null.
Value emit_primitive(ir::Primitive primitive, DType dtype, const std::vector<Value>& operands,
                     Value active = {});

/// As convert_element.
Value convert(Value x, DType dtype);

Value emit_combiner(ir::Combiner combiner, Value a, Value b);

/// Joins the halves of a vector until it has `lanes` lanes.
Value fold_lanes(ir::Combiner combiner, Value x, int lanes = 1);

}  // namespace graphrun::codegen::cpu
