#include "ir/transposed_conv.h"

#include "graph/error.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// What convolving x, spread out by `strides`, with w gives, without the arithmetic on zeros. Each phase of
/// the result meets only every stride-th tap, so it gets filters of its own. The strides must divide the
/// window.
Value convolve_by_phases(Value x, Value w, const Integers& strides, const ConvSettings& geometry) {
  const int64_t space = x.rank() - 2;
  Integers taps;
  Integers tap_axes;
  Integers phase_axes;
  Shape split{w.dim(0)};
  for (int64_t i = 0; i < space; ++i) {
    taps.push_back(w.dim(i + 1) / strides[i]);
    tap_axes.push_back(2 * i + 1);
    phase_axes.push_back(2 * i + 2);
    split = joined(split, {taps[i], strides[i]});
  }
  const Value phases_first = transpose(reverse(reshape(w, joined(split, {w.dim(-1)})), phase_axes),
                                       joined(joined(joined(phase_axes, {0}), tap_axes), {2 * space + 1}));
  const Value filters =
      reshape(phases_first, joined(joined({element_count(strides) * w.dim(0)}, taps), {w.dim(-1)}));
  Integers overhang = taps;
  for (int64_t& count : overhang) --count;
  const Value phases = conv(x, filters, {Integers(space, 1), Integers(space, 1), overhang, overhang, 1});

  const Dims positions = phases.dims().first(space + 1);
  Integers interleaving{0};
  Dims full{x.extent(0)};
  Integers before;
  Integers after;
  for (int64_t i = 0; i < space; ++i) {
    interleaving = joined(interleaving, {i + 1, space + i + 1});
    full.push_back(positions[i + 1] * strides[i]);
    before.push_back(geometry.before[i] - (w.dim(i + 1) - 1));
    after.push_back(geometry.after[i] - (w.dim(i + 1) - 1));
  }
  const Value interleaved = transpose(reshape(phases, positions.followed_by(joined(strides, {w.dim(0)}))),
                                      joined(interleaving, {2 * space + 1}));
  return pad_axes(reshape(interleaved, full.followed_by({w.dim(0)})), axis_range(1, space + 1), before, after,
                  x.builder->scalar(x.dtype(), 0));
}

}  // namespace

Value spread_out(Value x, int64_t axis, int64_t stride) {
  const Value zero = x.builder->scalar(x.dtype(), 0);
  Dims shape = x.dims();
  shape[axis] = shape[axis] * stride;
  const Value spread =
      reshape(pad_axes(expand_dims(x, {axis + 1}), {axis + 1}, {0}, {stride - 1}, zero), shape);
  return pad_axes(spread, {axis}, {0}, {1 - stride}, zero);
}

Value transposed_conv_filters(Value w, int64_t groups) {
  if (groups < 1 || w.dim(-1) % groups != 0)
    fail_argument("{} channels do not make {} groups", w.dim(-1), groups);
  const Integers sizes(w.shape().begin() + 1, w.shape().end() - 1);
  const int64_t depth = w.dim(-1) / groups;
  const Value grouped =
      reshape(reverse(w, axis_range(1, w.rank() - 1)), {w.dim(0), element_count(sizes), groups, depth});
  return reshape(move_axis(grouped, 2, 0), joined(joined({groups * w.dim(0)}, sizes), {depth}));
}

Value conv_of_spread(Value x, Value w, const Integers& strides, const ConvSettings& geometry) {
  bool has_phases = geometry.groups == 1 && x.count() != 0 && w.size() > 0 && x.dim(-1) == w.dim(-1);
  for (int64_t i = 0; i < std::ssize(strides); ++i) {
    const int64_t taps = w.dim(i + 1);
    const Dim padded = geometry.before[i] + (x.extent(i + 1) - 1) * strides[i] + 1 + geometry.after[i];
    has_phases &= geometry.dilations[i] == 1 && taps % strides[i] == 0 && guard_at_most(taps, padded);
  }
  if (has_phases && strides != geometry.strides) return convolve_by_phases(x, w, strides, geometry);
  for (int64_t i = 0; i < std::ssize(strides); ++i) x = spread_out(x, i + 1, strides[i]);
  return conv(x, w, geometry);
}

}  // namespace graphrun::ir
