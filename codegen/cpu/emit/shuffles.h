// Whole vectors and permutations, in place of gathers and scatters.
#pragma once

#include <vector>

#include "codegen/cpu/llvm/builder.h"

namespace graphrun::codegen::cpu {

/// Of a square matrix.
std::vector<Value> transpose_registers(std::vector<Value> rows);

/// Lane 0 of each, then lane 1 of each, and so on.
Value interleave(std::vector<Value> pieces);

/// Touches no memory beyond the last element, and with a mask none between them.
Value load_every(int stride, Pointer from, int lanes, Value mask);

/// Where the positions rise by less than a register's length, as in padding and upsampling, one load and a
/// permutation do for a gather. The load reaches no further than the last lane's element.
Value gather_or_permute(Pointer buffer, Value positions);

}  // namespace graphrun::codegen::cpu
