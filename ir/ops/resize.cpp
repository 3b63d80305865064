// Resampling, one axis at a time: each output position is a weighted sum of a few inputs. Those taps and
// weights are worked out in f64, and are constants unless the axis varies.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <tuple>
#include <utility>

#include "graph/limits.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

struct ResizedAxis {
  int64_t axis;
  Dim from;
  Dim to;
  // The scale is kept as a fraction, so that positions which are whole numbers come out as such.
  Value numerator;
  Value denominator;
  double crop_begin = 0;
  double crop_end = 1;
  bool has_f32_scale = false;

  /// A scale that was stored in f32 divides in f32: 3 over 0.6 is to be 5, which f64 makes 4.9999998.
  Value unscaled(Operand length) const {
    const Value result = length * denominator / numerator;
    return has_f32_scale ? convert(convert(result, DType::F32), DType::F64) : result;
  }
};

Value real_size(Builder& builder, const Dim& size) { return convert(builder.size(size), DType::F64); }

/// Whatever its size: no kernel should work a table out again for each channel.
Value tabulated(Value table) {
  Builder& builder = *table.builder;
  return builder.is_constant(table) ? builder.constant(builder.fold(table).value()) : table;
}

Value lanczos_weight(Value x, Value radius) {
  const Value angle = std::numbers::pi * x;
  const auto sine = [](Value value) { return unary(Primitive::Sin, value); };
  return select(equal(x, 0), 1, radius * sine(angle) * sine(angle / radius) / (angle * angle));
}

class Resampler {
 public:
  explicit Resampler(const OpContext& c)
      : c_(c),
        filter_(static_cast<Filter>(c.attributes.choice(
            "filter",
            {"nearest", "linear", "cubic", "area", "gaussian", "lanczos3", "lanczos5", "mitchell"}))),
        coordinates_(static_cast<Coordinates>(c.attributes.choice(
            "coordinates", {"half_pixel", "half_pixel_symmetric", "half_pixel_or_first", "align_corners",
                            "asymmetric", "crop", "half_pixel_unshifted"}))),
        rounding_(
            c.attributes.choice("rounding", {"half_down", "half_up", "floor", "ceil", "ceil_if_shrinking"})),
        cubic_a_(c.attributes.real("cubic_a")) {}

  Value resize(Value x, const std::vector<ResizedAxis>& axes) const {
    const DType dtype = x.dtype();
    if (filter_ != Filter::Nearest) x = convert(x, is_float(dtype) ? compute_dtype(dtype) : DType::F64);
    x = resample(x, axes);
    return convert(is_float(x.dtype()) && !is_float(dtype) ? round_even(x) : x, dtype);
  }

 private:
  enum class Filter { Nearest, Linear, Cubic, Area, Gaussian, Lanczos3, Lanczos5, Mitchell };
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    HalfPixelOrFirst,
    AlignCorners,
    Asymmetric,
    Crop,
    HalfPixelUnshifted
  };

  /// Up to a cubic's four, taps are separate gathers, which fuse without a reduction.
  static constexpr int64_t kMostUnrolledTaps = 4;

  Value real(double number) const { return c_.builder.scalar(DType::F64, number); }
  Value counting(const Dim& count) const { return convert(c_.builder.iota(count), DType::F64); }

  Value resample(Value x, std::span<const ResizedAxis> axes) const {
    if (axes.empty()) return x;
    const ResizedAxis& a = axes.back();
    const std::span<const ResizedAxis> earlier = axes.first(axes.size() - 1);
    const bool blurs = filter_ == Filter::Gaussian || filter_ == Filter::Mitchell;
    if (!blurs && a.from == a.to && a.numerator == a.denominator && a.crop_begin == 0 && a.crop_end == 1)
      return resample(x, earlier);
    if (a.from == 0 && a.to != 0) fail_argument("axis {} of {} is empty", a.axis, x.type());
    if (a.to == 0) return slice_axis(resample(x, earlier), a.axis, 0, 0);
    return fill_outside(
        filter_ == Filter::Nearest ? pick_nearest(resample(x, earlier), a) : interpolate(x, earlier, a), a);
  }

  /// Where on the input each output element lies.
  Value sources(const ResizedAxis& a) const {
    const Value i = counting(a.to);
    const Value from = real_size(c_.builder, a.from);
    const Value to = real_size(c_.builder, a.to);
    const Value centred = a.unscaled(i + 0.5) - 0.5;
    switch (coordinates_) {
      case Coordinates::HalfPixel: return centred;
      case Coordinates::HalfPixelSymmetric: return centred + (from - a.unscaled(to)) / 2;
      case Coordinates::HalfPixelOrFirst: return guard_equal(a.to, 1) ? i : centred;
      case Coordinates::AlignCorners: return guard_equal(a.to, 1) ? i : i * (from - 1) / (to - 1);
      case Coordinates::Asymmetric: return a.unscaled(i);
      case Coordinates::HalfPixelUnshifted: return centred + 0.5;
      case Coordinates::Crop: break;
    }
    const Value span = (a.crop_end - a.crop_begin) * (from - 1);
    return a.crop_begin * (from - 1) + (guard_equal(a.to, 1) ? i + span / 2 : i * span / (to - 1));
  }

  static Value clamped(const ResizedAxis& a, Value positions) {
    return tabulated(clamp(convert(positions, DType::I64), 0, a.from - 1));
  }

  Value nearest(const ResizedAxis& a) const {
    const Value at = sources(a);
    const Value rounded[] = {ceil(at - 0.5), floor(at + 0.5), floor(at), ceil(at),
                             select(less(a.numerator, a.denominator), ceil(at), floor(at))};
    return clamped(a, rounded[rounding_]);
  }

  /// Whether each element is just taken `factor` times. Where positions repeat with the factor, a short axis
  /// tells for all.
  bool repeats(ResizedAxis a, int64_t factor) const {
    if (!a.from.is_static()) {
      if (coordinates_ == Coordinates::AlignCorners || coordinates_ == Coordinates::Crop) return false;
      if (!a.has_f32_scale)
        std::tie(a.numerator, a.denominator) = std::pair(real(static_cast<double>(factor)), real(1));
      a.from = 3;
      a.to = a.from * factor;
    }
    const Value picks = nearest(a);
    return c_.builder.is_constant(picks) &&
           !contains(c_.builder.fold(equal(picks, c_.builder.iota(a.to) / factor)).value().to_integers(), 0);
  }

  Value pick_nearest(Value x, const ResizedAxis& a) const {
    const std::optional<Dim> factor = a.to.divided_exactly(a.from);
    if (factor && factor->is_static() && repeats(a, factor->fixed()))
      return repeat_axis(x, a.axis, *factor, true);
    return gather(x, nearest(a), a.axis);
  }

  Value radius(const ResizedAxis& a) const {
    constexpr double kRadii[] = {0, 1, 2, 0, 1.5, 3, 5, 2};
    return filter_ == Filter::Area ? (a.unscaled(1) + 1) / 2 : real(kRadii[static_cast<size_t>(filter_)]);
  }

  Value weight_within_radius(const ResizedAxis& a, Value x) const {
    switch (filter_) {
      case Filter::Nearest:
      case Filter::Linear: return 1 - x;
      case Filter::Cubic:
        return select(less_equal(x, 1), ((cubic_a_ + 2) * x - cubic_a_ - 3) * x * x + 1,
                      (((x - 5) * x + 8) * x - 4) * cubic_a_);
      case Filter::Area: return minimum(minimum(radius(a) - x, a.unscaled(1)), 1);
      case Filter::Gaussian: return exp(-2 * x * x);
      case Filter::Lanczos3:
      case Filter::Lanczos5: return lanczos_weight(x, radius(a));
      case Filter::Mitchell: break;
    }
    return select(less(x, 1), (7 * x - 12) * x * x / 6 + 8.0 / 9,
                  ((-7 * x + 36) * x - 60) * x / 18 + 16.0 / 9);
  }

  Value interpolate(Value x, std::span<const ResizedAxis> earlier, const ResizedAxis& a) const {
    const bool antialias = c_.attributes.flag("antialias") && filter_ != Filter::Area;
    const double phases = c_.attributes.real("phases", 0);
    const Value stretch = antialias ? maximum(a.unscaled(1), 1) : real(1);
    const Value reach = radius(a) * stretch;
    const auto count = c_.known(convert(ceil(2 * reach), DType::I64)).at(0).as<int64_t>();
    const Value at = expand_dims(phases > 0 ? round_even(sources(a) * phases) / phases : sources(a), {1});
    const Value taps = floor(at - reach) + 1 + counting(count);
    const Value distances = abs(taps - at) / stretch;
    Value counts = less(distances, radius(a));
    if (c_.attributes.flag("exclude_outside")) counts = counts & greater_equal(taps, 0) & less(taps, a.from);
    const Value weights = select(counts, weight_within_radius(a, distances), 0);
    const Value total = sum(weights, {1});
    const Value shares = convert(weights / select(equal(total, 0), 1, total), x.dtype());
    return weighted_sum(x, earlier, a.axis, clamped(a, taps), tabulated(shares));
  }

  Value weighted_sum(Value x, std::span<const ResizedAxis> earlier, int64_t axis, Value taps,
                     Value weights) const {
    if (taps.dim(1) > kMostUnrolledTaps) {
      // Neighbouring outputs have their tables' entries side by side.
      const auto by_tap = [](Value table) { return tabulated(swap_axes(table, 0, 1)); };
      const Value spread = expand_dims(by_tap(weights), axis_range(2, x.rank() - axis + 1));
      return squeeze(sum(gather(resample(x, earlier), by_tap(taps), axis) * spread, {axis}), {axis});
    }
    // Where the axis halves, or skips inputs, each tap resamples the earlier axes itself, and nothing is
    // stored between.
    const int64_t inputs = x.extent(axis).typical();
    const int64_t outputs = taps.extent(0).typical();
    const bool are_apart = taps.dim(1) == 2 && (inputs == 2 * outputs || inputs >= 3 * outputs);
    if (!are_apart) x = resample(x, std::exchange(earlier, {}));
    Value total;
    for (int64_t k = 0; k < taps.dim(1); ++k) {
      const Value term = resample(gather(x, flatten(slice_axis(taps, 1, k, 1)), axis), earlier) *
                         along_axis(slice_axis(weights, 1, k, 1), axis, x.rank());
      total = total ? total + term : term;
    }
    return total;
  }

  Value fill_outside(Value x, const ResizedAxis& a) const {
    if (coordinates_ != Coordinates::Crop) return x;
    const Value inside = tabulated(greater_equal(sources(a), 0) & less_equal(sources(a), a.from - 1));
    return select(along_axis(inside, a.axis, x.rank()), x, c_.attributes.real("fill"));
  }

  const OpContext& c_;
  Filter filter_;
  Coordinates coordinates_;
  int rounding_;
  double cubic_a_;
};

/// Nothing if the input is left out or empty.
Value resize_setting(const OpContext& c, size_t input, size_t count) {
  if (!c.has_input(input) || c.input(input).size() == 0) return {};
  if (std::cmp_not_equal(c.input(input).size(), count))
    fail_argument("input {} needs {} values, not {}", input, count, c.input(input).size());
  return flatten(c.input(input));
}

void resize_to(const OpContext& c, Value sizes, std::vector<ResizedAxis>& axes) {
  const Dims extents = c.known_sizes(convert(sizes, DType::I64));
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& a = axes[i];
    if (guard_less(extents[i], 0) || !guard_less(extents[i], limits::kElements))
      fail_argument("cannot resize to {}", extents[i]);
    a.to = extents[i];
    a.numerator = real_size(c.builder, a.to);
    a.denominator = real_size(c.builder, a.from);
  }
}

/// In f32, as scales are stored: 10 times 0.7 is to be 7, which f64 makes 6.9999999.
Dim scaled_size(const OpContext& c, const Dim& from, Value scale) {
  constexpr int64_t kLargestExactFloat = 1 << 24;
  constexpr int64_t kMostParts = 1024;
  if (!from.is_static() && c.builder.is_constant(scale)) {
    const auto factor = c.known(scale).at(0).as<double>();
    for (int64_t parts = 1; parts <= kMostParts; parts *= 2) {
      const double multiple = factor * static_cast<double>(parts);
      const auto times = convert_element<int64_t>(multiple);
      if (multiple == static_cast<double>(times) && guard_less(from * times, kLargestExactFloat))
        return from * times / parts;
    }
  }
  return c.known_size(
      convert(convert(c.builder.size(from), DType::F32) * convert(scale, DType::F32), DType::I64));
}

void resize_by(const OpContext& c, Value scales, std::vector<ResizedAxis>& axes) {
  scales = convert(scales, DType::F64);
  const Value one = c.builder.scalar(DType::F64, 1);
  const Value is_sane = greater_equal(scales, 0) & less(scales, limits::kElements);
  const Integers kinds =
      c.known(convert(is_sane, DType::I64) + convert(equal(scales, 1), DType::I64)).to_integers();
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& a = axes[i];
    const Value scale = reshape(slice_axis(scales, 0, static_cast<int64_t>(i), 1), {});
    if (kinds[i] == 0) fail_argument("cannot resize by {}", c.known(scale).at(0));
    const bool stays = kinds[i] == 2;
    a.numerator = stays ? one : scale;
    a.denominator = one;
    a.has_f32_scale = true;
    a.to = stays ? a.from : scaled_size(c, a.from, scale);
  }
}

void keep_aspect(const OpContext& c, std::vector<ResizedAxis>& axes, bool inside) {
  const auto scale = [](const ResizedAxis& a) {
    return static_cast<double>(a.to.fixed()) / static_cast<double>(a.from.fixed());
  };
  const ResizedAxis leader = inside ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale);
  for (ResizedAxis& a : axes) {
    a.numerator = real_size(c.builder, leader.to);
    a.denominator = real_size(c.builder, leader.from);
    a.to = convert_element<int64_t>(static_cast<double>(a.from.fixed()) * scale(leader) + 0.5);
  }
}

Outputs lower_resize(OpContext& c) {
  const Value x = c.input(0);
  const Integers listed = c.attributes.integers("axes", axis_range(0, x.rank()));
  if (normalize_axes(listed, x.rank()).size() != listed.size()) fail_argument("axes {} repeat", listed);
  const Value sizes = resize_setting(c, 1, listed.size());
  const Value scales = resize_setting(c, 2, listed.size());
  const Value crop =
      c.attributes.text("coordinates") == "crop" ? resize_setting(c, 3, 2 * listed.size()) : Value{};
  if (!sizes == !scales) fail_argument("it takes either sizes or scales");

  std::vector<ResizedAxis> axes;
  for (const int64_t axis : listed) axes.push_back({normalize_axis(axis, x.rank()), x.extent(axis)});
  if (sizes) resize_to(c, sizes, axes);
  if (scales) resize_by(c, scales, axes);
  const Reals bounds = crop ? c.known(crop).to_reals() : Reals{};
  for (size_t i = 0; i < bounds.size() / 2; ++i) {
    axes[i].crop_begin = bounds[i];
    axes[i].crop_end = bounds[axes.size() + i];
  }
  const int aspect = c.attributes.choice("aspect", {"stretch", "inside", "outside"});
  if (aspect != 0 && sizes) keep_aspect(c, axes, aspect == 1);
  return Resampler(c).resize(x, axes);
}

constexpr OpDefinition kResizeOps[] = {
    {"resize", "x sizes? scales? crop?",
     "axes filter=nearest coordinates=half_pixel rounding=half_down cubic_a=-0.75 antialias=0 "
     "exclude_outside=0 fill=0 aspect=stretch phases",
     "Resamples the axes, by default all. Filters: also `linear`, `cubic`, `area`, `gaussian`, `lanczos3`, "
     "`lanczos5`, `mitchell`. Coordinates: also `half_pixel_symmetric`, `half_pixel_or_first`, "
     "`half_pixel_unshifted`, `align_corners`, `asymmetric`, `crop` (all starts, then all ends, from 0 to 1; "
     "`fill` outside). Rounding: also `half_up`, `floor`, `ceil`, `ceil_if_shrinking`. Aspect: also kept, "
     "`inside` or `outside` the sizes. With `phases`, positions are rounded to that many a pixel",
     lower_resize},
};

}  // namespace

OpFamily resize_ops() { return {"Resizing", kResizeOps}; }

}  // namespace graphrun::ir
