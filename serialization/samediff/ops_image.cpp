// Images are [n, height, width, channels], as in TensorFlow.
#include <cmath>
#include <string_view>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// The three channels, which lie on the axis I0.
Vars channels_of(OpCall& c) {
  c.widen();
  return split(c.input(0), 3, c.integers(0, -1));
}

Var from_channels(OpCall& c, const Vars& channels) { return concat(channels, c.integers(0, -1)); }

Vars to_hsv(const Vars& rgb) {
  GraphBuilder& g = *rgb[0].builder;
  const Var value = g.op("maximum", rgb);
  const Var range = value - g.op("minimum", rgb);
  const auto sixths = [&](size_t k) {
    return divide_or_zero(rgb[(k + 1) % 3] - rgb[(k + 2) % 3], range) + 2.0 * k;
  };
  const auto is_largest = [&](size_t k) { return combine("equal", rgb[k], value); };
  const Var hue = where(is_largest(0), sixths(0), where(is_largest(1), sixths(1), sixths(2))) / 6;
  return {where(combine("less", hue, 0), hue + 1, hue), divide_or_zero(range, value), value};
}

Vars to_rgb(const Vars& hsv) {
  const auto channel = [&](double offset) {
    const Var sector = combine("mod", hsv[0] * 6 + offset, 6);
    const Var fade = relu(combine("minimum", combine("minimum", sector, 4 - sector), 1));
    return hsv[2] * (1 - hsv[1] * fade);
  };
  return {channel(5), channel(3), channel(1)};
}

using ColourMatrix = double[3][3];

constexpr ColourMatrix kRgbToYuv = {
    {0.299, 0.587, 0.114}, {-0.14714119, -0.28886916, 0.43601035}, {0.61497538, -0.51496512, -0.10001026}};
constexpr ColourMatrix kYuvToRgb = {{1, 0, 1.13988303}, {1, -0.394642334, -0.58062185}, {1, 2.03206185, 0}};
constexpr ColourMatrix kRgbToYiq = {
    {0.299, 0.587, 0.114}, {0.59590059, -0.27455667, -0.32134392}, {0.2115, -0.52273617, 0.31119955}};
constexpr ColourMatrix kYiqToRgb = {
    {1, 0.95598634, 0.6208248}, {1, -0.27201283, -0.64720424}, {1, -1.10674021, 1.70423049}};

Var mixed(const Vars& channels, const double (&shares)[3]) {
  return channels[0] * shares[0] + channels[1] * shares[1] + channels[2] * shares[2];
}

template <const ColourMatrix& kMatrix>
Results mix_channels(OpCall& c) {
  const Vars channels = channels_of(c);
  return from_channels(
      c, {mixed(channels, kMatrix[0]), mixed(channels, kMatrix[1]), mixed(channels, kMatrix[2])});
}

Var adjustment(OpCall& c) {
  const double listed = c.has_input(1) ? c.reals(0, 0) : c.reals(0);
  return c.has_input(1) ? c.input(1) : c.scalar(listed);
}

Results adjust_hue(OpCall& c) {
  const Vars hsv = to_hsv(channels_of(c));
  return from_channels(c, to_rgb({hsv[0] + adjustment(c), hsv[1], hsv[2]}));
}

Results adjust_saturation(OpCall& c) {
  const Vars hsv = to_hsv(channels_of(c));
  return from_channels(c, to_rgb({hsv[0], relu(combine("minimum", hsv[1] * adjustment(c), 1)), hsv[2]}));
}

Results adjust_contrast(OpCall& c) {
  c.widen();
  const Var mean = reduce_mean(c.input(0), {-3, -2}, true);
  return (c.input(0) - mean) * adjustment(c) + mean;
}

/// Where the samples of each box fall on one axis of the image.
struct BoxSamples {
  Var position;  // clamped to the image
  Var is_inside;

  BoxSamples(OpCall& c, Var start, Var end, int64_t axis) {
    const Var count = gather(c.indices(3), c.index(axis - 1));
    const Var last = cast(size_of(c.input(0), axis) - 1, c.dtype());
    const Var step = divide_or_zero((end - start) * last, cast(count - 1, c.dtype()));
    const Var first = where(combine("equal", count, 1), 0.5 * (start + end) * last, start * last);
    const Var wanted = expand_dims(first + cast(iota(count), c.dtype()) * step, {3 - axis, 3});
    position = combine("minimum", relu(wanted), last);
    is_inside = combine("equal", position, wanted);
  }
};

Results crop_and_resize(OpCall& c) {
  c.widen();
  const Var image = c.input(0);
  const Vars corners = split(c.input(1), 4, 1);
  const BoxSamples y(c, corners[0], corners[2], 1);
  const BoxSamples x(c, corners[1], corners[3], 2);
  const Var first_row = expand_dims(c.indices(2), {1, 2, 3}) * size_of(image, 1);
  const auto pixels = [&](Var row, Var column) {
    const Var flat = (first_row + cast(row, DType::I64)) * size_of(image, 2) + cast(column, DType::I64);
    return gather(apply("flatten", image, {{"axis", 3}}), combine("squeeze", flat, c.g.integers({3})));
  };
  const auto interpolate = [](Var position, const auto& sample) {
    const Var below = sample(apply("floor", position));
    return below + (sample(apply("ceil", position)) - below) * (position - apply("floor", position));
  };
  const auto nearest = [](Var position) { return apply("round", position, {{"halves", "away"}}); };
  const auto along_row = [&](Var row) {
    return interpolate(x.position, [&](Var column) { return pixels(row, column); });
  };
  const bool is_linear = std::string_view(c.choice(0, {"linear", "nearest"})) == "linear";
  const Var samples =
      is_linear ? interpolate(y.position, along_row) : pixels(nearest(y.position), nearest(x.position));
  return where(combine("and", y.is_inside, x.is_inside), samples, c.reals(0, 0));
}

/// ND4J looks cubic weights up in a table, which shifts results by up to 1e-3.
constexpr int kCubicTableSize = 1024;

/// The size is input 1, else I0 and I1. The batch axis may be absent.
Var resized(OpCall& c, Attributes attributes) {
  attributes.set({"axes", Integers{-3, -2}});
  return c.g.op("resize", {c.input(0), c.has_input(1) ? c.indices(1) : c.g.integers(c.integers.range(0, 2))},
                attributes);
}

/// TensorFlow 1's ops: B0 aligns the corners, and B1 puts the centres of pixels at halves.
template <OpName kFilter>
Results resize_by_flags(OpCall& c) {
  const bool aligned = c.flags(0, false);
  const bool halves = c.flags(1, false);
  if (aligned && halves) fail_argument("corners are aligned and centres are at halves");
  Attributes attributes{{"filter", kFilter.text},
                        {"coordinates", aligned  ? "align_corners"
                                        : halves ? "half_pixel"
                                                 : "asymmetric"}};
  const std::string_view filter = kFilter.text;
  if (filter == "nearest") attributes.set({"rounding", aligned || halves ? "half_up" : "floor"});
  if (filter == "cubic") attributes.set({"phases", kCubicTableSize});
  if (filter == "cubic" && halves) {
    attributes.set({"cubic_a", -0.5});
    attributes.set({"exclude_outside", true});
  }
  return resized(c, attributes);
}

/// TensorFlow 2's op: I0 is the method, B0 keeps the aspect ratio, and B1 widens the filter when shrinking.
Results resize_by_method(OpCall& c) {
  const char* filter =
      c.choice(0, {"linear", "nearest", "cubic", "area", "gaussian", "lanczos3", "lanczos5", "mitchell"});
  const bool antialias = c.flags(1, false);
  Attributes attributes{
      {"filter", filter}, {"rounding", "half_up"}, {"exclude_outside", true}, {"antialias", antialias}};
  if (std::string_view(filter) == "cubic") {
    attributes.set({"cubic_a", c.reals(0, -0.5)});
    if (!antialias) attributes.set({"phases", kCubicTableSize});
  }
  return resized(c, attributes);
}

/// Each setting is an input, or else an argument.
Results suppress_overlapping_boxes(OpCall& c) {
  const Var most = c.input_or_integers(2, 0);
  const auto threshold = [&](size_t k, double fallback) {
    const double listed = c.reals(k, fallback);
    return c.has_input(k + 3) ? c.input(k + 3) : c.scalar(listed);
  };
  const Var rows =
      c.g.op("non_max_suppression", {expand_dims(c.input(0), {0}), expand_dims(c.input(1), {0, 1}), most,
                                     threshold(0, 0.5), threshold(1, -INFINITY)});
  return c.with_dtype(DType::I64, gather(rows, c.index(2), 1));
}

constexpr OpTranslation kPictureOps[] = {
    {"resize_bilinear", 1, resize_by_flags<"linear">},
    {"resize_bicubic", 1, resize_by_flags<"cubic">},
    {"resize_nearest_neighbor", 1, resize_by_flags<"nearest">},
    {"image_resize", 1, resize_by_method},
    {"non_max_suppression non_max_suppression_v3", 2, suppress_overlapping_boxes},
    {"crop_and_resize", 2, crop_and_resize},
    {"rgb_to_hsv", 1, [](OpCall& c) -> Results { return from_channels(c, to_hsv(channels_of(c))); }},
    {"hsv_to_rgb", 1, [](OpCall& c) -> Results { return from_channels(c, to_rgb(channels_of(c))); }},
    {"rgb_to_yuv", 1, mix_channels<kRgbToYuv>},
    {"yuv_to_rgb", 1, mix_channels<kYuvToRgb>},
    {"rgb_to_yiq", 1, mix_channels<kRgbToYiq>},
    {"yiq_to_rgb", 1, mix_channels<kYiqToRgb>},
    {"adjust_hue", 1, adjust_hue},
    {"adjust_saturation", 1, adjust_saturation},
    {"adjust_contrast adjust_contrast_v2", 1, adjust_contrast},
};

}  // namespace

OpGroup image_group() { return {"Images", Role::Custom, kPictureOps}; }

}  // namespace graphrun::samediff
