// Whole vectors and permutations, in place of gathers and scatters.
#pragma once

#include <array>
#include <vector>

#include "codegen/cpu/llvm/builder.h"
#include "ir/primitive.h"

namespace graphrun::codegen::cpu {

/// Of a square matrix.
std::vector<Value> transpose_registers(std::vector<Value> rows);

/// Lane i is all the lanes of row i, joined in the same order for every row.
Value fold_each(ir::Combiner combiner, std::vector<Value> rows);

/// Lane 0 of each, then lane 1 of each, and so on.
Value interleave(std::vector<Value> pieces);

/// The reverse, from and to so many vectors.
std::vector<Value> deinterleave(std::vector<Value> pieces);

Value reversed(Value x);

Value every_nth_of_mask(Value mask, int n, int first);

/// Touches no memory beyond the last element, and with a mask none between them. The stride may be negative.
Value load_every(int stride, Pointer from, int lanes, Value mask);

/// The same for the first `count` lanes, whose masks need no shuffles.
Value load_first_of_every(int stride, Pointer from, int lanes, Value count);

/// Where the positions rise by less than a register's length, as in padding and upsampling, one load and a
/// permutation do for a gather. The load reaches no further than the last lane's element. Positions that are
/// reused are worth searching for their least, so they may also fall, as in a reflection. `mask` may be null.
Value gather_or_permute(Pointer buffer, Value positions, Value mask, bool are_reused);

/// From a table of so few elements that each register of it is loaded and permuted.
Value permute_table(Pointer table, int64_t length, Value positions);

/// As gather_or_permute(), for two sets of positions. Where the second follow the first, as the taps of a
/// warp do, half as many elements of twice the size are gathered.
std::array<Value, 2> gather_neighbours(Pointer buffer, Value left, Value right, Value mask, bool are_reused);

}  // namespace graphrun::codegen::cpu
