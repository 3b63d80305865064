// Resampling, one axis at a time: each output position is a weighted sum of a few inputs, and those taps and
// weights are worked out here, as constants.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/limits.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

struct ResizedAxis {
  int64_t axis;
  int64_t from;
  int64_t to = 0;
  // The scale is kept as a fraction, so that positions which are whole numbers come out as such.
  double numerator = 1;
  double denominator = 1;
  double crop_begin = 0;
  double crop_end = 1;
  bool has_f32_scale = false;

  /// A scale that was stored in f32 divides in f32: 3 over 0.6 is to be 5, which f64 makes 4.9999998.
  double unscaled(double length) const {
    const double result = length * denominator / numerator;
    return has_f32_scale ? static_cast<float>(result) : result;
  }
};

double lanczos_weight(double x, double radius) {
  const double angle = std::numbers::pi * x;
  return x == 0 ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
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
    for (const ResizedAxis& axis : axes) {
      const bool blurs = filter_ == Filter::Gaussian || filter_ == Filter::Mitchell;
      if (!blurs && axis.from == axis.to && axis.numerator == axis.denominator && axis.crop_begin == 0 &&
          axis.crop_end == 1)
        continue;
      if (axis.from == 0 && axis.to > 0) fail_argument("axis {} of {} is empty", axis.axis, x.type());
      if (axis.to == 0) {
        x = slice_axis(x, axis.axis, 0, 0);
      } else {
        x = fill_outside(filter_ == Filter::Nearest ? pick_nearest(x, axis) : interpolate(x, axis), axis);
      }
    }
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

  /// Where on the input an output element lies.
  double source(const ResizedAxis& a, int64_t index) const {
    const auto i = static_cast<double>(index);
    const auto from = static_cast<double>(a.from);
    const auto to = static_cast<double>(a.to);
    const double centred = a.unscaled(i + 0.5) - 0.5;
    switch (coordinates_) {
      case Coordinates::HalfPixel: return centred;
      case Coordinates::HalfPixelSymmetric: return centred + (from - a.unscaled(to)) / 2;
      case Coordinates::HalfPixelOrFirst: return a.to == 1 ? 0 : centred;
      case Coordinates::AlignCorners: return a.to == 1 ? 0 : i * (from - 1) / (to - 1);
      case Coordinates::Asymmetric: return a.unscaled(i);
      case Coordinates::HalfPixelUnshifted: return centred + 0.5;
      case Coordinates::Crop: break;
    }
    const double span = (a.crop_end - a.crop_begin) * (from - 1);
    return a.crop_begin * (from - 1) + (a.to == 1 ? span / 2 : i * span / (to - 1));
  }

  static int64_t clamped(const ResizedAxis& a, double position) {
    return std::clamp<int64_t>(convert_element<int64_t>(position), 0, a.from - 1);
  }

  Value pick_nearest(Value x, const ResizedAxis& a) const {
    Tensor picks = Tensor::uninitialized({DType::I64, {a.to}});
    const int64_t factor = a.to / a.from;
    bool repeats = a.to % a.from == 0;
    for (int64_t i = 0; int64_t& pick : picks.mutable_values<int64_t>()) {
      const double at = source(a, i);
      const double rounded[] = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at), std::ceil(at),
                                a.numerator < a.denominator ? std::ceil(at) : std::floor(at)};
      pick = clamped(a, rounded[rounding_]);
      repeats = repeats && pick == i / factor;
      ++i;
    }
    if (!repeats) return gather(x, c_.builder.constant(picks), a.axis);
    Shape spread = x.shape();
    spread.insert(spread.begin() + a.axis + 1, factor);
    Shape merged = x.shape();
    merged[a.axis] = a.to;
    return reshape(broadcast_to(expand_dims(x, {a.axis + 1}), spread), merged);
  }

  double radius(const ResizedAxis& a) const {
    const double radii[] = {0, 1, 2, (a.unscaled(1) + 1) / 2, 1.5, 3, 5, 2};
    return radii[static_cast<size_t>(filter_)];
  }

  double weight(const ResizedAxis& a, double x) const {
    if (!(x < radius(a))) return 0;
    switch (filter_) {
      case Filter::Nearest:
      case Filter::Linear: return 1 - x;
      case Filter::Cubic:
        return x <= 1 ? ((cubic_a_ + 2) * x - cubic_a_ - 3) * x * x + 1
                      : (((x - 5) * x + 8) * x - 4) * cubic_a_;
      case Filter::Area: return std::min({radius(a) - x, a.unscaled(1), 1.0});
      case Filter::Gaussian: return std::exp(-2 * x * x);
      case Filter::Lanczos3:
      case Filter::Lanczos5: return lanczos_weight(x, radius(a));
      case Filter::Mitchell: break;
    }
    return x < 1 ? (7 * x - 12) * x * x / 6 + 8.0 / 9 : ((-7 * x + 36) * x - 60) * x / 18 + 16.0 / 9;
  }

  Value interpolate(Value x, const ResizedAxis& a) const {
    const bool antialias = c_.attributes.flag("antialias") && filter_ != Filter::Area;
    const bool exclude_outside = c_.attributes.flag("exclude_outside");
    const double phases = c_.attributes.real("phases", 0);
    const double stretch = antialias ? std::max(a.unscaled(1), 1.0) : 1;
    const double reach = radius(a) * stretch;
    const auto count = convert_element<int64_t>(std::ceil(2 * reach));
    Tensor taps = Tensor::uninitialized({DType::I64, {a.to, count}});
    Tensor weights = Tensor::uninitialized({DType::F64, {a.to, count}});
    for (int64_t i = 0; i < a.to; ++i) {
      const std::span<double> row = weights.mutable_values<double>().subspan(i * count, count);
      const double at = phases > 0 ? std::nearbyint(source(a, i) * phases) / phases : source(a, i);
      double total = 0;
      for (int64_t k = 0; k < count; ++k) {
        const double tap = std::floor(at - reach) + 1 + static_cast<double>(k);
        const bool outside = tap < 0 || tap >= static_cast<double>(a.from);
        taps.set(i * count + k, clamped(a, tap));
        row[k] = outside && exclude_outside ? 0 : weight(a, std::abs(tap - at) / stretch);
        total += row[k];
      }
      for (double& share : row) share /= total == 0 ? 1 : total;
    }
    return weighted_sum(x, a.axis, c_.builder.constant(taps), c_.builder.constant(weights.cast(x.dtype())));
  }

  static Value weighted_sum(Value x, int64_t axis, Value taps, Value weights) {
    if (taps.dim(1) > kMostUnrolledTaps) {
      const Value spread = reshape(weights, joined(weights.shape(), Shape(x.rank() - axis - 1, 1)));
      return squeeze(sum(gather(x, taps, axis) * spread, {axis + 1}), {axis + 1});
    }
    Value total;
    for (int64_t k = 0; k < taps.dim(1); ++k) {
      const Value term = gather(x, flatten(slice_axis(taps, 1, k, 1)), axis) *
                         along_axis(slice_axis(weights, 1, k, 1), axis, x.rank());
      total = total ? total + term : term;
    }
    return total;
  }

  Value fill_outside(Value x, const ResizedAxis& a) const {
    if (coordinates_ != Coordinates::Crop) return x;
    Tensor inside = Tensor::uninitialized({DType::Bool, {a.to}});
    for (int64_t i = 0; i < a.to; ++i)
      inside.set(i, source(a, i) >= 0 && source(a, i) <= static_cast<double>(a.from - 1));
    return select(along_axis(c_.builder.constant(inside), a.axis, x.rank()), x, c_.attributes.real("fill"));
  }

  const OpContext& c_;
  Filter filter_;
  Coordinates coordinates_;
  int rounding_;
  double cubic_a_;
};

/// None if the input is left out or empty.
Reals resize_setting(const OpContext& c, size_t input, size_t count) {
  if (!c.has_input(input) || c.input(input).size() == 0) return {};
  Reals values = c.known(c.input(input)).to_reals();
  if (values.size() != count) fail_argument("input {} needs {} values, not {}", input, count, values.size());
  return values;
}

void keep_aspect(std::vector<ResizedAxis>& axes, bool inside) {
  const auto scale = [](const ResizedAxis& a) { return a.numerator / a.denominator; };
  const ResizedAxis leader = inside ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale);
  for (ResizedAxis& a : axes) {
    a.numerator = leader.numerator;
    a.denominator = leader.denominator;
    a.to = convert_element<int64_t>(static_cast<double>(a.from) * scale(a) + 0.5);
  }
}

Outputs lower_resize(OpContext& c) {
  const Value x = c.input(0);
  const Integers listed = c.attributes.integers("axes", axis_range(0, x.rank()));
  if (normalize_axes(listed, x.rank()).size() != listed.size()) fail_argument("axes {} repeat", listed);
  const Reals sizes = resize_setting(c, 1, listed.size());
  const Reals scales = resize_setting(c, 2, listed.size());
  const bool crops = c.attributes.text("coordinates") == "crop";
  const Reals crop = crops ? resize_setting(c, 3, 2 * listed.size()) : Reals{};
  if (sizes.empty() == scales.empty()) fail_argument("it takes either sizes or scales");

  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizedAxis& a = axes.emplace_back(ResizedAxis{normalize_axis(listed[i], x.rank()), x.dim(listed[i])});
    a.numerator = sizes.empty() ? scales[i] : sizes[i];
    a.denominator = sizes.empty() ? 1 : static_cast<double>(a.from);
    a.has_f32_scale = sizes.empty();
    if (!(a.numerator >= 0 && a.numerator < limits::kElements))
      fail_argument("cannot resize by {}", a.numerator);
    // In f32, as scales are stored: 10 times 0.7 is to be 7, which f64 makes 6.9999999.
    a.to = sizes.empty()
               ? convert_element<int64_t>(static_cast<float>(a.from) * static_cast<float>(scales[i]))
               : convert_element<int64_t>(sizes[i]);
    if (crop.empty()) continue;
    a.crop_begin = crop[i];
    a.crop_end = crop[listed.size() + i];
  }
  const int aspect = c.attributes.choice("aspect", {"stretch", "inside", "outside"});
  if (aspect != 0 && !sizes.empty()) keep_aspect(axes, aspect == 1);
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
