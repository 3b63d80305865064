// Sampling an image at coordinates that are known only at run time.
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

SampleTaps linear_taps(Value coordinate) {
  const Value first = convert(floor(coordinate), DType::I64);
  const Value fraction = coordinate - floor(coordinate);
  return {{first, 1 - fraction}, {first + 1, fraction}};
}

SampleTaps cubic_taps(Value coordinate) {
  constexpr double kA = -0.75;
  const auto near = [](Value x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
  const auto far = [](Value x) { return (((x - 5) * x + 8) * x - 4) * kA; };
  const Value first = convert(floor(coordinate), DType::I64);
  const Value t = coordinate - floor(coordinate);
  return {{first - 1, far(t + 1)}, {first, near(t)}, {first + 1, near(1 - t)}, {first + 2, far(2 - t)}};
}

/// Samples [..., channels] of x [images, space..., channels]. `row` numbers the image, and then the positions
/// chosen on the axes so far.
Value mix_taps(Value x, Value row, std::span<const SampleTaps> remaining_axes) {
  if (remaining_axes.empty())
    return gather(reshape(x, {element_count({x.shape().begin(), x.shape().end() - 1}), x.dim(-1)}), row, 0);
  const int64_t extent = x.dim(-1 - std::ssize(remaining_axes));
  Value total;
  for (const SampleTap& tap : remaining_axes[0]) {
    Value term = mix_taps(x, row * extent + clamp(tap.position, 0, extent - 1), remaining_axes.subspan(1));
    if (tap.weight) term = term * expand_dims(tap.weight, {-1});
    if (tap.inside) term = select(expand_dims(tap.inside, {-1}), term, 0);
    total = total ? total + term : term;
  }
  return total;
}

SampleTaps grid_taps(const OpContext& c, Value unit, int64_t extent) {
  const bool aligned = c.attributes.flag("align_corners");
  const Value coordinate = aligned ? (unit + 1) / 2 * (extent - 1) : ((unit + 1) * extent - 1) / 2;
  const int filter = c.attributes.choice("filter", {"linear", "cubic", "nearest"});
  const int outside = c.attributes.choice("outside", {"zero", "edge", "reflect"});
  SampleTaps taps = filter == 0   ? linear_taps(coordinate)
                    : filter == 1 ? cubic_taps(coordinate)
                                  : SampleTaps{{convert(round_even(coordinate), DType::I64), {}}};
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
  if (grid.rank() != x.rank() || grid.dim(0) != x.dim(0) || grid.dim(-1) != space)
    fail_argument("the grid {} does not fit {}", c.input(1).type(), c.input(0).type());
  std::vector<SampleTaps> axes;
  for (int64_t axis = 1; axis <= space; ++axis)
    axes.push_back(
        grid_taps(c, convert(squeeze(slice_axis(grid, -1, space - axis, 1), {-1}), x.dtype()), x.dim(axis)));
  const Value image = along_axis(c.builder.iota(x.dim(0)), 0, space + 1);
  return from_channels_last(c, convert(mix_taps(x, image, axes), c.input(0).dtype()));
}

Outputs lower_affine_grid(OpContext& c) {
  const Value theta = widen(c.input(0));
  const Shape shape = c.known_integers(1);
  const int64_t space = std::ssize(shape) - 2;
  if (space < 1 || theta.shape() != Shape{shape[0], space, space + 1})
    fail_argument("the matrices {} do not fit images of {}", c.input(0).type(), shape);
  const auto column = [&](int64_t index) {
    return reshape(slice_axis(theta, 2, index, 1), joined(joined({shape[0]}, Shape(space, 1)), {space}));
  };
  Value grid = column(space);
  for (int64_t axis = 1; axis <= space; ++axis) {
    const int64_t extent = shape[axis + 1];
    const Value steps = convert(c.builder.iota(extent), theta.dtype()) * 2;
    const Value unit = c.attributes.flag("align_corners") ? steps / std::max<int64_t>(extent - 1, 1) - 1
                                                          : (steps + 1) / extent - 1;
    grid = grid + column(space - axis) * along_axis(unit, axis, space + 2);
  }
  return convert(grid, c.input(0).dtype());
}

/// The taps of each region on one axis, as [regions, rows, samples, columns, samples], weighted for the mean.
SampleTaps region_taps(const OpContext& c, Value x, int64_t axis, int64_t bins) {
  const bool half_pixel = c.attributes.choice("coordinates", {"half_pixel", "asymmetric"}) == 0;
  const Value corners = convert(c.input(1), x.dtype()) * c.attributes.real("scale") - (half_pixel ? 0.5 : 0);
  const auto corner = [&](int64_t column) { return along_axis(slice_axis(corners, 1, column, 1), 0, 5); };
  const Value start = corner(2 - axis);
  const Value length = corner(4 - axis) - start;
  const Value bin = (half_pixel ? length : maximum(length, 1)) / bins;

  int64_t most = c.attributes.integer("samples");
  const Value samples = most > 0 ? c.builder.scalar(x.dtype(), most) : ceil(bin);
  if (most <= 0) most = c.known(maximum(reduce(Combiner::Max, samples, {0}), 0)).at(0).as<int64_t>();
  const auto counting = [&](int64_t count, int64_t along) {
    return along_axis(convert(c.builder.iota(count), x.dtype()), along, 5);
  };
  const Value sample = counting(most, 2 * axis);
  const Value coordinate = start + counting(bins, 2 * axis - 1) * bin + (sample + 0.5) * bin / samples;
  SampleTaps taps = linear_taps(coordinate);
  for (SampleTap& tap : taps) {
    tap.weight = tap.weight / samples;
    tap.inside = less(sample, samples) & greater_equal(coordinate, -1) & less_equal(coordinate, x.dim(axis));
  }
  return taps;
}

Outputs lower_roi_align(OpContext& c) {
  const Value x = widen(to_channels_last(c, c.input(0)));
  const Integers bins = spatial_attribute(c, "size", 2);
  if (x.rank() != 4 || c.input(1).shape() != Shape{c.input(2).size(), 4})
    fail_argument("regions {} in images {} do not fit {}", c.input(1).type(), c.input(2).type(),
                  c.input(0).type());
  const SampleTaps axes[] = {region_taps(c, x, 1, bins[0]), region_taps(c, x, 2, bins[1])};
  const Value samples = mix_taps(x, along_axis(checked_indices(c.input(2), x.dim(0)), 0, 5), axes);
  return from_channels_last(c, convert(squeeze(sum(samples, {2, 4}), {2, 4}), c.input(0).dtype()));
}

constexpr OpDefinition kWarpingOps[] = {
    {"grid_sample", "x grid", "filter=linear outside=zero align_corners=0",
     "x [n, c, space…] at the points of grid [n, …, (x, y, z)], from −1 to 1. Also `cubic`, `nearest`; "
     "`edge`, `reflect`",
     lower_grid_sample},
    {"affine_grid", "matrices shape", "align_corners=0",
     "The grid of an affine map for each image of that shape", lower_affine_grid},
    {"roi_align", "x regions images", "size scale=1 samples=0 coordinates=half_pixel",
     "For each region (x1, y1, x2, y2), the mean of bilinear samples in each bin: so many a side, or one a "
     "pixel. Also `asymmetric`",
     lower_roi_align},
};

}  // namespace

OpFamily warping_ops() { return {"Warping", kWarpingOps}; }

}  // namespace graphrun::ir
