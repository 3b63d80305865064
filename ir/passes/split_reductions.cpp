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
  Dims shape;
  Integers merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes, axis) && contains(axes, axis - 1)) {
      shape.back() = shape.back() * x.extent(axis);
      continue;
    }
    if (contains(axes, axis)) merged.push_back(std::ssize(shape));
    shape.push_back(x.extent(axis));
  }
  axes = merged;
  return reshape(x, shape);
}

/// How many of its last elements come from neighbouring axes of a value that is transposed to make it: the
/// pixels of a channel, if a group norm's image has its channels last. Nothing without such a transpose.
std::optional<Dim> transposed_run(Value x, int depth = 0) {
  constexpr int kDeepestSearch = 8;
  if (x.is(Primitive::Transpose)) {
    const Integers& order = x.settings().axes;
    int64_t first = x.rank() - 1;
    while (first > 0 && order[first - 1] + 1 == order[first]) --first;
    return x.dims().from(first).count();
  }
  const bool keeps_order = x.is(Primitive::Reshape) || is_elementwise(x.definition().primitive);
  return keeps_order && depth < kDeepestSearch ? transposed_run(x.operand(0), depth + 1) : std::nullopt;
}

/// Makes such runs an axis, so that a part takes a stretch of each, and is one stretch of memory.
Value with_runs_apart(Value x, Integers& axes) {
  const std::optional<Dim> run = axes.back() == x.rank() - 1 ? transposed_run(x) : std::nullopt;
  const std::optional<Dim> runs = run ? x.extent(-1).divided_exactly(*run) : std::nullopt;
  if (!runs || *runs == 1 || runs->typical() > run->typical()) return x;
  axes.push_back(x.rank());
  return reshape(x, x.dims().first(x.rank() - 1).followed_by({*runs, *run}));
}

/// What the target is told of a length that varies: where it lies between steps of 8 from 65,536 on, to which
/// the plan is then tied. No target cuts a shorter row.
int64_t coarse_length(const Dim& length) {
  if (length.is_static()) return length.fixed();
  int64_t coarse = 1;
  for (int64_t step = 1 << 16; guard_at_most(step, length); step *= 8) coarse = 2 * step;
  return coarse;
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
  x = with_runs_apart(x, axes);
  const int64_t cut =
      *std::ranges::max_element(axes, {}, [&](int64_t axis) { return x.extent(axis).typical(); });
  const Dim extent = x.extent(cut);
  const int64_t known = std::max(coarse_length(extent), extent.typical());
  const int64_t length = piece_length(known, ceil_div(known, parts));
  const Dim pieces = divide_up(extent, length);
  x = pad_axes(x, {cut}, {0}, {pieces * length - extent},
               x.builder->scalar(x.dtype(), identity_of(combiner, x.dtype())));
  Dims shape = x.dims();
  shape[cut] = length;
  shape.insert(shape.begin() + cut, pieces);
  for (int64_t& axis : axes) axis += axis >= cut ? 1 : 0;
  const Value total = reduce(combiner, reduce(combiner, reshape(x, shape), axes), {cut});
  return convert(reshape(total, reduction.dims()), input.dtype());
}

}  // namespace

Function split_reductions(const Function& function, const ReductionSplitter& parts) {
  const auto parts_of = [&](const Instruction& instruction) -> int64_t {
    if (instruction.primitive != Primitive::Reduce) return 1;
    const Dim length = function[instruction.operands[0]].dims().permuted(instruction.settings.axes).count();
    return parts(std::max<int64_t>(instruction.dims().count().typical(), 1), coarse_length(length));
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
