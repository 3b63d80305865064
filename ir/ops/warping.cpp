// Sampling an image at coordinates that are known only at run time.
#include <algorithm>
#include <cmath>

#include "graph/limits.h"
#include "ir/ops/windows.h"

namespace graphrun::ir {
namespace {

/// One of the pixels, along one axis, that a sample is mixed from.
struct SampleTap {
  Value position;
  Value weight;
  Value inside = {};  // if present, the tap counts only where this holds
};

using SampleTaps = std::vector<SampleTap>;

/// For the positions of x [images, space..., channels]. Vectors of i32 convert and compare far faster.
DType position_dtype(Value x) {
  constexpr int64_t kMostNarrowPixels = 1 << 29;  // mirroring goes to four times an extent
  return guard_less(x.dims().first(x.rank() - 1).count(), kMostNarrowPixels) ? DType::I32 : DType::I64;
}

SampleTaps linear_taps(Value coordinate, DType positions) {
  const Value first = convert(floor(coordinate), positions);
  const Value fraction = coordinate - floor(coordinate);
  return {{first, 1 - fraction}, {first + 1, fraction}};
}

SampleTaps cubic_taps(Value coordinate, DType positions) {
  constexpr double kA = -0.75;
  const auto near = [](Value x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
  const auto far = [](Value x) { return (((x - 5) * x + 8) * x - 4) * kA; };
  const Value first = convert(floor(coordinate), positions);
  const Value t = coordinate - floor(coordinate);
  return {{first - 1, far(t + 1)}, {first, near(t)}, {first + 1, near(1 - t)}, {first + 2, far(2 - t)}};
}

using Joiner = Value (*)(Operand, Operand);

/// Samples [..., channels] of x [images, space..., channels]. `row` numbers the image, and then the positions
/// chosen on the axes so far.
Value mix_taps(Value x, Value row, std::span<const SampleTaps> remaining_axes, Joiner join = operator+) {
  if (remaining_axes.empty())
    return gather(reshape(x, {x.dims().first(x.rank() - 1).count(), x.extent(-1)}), row, 0);
  const Dim extent = x.extent(-1 - std::ssize(remaining_axes));
  Value total;
  for (const SampleTap& tap : remaining_axes[0]) {
    Value term = mix_taps(x, convert(row, tap.position.dtype()) * extent + clamp(tap.position, 0, extent - 1),
                          remaining_axes.subspan(1), join);
    if (tap.weight) term = term * expand_dims(tap.weight, {-1});
    if (tap.inside) term = select(expand_dims(tap.inside, {-1}), term, 0);
    total = total ? join(total, term) : term;
  }
  return total;
}

SampleTaps grid_taps(const OpContext& c, Value unit, const Dim& extent, DType positions) {
  const bool aligned = c.attributes.flag("align_corners");
  const Value coordinate = aligned ? (unit + 1) / 2 * (extent - 1) : ((unit + 1) * extent - 1) / 2;
  const int filter = c.attributes.choice("filter", {"linear", "cubic", "nearest"});
  const int outside = c.attributes.choice("outside", {"zero", "edge", "reflect"});
  SampleTaps taps = filter == 0   ? linear_taps(coordinate, positions)
                    : filter == 1 ? cubic_taps(coordinate, positions)
                                  : SampleTaps{{convert(round_even(coordinate), positions), {}}};
  for (SampleTap& tap : taps) {
    if (outside == 0) tap.inside = greater_equal(tap.position, 0) & less(tap.position, extent);
    if (outside == 2) tap.position = mirrored(tap.position, extent, !aligned);
  }
  return taps;
}

Outputs lower_grid_sample(OpContext& c) {
  const Value grid = widen(c.input(1));
  const Value x =
      convert(to_channels_last(c, c.input(0)), c.input(0).dtype() == DType::F64 ? DType::F64 : grid.dtype());
  const int64_t space = x.rank() - 2;
  if (space > 3) fail_unsupported("sampling over {} axes", space);
  if (grid.rank() != x.rank() || !unify(grid.extent(0), x.extent(0)) || grid.dim(-1) != space)
    fail_argument("the grid {} does not fit {}", c.input(1).type(), c.input(0).type());
  std::vector<SampleTaps> axes;
  for (int64_t axis = 1; axis <= space; ++axis)
    axes.push_back(grid_taps(c, convert(squeeze(slice_axis(grid, -1, space - axis, 1), {-1}), x.dtype()),
                             x.extent(axis), position_dtype(x)));
  const Value image = along_axis(c.builder.iota(x.extent(0)), 0, space + 1);
  return from_channels_last(c, convert(mix_taps(x, image, axes), c.input(0).dtype()));
}

Outputs lower_affine_grid(OpContext& c) {
  const Value theta = widen(c.input(0));
  const Dims shape = c.known_sizes(c.input(1));
  const int64_t space = std::ssize(shape) - 2;
  if (space < 1 || !unify(theta.dims(), {shape[0], space, space + 1}))
    fail_argument("the matrices {} do not fit images of {}", c.input(0).type(), shape);
  const auto column = [&](int64_t index) {
    return reshape(slice_axis(theta, 2, index, 1),
                   Dims{shape[0]}.followed_by(joined(Shape(space, 1), {space})));
  };
  Value grid = column(space);
  for (int64_t axis = 1; axis <= space; ++axis) {
    const Dim& extent = shape[axis + 1];
    const Value count = convert(c.builder.size(extent), theta.dtype());
    const Value steps = convert(c.builder.iota(extent), theta.dtype()) * 2;
    const Value unit =
        c.attributes.flag("align_corners") ? steps / maximum(count - 1, 1) - 1 : (steps + 1) / count - 1;
    grid = grid + column(space - axis) * along_axis(unit, axis, space + 2);
  }
  return convert(grid, c.input(0).dtype());
}

/// Where the regions are sampled along one axis, as [regions, rows, samples, columns, samples].
struct RegionSamples {
  SampleTaps taps;
  Value count;
  Value exists;  // regions with fewer samples than others have places to spare
};

/// The bins of each region along one axis.
struct RegionBins {
  int64_t count;
  Value start;
  Value length;
  Value samples;
};

RegionBins region_bins(const OpContext& c, Value x, int64_t axis, int64_t bins) {
  const bool half_pixel = c.attributes.choice("coordinates", {"half_pixel", "asymmetric"}) == 0;
  const Value corners = convert(c.input(1), x.dtype()) * c.attributes.real("scale") - (half_pixel ? 0.5 : 0);
  const auto corner = [&](int64_t column) { return along_axis(slice_axis(corners, 1, column, 1), 0, 5); };
  const Value start = corner(2 - axis);
  const Value length = corner(4 - axis) - start;
  const Value bin = (half_pixel ? length : maximum(length, 1)) / bins;
  const int64_t samples = c.attributes.integer("samples");
  return {bins, start, bin, samples > 0 ? c.builder.scalar(x.dtype(), samples) : ceil(bin)};
}

/// Along both axes, in one question.
Integers most_samples(const OpContext& c, const RegionBins& rows, const RegionBins& columns) {
  if (const int64_t samples = c.attributes.integer("samples"); samples > 0) return {samples, samples};
  return c.known(maximum(reduce(Combiner::Max, concat({rows.samples, columns.samples}, 1), {0}), 0))
      .cast(DType::I64)
      .to_integers();
}

RegionSamples region_samples(const OpContext& c, Value x, int64_t axis, const RegionBins& of_axis,
                             int64_t most) {
  const auto [bins, start, bin, samples] = of_axis;
  const auto counting = [&](int64_t count, int64_t along) {
    return along_axis(convert(c.builder.iota(count), x.dtype()), along, 5);
  };
  const Value sample = counting(most, 2 * axis);
  const Value coordinate = start + counting(bins, 2 * axis - 1) * bin + (sample + 0.5) * bin / samples;
  const Value exists = less(sample, samples);
  SampleTaps taps = linear_taps(clamp(coordinate, 0, x.extent(axis) - 1), position_dtype(x));
  for (SampleTap& tap : taps)
    tap.inside = exists & greater_equal(coordinate, -1) & less_equal(coordinate, x.extent(axis));
  return {taps, samples, exists};
}

Outputs lower_roi_align(OpContext& c) {
  const Value x = widen(to_channels_last(c, c.input(0)));
  const Integers bins = spatial_attribute(c, "size", 2);
  if (x.rank() != 4 || !unify(c.input(1).dims(), Dims{c.input(2).count(), 4}))
    fail_argument("regions {} in images {} do not fit {}", c.input(1).type(), c.input(2).type(),
                  c.input(0).type());
  const RegionBins down = region_bins(c, x, 1, bins[0]);
  const RegionBins across = region_bins(c, x, 2, bins[1]);
  const Integers most = most_samples(c, down, across);
  const RegionSamples rows = region_samples(c, x, 1, down, most[0]);
  const RegionSamples columns = region_samples(c, x, 2, across, most[1]);
  const SampleTaps axes[] = {rows.taps, columns.taps};
  const Value images = along_axis(checked_indices(c.input(2), x.extent(0)), 0, 5);
  const Value count = expand_dims(maximum(rows.count, 0) * maximum(columns.count, 0), {-1});
  Value pooled;
  if (c.attributes.choice("combine", {"mean", "max"}) == 0) {
    pooled = sum(mix_taps(x, images, axes), {2, 4}) / maximum(count, 1);
  } else {
    const Value exists = expand_dims(rows.exists & columns.exists, {-1});
    pooled = reduce(Combiner::Max, select(exists, mix_taps(x, images, axes, maximum), -INFINITY), {2, 4});
    pooled = select(greater(count, 0), pooled, 0);
  }
  return from_channels_last(c, convert(squeeze(pooled, {2, 4}), c.input(0).dtype()));
}

/// Samples each tap of each window where its offset puts it, which leaves a convolution of size 1.
Outputs lower_deform_conv(OpContext& c) {
  enum : size_t { kWeights = 1, kOffsets = 2, kBias = 3, kMask = 4 };
  const Value x = widen(c.input(0));
  const Value w = c.input(kWeights);
  const int64_t space = x.rank() - 2;
  const int64_t parts = c.attributes.integer("offset_groups");
  if (space < 1 || space > 3 || w.rank() != x.rank() || parts < 1 || x.dim(1) % parts != 0)
    fail_argument("{} in {} offset group(s) does not fit the weights {}", x.type(), parts, w.type());
  const Integers strides = c.attributes.integers("strides", Integers(space, 1));
  const Integers dilations = c.attributes.integers("dilations", Integers(space, 1));
  const Integers pads = c.attributes.integers("pads", Integers(2 * space, 0));
  const auto fits = [](const Integers& list, int64_t length, int64_t least) {
    return std::ssize(list) == length && std::ranges::min(list) >= least &&
           std::ranges::max(list) <= limits::kElements;
  };
  if (!fits(strides, space, 1) || !fits(dilations, space, 1) || !fits(pads, 2 * space, 0))
    fail_argument("its strides, dilations or pads do not suit {} axes", space);

  const Dims extents = x.dims().from(2);
  const Shape window(w.shape().begin() + 2, w.shape().end());
  Dims positions;
  for (int64_t axis = 0; axis < space; ++axis) {
    const Value padded = c.builder.iota(extents[axis] + pads[axis] + pads[space + axis]);
    positions.push_back(
        ir::window(padded, {0}, {window[axis]}, {strides[axis]}, {dilations[axis]}).extent(0));
  }
  const int64_t taps = element_count(window);
  const Dim images = x.extent(0) * parts;  // each offset group is sampled as an image of its own
  const auto for_each_tap = [&](size_t input, int64_t count) {
    const Dims expected = Dims{x.extent(0), parts * taps * count}.followed_by(positions);
    if (!unify(c.input(input).dims(), expected))
      fail_argument("{} should be {}", c.input(input).type(), expected);
    const Dims shape = Dims{images}.followed_by(joined(window, {count})).followed_by(positions);
    return transpose(reshape(convert(c.input(input), x.dtype()), shape),
                     joined(joined({0}, axis_range(2 + space, 2 + 2 * space)), axis_range(1, 2 + space)));
  };

  const Value offsets = for_each_tap(kOffsets, space);  // [images, positions..., window..., axis]
  const Value planes = move_axis(reshape(x, Dims{images, x.dim(1) / parts}.followed_by(extents)), 1, -1);
  const Dim places = positions.count();
  // Merged, so that the tables of positions and weights lie in the order in which they are read.
  const Dims lines{images, places * (taps / window.back()), window.back()};
  std::vector<SampleTaps> axes;
  for (int64_t axis = 0; axis < space; ++axis) {
    const Value offset = squeeze(slice_axis(offsets, -1, axis, 1), {-1});
    const Value usual = positions_along(offset, 1 + axis) * strides[axis] +
                        positions_along(offset, 1 + space + axis) * dilations[axis] - pads[axis];
    for (SampleTap& tap : axes.emplace_back(
             linear_taps(reshape(convert(usual, x.dtype()) + offset, lines), position_dtype(planes))))
      tap.inside = greater_equal(tap.position, 0) & less(tap.position, extents[axis]);
  }
  Value samples = mix_taps(planes, along_axis(c.builder.iota(images), 0, 3), axes);
  if (c.has_input(kMask)) samples = samples * reshape(for_each_tap(kMask, 1), lines.followed_by({1}));

  if (parts > 1)
    samples =
        transpose(reshape(samples, {x.extent(0), parts, places, taps, x.dim(1) / parts}), {0, 2, 3, 1, 4});
  const int64_t groups = c.attributes.integer("groups");
  if (groups < 1 || x.dim(1) % groups != 0 || x.dim(1) / groups != w.dim(1))
    fail_argument("{} in {} group(s) does not fit the weights {}", x.type(), groups, w.type());
  // The channels of a tap stay together, as they were sampled.
  if (groups > 1) samples = swap_axes(reshape(samples, {x.extent(0), places, taps, groups, w.dim(1)}), 2, 3);
  const Value filters = swap_axes(reshape(w, {w.dim(0), w.dim(1), taps}), 1, 2);
  Value y = conv(convert(reshape(samples, {x.extent(0), places, x.dim(1) * taps}), w.dtype()),
                 reshape(filters, {w.dim(0), 1, w.dim(1) * taps}), {{1}, {1}, {0}, {0}, groups});
  if (c.has_input(kBias)) y = y + flatten(c.input(kBias));
  return reshape(swap_axes(y, 1, 2), Dims{x.extent(0), w.dim(0)}.followed_by(positions));
}

constexpr OpDefinition kWarpingOps[] = {
    {"grid_sample", "x grid", "filter=linear outside=zero align_corners=0",
     "x [n, c, space…] at the points of grid [n, …, (x, y, z)], from −1 to 1. Also `cubic`, `nearest`; "
     "`edge`, `reflect`",
     lower_grid_sample},
    {"affine_grid", "matrices shape", "align_corners=0",
     "The grid of an affine map for each image of that shape", lower_affine_grid},
    {"roi_align", "x regions images", "size scale=1 samples=0 coordinates=half_pixel combine=mean",
     "For each region (x1, y1, x2, y2), the mean of bilinear samples in each bin: so many a side, or one a "
     "pixel. Also `asymmetric`; and `max`, the largest of the weighted pixels that the samples are sums of",
     lower_roi_align},
    {"deform_conv", "x weights offsets bias? mask?", "strides dilations pads groups=1 offset_groups=1",
     "A convolution whose taps are moved by offsets [n, offset_groups·taps·axes, space…], sampled linearly "
     "and scaled by the mask",
     lower_deform_conv},
};

}  // namespace

OpFamily warping_ops() { return {"Warping", kWarpingOps}; }

}  // namespace graphrun::ir
