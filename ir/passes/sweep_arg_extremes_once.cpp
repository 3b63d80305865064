// An argmax reads its row twice: for the largest value, and then for its position. With both in one integer,
// the value's bits above the position's, a single maximum finds it. Where such integers are slow, a long row
// is instead cut into parts, and each is read again while it is in the cache.
#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/reduction_parts.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kPositionMask = UINT32_MAX;

/// As i32 in the same order, with -0 as 0 and NaN above all.
Value ordered_bits(Value x, Combiner max_or_min) {
  const Value bits = bitcast(max_or_min == Combiner::Max ? x + 0 : 0 - x, DType::I32);
  return select(is_nan(x), INT32_MAX, bits ^ (binary(Primitive::ShiftRight, bits, 31) & INT32_MAX));
}

Value packed_arg_extreme(Combiner max_or_min, Value x, int64_t axis, bool last_of_ties) {
  const auto by_preference = [&](Value positions) {
    return last_of_ties ? positions : positions ^ kPositionMask;
  };
  const Value upper =
      binary(Primitive::ShiftLeft, convert(ordered_bits(widen(x), max_or_min), DType::I64), 32);
  return by_preference(reduce(Combiner::Max, upper | by_preference(positions_along(x, axis)), {axis}) &
                       kPositionMask);
}

/// Of x [rows, length]; null if those stay whole.
Value arg_extreme_in_parts(Combiner max_or_min, Value x, bool last_of_ties, const ReductionSplitter& wanted) {
  const int64_t count = wanted({.purpose = ReductionSizes::Purpose::Position,
                                .rows = std::max<int64_t>(x.extent(0).typical(), 1),
                                .row_length = coarse_length(x.extent(1)),
                                .length_varies = !x.extent(1).is_static()});
  if (count <= 1 || transposed_runs(x, {1})) return {};
  const Value pieces = ReductionParts(x, {1}, count).of(x, max_or_min);
  const Value places =
      arg_extreme(max_or_min, pieces, 2, last_of_ties) + positions_along(pieces, 1) * pieces.extent(2);
  const Value winner = arg_extreme(max_or_min, reduce(max_or_min, pieces, {2}), 1, last_of_ties);
  const Value place = sum(select(equal(positions_along(pieces, 1), winner), places, 0), {1});
  return minimum(squeeze(place, {2}), x.extent(1) - 1);  // the padding ties with a row of infinities
}

/// The reduction that this one compares with, if it begins as arg_extreme() of floats does.
Value compared_extreme(Value reduction) {
  const Value positions = reduction.operand(0);
  if (!positions.is(Primitive::Select) || !positions.operand(0).is(Primitive::Or)) return {};
  for (const Value test : operands_of(positions.operand(0))) {
    for (const Value side : operands_of(test)) {
      if (side.is(Primitive::Broadcast) && side.operand(0).is(Primitive::Reduce)) return side.operand(0);
    }
  }
  return {};
}

}  // namespace

Function sweep_arg_extremes_once(const Function& function, bool packs, const ReductionSplitter& parts) {
  const auto gives_positions = [&](const Instruction& instruction) {
    if (instruction.primitive != Primitive::Convert) return false;
    const Instruction& narrow = function[instruction.operands[0]];
    return narrow.primitive == Primitive::Reduce && narrow.type.dtype == DType::I32;
  };
  if (std::ranges::none_of(function.instructions, gives_positions)) return function;
  Rewriter rewriter(function);
  return rewriter.run([&](Value value, Id id) {
    if (!gives_positions(function[id]) || !value.operand(0).is(Primitive::Reduce)) return Value{};
    const Value extreme = compared_extreme(value.operand(0));
    if (!extreme || compute_dtype(extreme.dtype()) != DType::F32) return Value{};
    const Value x = extreme.operand(0);
    const int64_t axis = extreme.settings().axes[0];
    const Combiner max_or_min = extreme.settings().combiner;
    const bool last_of_ties = value.operand(0).settings().combiner == Combiner::Max;
    const bool matches = (max_or_min == Combiner::Max || max_or_min == Combiner::Min) &&
                         x.extent(axis) != 0 &&
                         rewriter.simplified(arg_extreme(max_or_min, x, axis, last_of_ties)) == value;
    if (!matches) return Value{};
    if (packs) return packed_arg_extreme(max_or_min, x, axis, last_of_ties);
    return parts && x.rank() == 2 && axis == 1 ? arg_extreme_in_parts(max_or_min, x, last_of_ties, parts)
                                               : Value{};
  });
}

}  // namespace graphrun::ir
