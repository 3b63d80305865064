// An argmax reads its row twice: for the largest value, and then for its position. With both in one integer,
// the value's bits above the position's, a single maximum finds it.
#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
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

Function pack_arg_extremes(const Function& function) {
  const auto gives_positions = [](const Instruction& instruction) {
    return instruction.primitive == Primitive::Reduce && instruction.type.dtype == DType::I64;
  };
  if (std::ranges::none_of(function.instructions, gives_positions)) return function;
  Rewriter rewriter(function);
  return rewriter.run([&](Value value, Id) {
    const Value extreme = gives_positions(value.definition()) ? compared_extreme(value) : Value{};
    if (!extreme || compute_dtype(extreme.dtype()) != DType::F32) return Value{};
    const Value x = extreme.operand(0);
    const int64_t axis = extreme.settings().axes[0];
    const Combiner max_or_min = extreme.settings().combiner;
    const bool last_of_ties = value.settings().combiner == Combiner::Max;
    const bool matches = (max_or_min == Combiner::Max || max_or_min == Combiner::Min) &&
                         x.extent(axis) != 0 &&
                         rewriter.simplified(arg_extreme(max_or_min, x, axis, last_of_ties)) == value;
    return matches && guard_less(x.extent(axis), kPositionMask)
               ? packed_arg_extreme(max_or_min, x, axis, last_of_ties)
               : Value{};
  });
}

}  // namespace graphrun::ir
