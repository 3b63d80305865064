#include "ir/transposed_conv.h"

#include "graph/error.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/overlap_add.h"

namespace graphrun::ir {
namespace {

/// Each is a kernel of its own.
constexpr int64_t kMostSeparatePhases = 8;

/// Fewer would leave most of a product's lanes idle in each phase.
constexpr int64_t kFewestFiltersOfPhase = 12;

Value with_borders(Value full, Value w, const ConvSettings& geometry) {
  Integers before = geometry.before;
  Integers after = geometry.after;
  for (int64_t i = 0; i < std::ssize(before); ++i) {
    before[i] -= w.dim(i + 1) - 1;
    after[i] -= w.dim(i + 1) - 1;
  }
  return pad_axes(full, axis_range(1, full.rank() - 1), before, after, full.builder->scalar(full.dtype(), 0));
}

/// `w` is [group, filter, tap, phase, tap, phase, ..., channel]. Gives [n, position, phase, position, phase,
/// ..., group, filter], with `overhangs` more positions than x.
Value convolve_like_phases(Value x, Value w, const Integers& overhangs) {
  const int64_t space = x.rank() - 2;
  Integers tap_axes;
  Integers phase_axes;
  Integers interleaving{0};
  for (int64_t i = 0; i < space; ++i) {
    tap_axes.push_back(2 * i + 2);
    phase_axes.push_back(2 * i + 3);
    interleaving = joined(interleaving, {i + 1, space + i + 2});
  }
  const Shape taps = permuted(w.shape(), tap_axes);
  const Shape filters = joined(joined({w.dim(0)}, permuted(w.shape(), phase_axes)), {w.dim(1)});
  const Value by_phase = transpose(
      reverse(w, tap_axes), joined(joined(joined(joined({0}, phase_axes), {1}), tap_axes), {2 * space + 2}));
  Integers before = taps;
  for (int64_t& count : before) --count;
  const Value phases = conv(x, reshape(by_phase, joined(joined({element_count(filters)}, taps), {w.dim(-1)})),
                            {Integers(space, 1), Integers(space, 1), before, overhangs, w.dim(0)});
  return transpose(reshape(phases, phases.dims().first(space + 1).followed_by(filters)),
                   joined(interleaving, {space + 1, 2 * space + 2}));
}

/// The same where, from `axis` on, only the first `longer` phases have their last tap. Padding the others
/// with zeros would turn an infinity's neighbours into NaN.
Value convolve_phases(Value x, Value w, const Integers& overhangs, const Integers& longer, int64_t axis = 0) {
  if (axis == std::ssize(longer)) return convolve_like_phases(x, w, overhangs);
  const int64_t tap_axis = 2 * axis + 2;
  const int64_t shorter = w.dim(tap_axis + 1) - longer[axis];
  const auto convolve = [&](Value part) { return convolve_phases(x, part, overhangs, longer, axis + 1); };
  const Value first = convolve(slice_axis(w, tap_axis + 1, 0, longer[axis]));
  if (shorter == 0) return first;
  if (overhangs[axis] == 0) return placed(first, tap_axis, 0, longer[axis] + shorter);
  const Value rest =
      slice_axis(slice_axis(w, tap_axis + 1, longer[axis], shorter), tap_axis, 0, overhangs[axis]);
  return concat({first, convolve(rest)}, tap_axis);
}

/// What convolving x, spread out by `strides`, with w gives, without the arithmetic on zeros. Each phase of
/// the result meets only every stride-th tap, so it gets filters of its own.
Value convolve_by_phases(Value x, Value w, const Integers& strides, const ConvSettings& geometry) {
  const Integers space = axis_range(1, x.rank() - 1);
  Value padded = reverse(w, space);
  Shape split{geometry.groups, w.dim(0) / geometry.groups};
  Integers overhangs;
  Integers longer;
  Dims full{x.extent(0)};
  for (const int64_t axis : space) {
    const int64_t stride = strides[axis - 1];
    const int64_t taps = ceil_div(w.dim(axis), stride);
    padded = placed(padded, axis, 0, taps * stride);
    split = joined(split, {taps, stride});
    overhangs.push_back(taps - 1);
    longer.push_back(w.dim(axis) - (taps - 1) * stride);
    full.push_back((x.extent(axis) + (taps - 1)) * stride);
  }
  Value result = reshape(convolve_phases(x, reshape(padded, joined(split, {w.dim(-1)})), overhangs, longer),
                         full.followed_by({w.dim(0)}));
  for (const int64_t axis : space)
    result = slice_axis(result, axis, 0, (x.extent(axis) - 1) * strides[axis - 1] + w.dim(axis));
  return with_borders(result, w, geometry);
}

/// The same by one product with all the taps, whose windows are then added up. In f16 each term would be
/// rounded.
Value add_overlapping_windows(Value x, Value w, const Integers& strides, const ConvSettings& geometry) {
  const Integers space = axis_range(1, x.rank() - 1);
  const Dims positions = x.dims().permuted(space);
  const Value taps = reshape(reverse(w, space), {w.size() / w.dim(-1), w.dim(-1)});
  const Value channels = reshape(move_axis(x, -1, 1), {x.extent(0), x.extent(-1), positions.count()});
  const Value planes =
      reshape(matmul(taps, channels),
              Dims{x.extent(0) * w.dim(0)}.followed_by(w.dims().permuted(space)).followed_by(positions));
  Dims full;
  for (const int64_t axis : space) full.push_back((x.extent(axis) - 1) * strides[axis - 1] + w.dim(axis));
  const Value sums = overlap_add_planes(planes, strides, geometry.dilations, full);
  return with_borders(move_axis(reshape(sums, Dims{x.extent(0), w.dim(0)}.followed_by(full)), 1, -1), w,
                      geometry);
}

/// The same by a convolution for each phase of the axes from `axis` on, which computes no borders.
Value convolve_each_phase(Value x, Value w, const Integers& strides, ConvSettings geometry,
                          int64_t axis = 1) {
  if (axis == x.rank() - 1) return conv(x, w, geometry);
  const int64_t stride = strides[axis - 1];
  const int64_t before = geometry.before[axis - 1];
  const int64_t growth =
      before + geometry.after[axis - 1] + 2 - stride - w.dim(axis);  // beyond stride * extent
  const int64_t phase_growth = divide_up(Dim(growth), stride).fixed();
  Values phases;
  for (int64_t phase = 0; phase < stride; ++phase) {
    const int64_t first_tap = ((before - phase) % stride + stride) % stride;
    const int64_t taps = ceil_div(w.dim(axis) - first_tap, stride);
    geometry.before[axis - 1] = (before - phase - first_tap) / stride;
    geometry.after[axis - 1] = phase_growth + taps - 1 - geometry.before[axis - 1];
    phases.push_back(
        convolve_each_phase(x, slice_axis(w, axis, first_tap, taps, stride), strides, geometry, axis + 1));
  }
  Dims interleaved = phases[0].dims();
  interleaved[axis] = interleaved[axis] * stride;
  return slice_axis(reshape(stack(phases, axis + 1), interleaved), axis, 0, x.extent(axis) * stride + growth);
}

}  // namespace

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
  bool has_phases = strides != geometry.strides && x.count() != 0 && w.size() > 0 &&
                    x.dim(-1) == w.dim(-1) * geometry.groups;
  bool are_alike = true;
  bool may_go_apart = element_count(strides) <= kMostSeparatePhases;
  for (int64_t i = 0; i < std::ssize(strides); ++i) {
    const int64_t taps = w.dim(i + 1);
    const Dim padded = geometry.before[i] + (x.extent(i + 1) - 1) * strides[i] + 1 + geometry.after[i];
    has_phases &= geometry.dilations[i] == 1 && guard_at_most(taps, padded);
    are_alike &= taps % strides[i] == 0;
    may_go_apart &= taps >= strides[i] && geometry.before[i] >= 0 && geometry.after[i] >= 0 &&
                    guard_less(1, x.extent(i + 1));
  }
  const int64_t filters = are_alike ? w.dim(0) * element_count(strides) : w.dim(0);
  if (has_phases && geometry.groups == 1 && filters < kFewestFiltersOfPhase && !is_half(x.dtype()))
    return add_overlapping_windows(x, w, strides, geometry);
  // Within a group, the phases of one convolution would lie between the channels of its result.
  if (has_phases && may_go_apart && (!are_alike || geometry.groups > 1))
    return convolve_each_phase(x, w, strides, geometry);
  if (has_phases) return convolve_by_phases(x, w, strides, geometry);
  for (int64_t i = 0; i < std::ssize(strides); ++i) x = spread_out(x, i + 1, strides[i]);
  return conv(x, w, geometry);
}

}  // namespace graphrun::ir
