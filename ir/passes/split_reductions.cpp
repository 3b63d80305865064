// Cuts a reduction with few, long rows in two, so that the first half has enough rows to fill the device.
//
//   %1 = reduce.sum %0 axes=[0] : f32[1]     =>     %1 = reshape %0 : f32[250,4000]
//                                                   %2 = reduce.sum %1 axes=[1] : f32[250,1]
//                                                   %3 = reduce.sum %2 axes=[0] : f32[1,1]
#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Merges neighbouring reduced axes, and updates `axes` to match.
Value merge_reduced_axes(Value x, Integers& axes) {
  Shape shape;
  Integers merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes, axis) && contains(axes, axis - 1)) {
      shape.back() *= x.dim(axis);
      continue;
    }
    if (contains(axes, axis)) merged.push_back(std::ssize(shape));
    shape.push_back(x.dim(axis));
  }
  axes = merged;
  return reshape(x, shape);
}

/// A piece length near `wanted` that needs no padding, if there is one; multiples of 8 keep vectors aligned.
int64_t piece_length(int64_t extent, int64_t wanted) {
  for (int64_t length = round_up(wanted, 8); length <= 2 * wanted; length += 8) {
    if (extent % length == 0) return length;
  }
  return wanted >= 64 ? round_up(wanted, 8) : wanted;
}

Value reduce_in_parts(const Instruction& reduction, Value input, int64_t parts) {
  const Combiner combiner = reduction.settings.combiner;
  Integers axes = reduction.settings.axes;
  Value x = merge_reduced_axes(widen(input), axes);
  const int64_t cut = *std::ranges::max_element(axes, {}, [&](int64_t axis) { return x.dim(axis); });
  const int64_t length = piece_length(x.dim(cut), ceil_div(x.dim(cut), parts));
  const int64_t pieces = ceil_div(x.dim(cut), length);
  x = pad_axes(x, {cut}, {0}, {pieces * length - x.dim(cut)},
               x.builder->scalar(x.dtype(), identity_of(combiner, x.dtype())));
  Shape shape = x.shape();
  shape[cut] = length;
  shape.insert(shape.begin() + cut, pieces);
  for (int64_t& axis : axes) axis += axis >= cut ? 1 : 0;
  const Value total = reduce(combiner, reduce(combiner, reshape(x, shape), axes), {cut});
  return convert(reshape(total, reduction.type.shape), input.dtype());
}

}  // namespace

Function split_reductions(const Function& function, const ReductionSplitter& parts) {
  const auto parts_of = [&](const Instruction& instruction) -> int64_t {
    if (instruction.primitive != Primitive::Reduce) return 1;
    const int64_t rows = instruction.type.size();
    return parts(rows, function[instruction.operands[0]].type.size() / rows);
  };
  if (std::ranges::all_of(function.instructions,
                          [&](const Instruction& each) { return parts_of(each) <= 1; }))
    return function;
  return rewrite(function, [&](Value value, Id id) {
    const int64_t count = parts_of(function[id]);
    return count > 1 ? reduce_in_parts(function[id], value.operand(0), count) : Value{};
  });
}

}  // namespace graphrun::ir
