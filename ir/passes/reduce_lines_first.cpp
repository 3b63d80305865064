// A window that moves along the last axis has to pick each of its taps out of a line, under masks and
// shuffles. Its other axes are reduced first, in whole lines, which leaves a fraction of them to pick from.
//
//   %1 = window %0 axes=[1,2] sizes=[9,9]     =>     %1 = window %0 axes=[1] sizes=[9]
//   %2 = reduce.max %1 axes=[3,4]                    %2 = reduce.max %1 axes=[3]
//                                                    %3 = window %2 axes=[2] sizes=[9]
//                                                    %4 = reduce.max %3 axes=[3]
#include <numeric>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

bool gains_by_lines(Value reduction, const WindowLimits& limits) {
  const Value windows = reduction.operand(0);
  const Combiner combiner = reduction.settings().combiner;
  const bool is_exact = combiner == Combiner::Max || combiner == Combiner::Min;
  if (!windows.is(Primitive::Window) || (is_half(windows.dtype()) && !(limits.takes_halves && is_exact)) ||
      windows.count().typical() < limits.fewest_terms)
    return false;
  const Settings& geometry = windows.settings();
  const int64_t rank = windows.operand(0).rank();
  const int64_t taps = element_count(geometry.sizes);
  const int64_t run = std::gcd(std::gcd(geometry.sizes.back(), geometry.strides.back()),
                               windows.operand(0).extent(-1).content());
  if (limits.whole_run > 0 && run % limits.whole_run == 0) return false;
  return geometry.axes.back() == rank - 1 && taps >= limits.fewest_taps && geometry.sizes.back() > 1 &&
         geometry.sizes.back() < taps && reduction.settings().axes == axis_range(rank, windows.rank());
}

/// Whether reducing the padding alone gives the padding again.
bool is_padded_with_identity(Value x, Combiner combiner) {
  const std::optional<Scalar> fill = x.is(Primitive::Pad) ? splat_of(x.operand(1)) : std::nullopt;
  return fill && is_float(x.dtype()) && fill->as<double>() == identity_of(combiner, x.dtype()).as<double>();
}

Value by_lines(Value reduction) {
  const Combiner combiner = reduction.settings().combiner;
  const Settings geometry = reduction.operand(0).settings();
  const Value padded = reduction.operand(0).operand(0);
  const int64_t rank = padded.rank();
  const auto reduce_along = [&](Value x, const Integers& which) {
    const Integers taps = axis_range(rank, rank + std::ssize(which));
    x = window(x, permuted(geometry.axes, which), permuted(geometry.sizes, which),
               permuted(geometry.strides, which), permuted(geometry.dilations, which));
    return squeeze(reduce(combiner, x, taps), taps);
  };
  const int64_t last = std::ssize(geometry.axes) - 1;
  const Integers across = axis_range(0, last);
  if (!is_padded_with_identity(padded, combiner)) return reduce_along(reduce_along(padded, across), {last});
  const Dims before = padded.definition().offsets().first(rank);
  const Dims after = padded.definition().offsets().from(rank);
  const Value fill = padded.operand(1);
  const Value lines = reduce_along(pad_axes(padded.operand(0), axis_range(0, rank - 1),
                                            before.first(rank - 1), after.first(rank - 1), fill),
                                   across);
  return reduce_along(pad_axes(lines, {rank - 1}, {before.back()}, {after.back()}, fill), {last});
}

}  // namespace

Function reduce_lines_first(const Function& function, const WindowLimits& limits) {
  return rewrite(function, [&](Value value, Id) {
    return value.is(Primitive::Reduce) && gains_by_lines(value, limits)
               ? reshape(by_lines(value), value.dims())
               : Value{};
  });
}

}  // namespace graphrun::ir
