// Sampling images, and the spectra of signals.
#include <numbers>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

const char* interpolation_filter(NodeContext& n, const char* fallback) {
  return n.choice("mode", {{fallback, fallback},
                           {"nearest", "nearest"},
                           {"linear", "linear"},
                           {"bilinear", "linear"},
                           {"cubic", "cubic"},
                           {"bicubic", "cubic"}});
}

Results translate_upsample(NodeContext& n) {
  const Reals listed = n.reals("scales");
  const Var scales = listed.empty() ? n.input(1) : n.g.constant(Tensor::of({std::ssize(listed)}, listed));
  return n.g.op("resize", {n.input(0), {}, scales},
                {{"filter", interpolation_filter(n, "nearest")},
                 {"coordinates", "asymmetric"},
                 {"rounding", "ceil_if_shrinking"}});
}

Results translate_resize(NodeContext& n) {
  if (n.opset < 11) return translate_upsample(n);
  Attributes attributes =
      n.forwarded("axes antialias exclude_outside cubic_coeff_a=cubic_a extrapolation_value=fill");
  attributes.set({"filter", interpolation_filter(n, "nearest")});
  attributes.set({"coordinates", n.choice("coordinate_transformation_mode",
                                          {{"half_pixel", "half_pixel"},
                                           {"half_pixel_symmetric", "half_pixel_symmetric"},
                                           {"pytorch_half_pixel", "half_pixel_or_first"},
                                           {"tf_half_pixel_for_nn", "half_pixel_unshifted"},
                                           {"align_corners", "align_corners"},
                                           {"asymmetric", "asymmetric"},
                                           {"tf_crop_and_resize", "crop"}})});
  attributes.set({"rounding", n.choice("nearest_mode", {{"round_prefer_floor", "half_down"},
                                                        {"round_prefer_ceil", "half_up"},
                                                        {"floor", "floor"},
                                                        {"ceil", "ceil"}})});
  attributes.set(
      {"aspect", n.choice("keep_aspect_ratio_policy",
                          {{"stretch", "stretch"}, {"not_larger", "inside"}, {"not_smaller", "outside"}})});
  return n.g.op("resize", {n.input(0), n.optional_input(3), n.optional_input(2), n.optional_input(1)},
                attributes);
}

Results translate_grid_sample(NodeContext& n) {
  Attributes attributes = n.forwarded("align_corners");
  attributes.set({"filter", interpolation_filter(n, "linear")});
  attributes.set({"outside", n.choice("padding_mode",
                                      {{"zeros", "zero"}, {"border", "edge"}, {"reflection", "reflect"}})});
  return n.g.op("grid_sample", n.inputs(), attributes);
}

Results translate_roi_align(NodeContext& n) {
  Attributes attributes = n.forwarded("spatial_scale=scale sampling_ratio=samples");
  attributes.set({"combine", n.choice("mode", {{"avg", "mean"}, {"max", "max"}})});
  attributes.set({"size", Integers{n.integer("output_height", 1), n.integer("output_width", 1)}});
  const char* coordinates = n.choice("coordinate_transformation_mode",
                                     {{"half_pixel", "half_pixel"}, {"output_half_pixel", "asymmetric"}});
  attributes.set({"coordinates", n.opset < 16 ? "asymmetric" : coordinates});
  return n.g.op("roi_align", n.inputs(), attributes);
}

Results translate_deform_conv(NodeContext& n) {
  Attributes attributes = n.forwarded("strides dilations pads group=groups offset_group=offset_groups");
  n.accept("kernel_shape");  // the weights have it
  return n.g.op("deform_conv", n.inputs(), attributes);
}

Results translate_image_scaler(NodeContext& n) {
  const Var x = widen(n.input(0));
  const Var scaled = x * n.real("scale", 1);
  const Reals bias = n.reals("bias");
  if (bias.empty()) return cast_like(scaled, n.input(0));
  return cast_like(scaled + cast_like(n.g.constant(Tensor::of({std::ssize(bias), 1, 1}, bias)), x),
                   n.input(0));
}

/// `border` is left, top, right and bottom; `scale`, if given, is the height and width to keep.
Results translate_crop(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Integers border = n.integers("border");
  const Integers size = n.integers("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2))
    fail_argument("it needs 4 values for border, and 2 or none for scale");
  const Var extents = slice_axis(shape_of(n.input(0)), 0, 2);
  const Var starts = g.integers({border[1], border[0]});
  const Var ends = size.empty() ? extents - g.integers({border[3], border[2]}) : starts + g.integers(size);
  const Var margins = g.op("minimum", {starts, ends - starts, extents - ends});
  const Var fits = g.op("greater_equal", {margins, n.number(0)});
  const Var x = g.op("assert", {fits, n.input(0)}, {{"message", "the crop reaches outside the image"}});
  return g.op("slice", {x, starts, ends, g.integers({2, 3})});
}

/// Triangles between frequency bins that are evenly spaced on the mel scale, rounded down to whole bins.
Results translate_mel_weight_matrix(NodeContext& n) {
  GraphBuilder& g = n.g;
  const auto integer = [&](size_t input) { return cast(as_scalar(n.input(input)), DType::I64); };
  const auto real = [&](size_t input) { return cast(as_scalar(n.input(input)), DType::F64); };
  const auto to_mels = [](Var hertz) { return apply("log1p", hertz / 700); };  // their unit cancels
  const Var lowest = to_mels(real(3));
  const Var steps = cast(count_up_to(integer(0) + 2), DType::F64);
  const Var mels = lowest + steps * (to_mels(real(4)) - lowest) / (real(0) + 2);
  const Var edges = apply("floor", apply("expm1", mels) * 700 * (real(1) + 1) / real(2));
  const Var starts = slice_axis(edges, 0, 0, -2);
  const Var peaks = slice_axis(edges, 0, 1, -1);
  const Var ends = slice_axis(edges, 0, 2);
  const Var bins = expand_dims(cast(count_up_to(integer(1) / 2 + 1), DType::F64), {1});
  const auto ramp = [&](Var foot) {
    return g.op("select",
                {g.op("equal", {foot, peaks}), g.scalar_like(bins, 0), relu((bins - foot) / (peaks - foot))});
  };
  const Var sides = g.op("select", {g.op("less", {bins, peaks}), ramp(starts), ramp(ends)});
  return cast(g.op("select", {g.op("equal", {bins, peaks}), g.scalar_like(bins, 1), sides}),
              n.dtype("output_datatype", DType::F32));
}

/// The sum of coefficient k times cos(2πki / period).
Var cosine_window(NodeContext& n, const Reals& coefficients) {
  const Var size = cast(as_scalar(n.input(0)), DType::I64);
  const Var period = cast(n.flag("periodic", true) ? size : size - 1, DType::F64);
  const Var angles = cast(count_up_to(size), DType::F64) * (2 * std::numbers::pi) / period;
  Vars terms;
  for (const double coefficient : coefficients)
    terms.push_back(coefficient * apply("cos", angles * static_cast<double>(terms.size())));
  return cast(n.g.op("add", terms), n.dtype("output_datatype", DType::F32));
}

Results translate_hamming_window(NodeContext& n) {
  return cosine_window(
      n, n.opset < 29 ? Reals{25.0 / 46, -21.0 / 46} : Reals{n.real("alpha", 0.54), -n.real("beta", 0.46)});
}

Results translate_dft(NodeContext& n) {
  const Var axis = n.opset < 20 ? n.number(n.integer("axis", 1)) : n.optional_input(2);
  return n.g.op("dft", {n.input(0), n.optional_input(1), axis}, n.forwarded("inverse onesided"));
}

Results translate_stft(NodeContext& n) {
  GraphBuilder& g = n.g;
  // Exporters also write a real signal without its last axis of 1.
  const Var signal = g.op("reshape", {n.input(0), g.integers({0, 0, -1})}, {{"zero_copies", true}});
  const Var window = n.optional_input(2);
  const Var extent = size_of_axis(signal, 1);
  const Var length = n.optional_input(3) ? reshape(cast(n.input(3), DType::I64), {})
                     : window            ? size_of_axis(window, 0)
                                         : extent;
  const Var starts = g.op("range", {n.number(0), extent - length + 1, cast(n.input(1), DType::I64)});
  const Var frames = g.op("gather", {signal, expand_dims(starts, {1}) + count_up_to(length)}, {{"axis", 1}});
  return apply("dft", window ? frames * expand_dims(window, {1}) : frames,
               {{"onesided", n.flag("onesided", true)}});
}

constexpr Translation kSignalTranslations[] = {
    {"Resize", translate_resize},
    {"Upsample", translate_upsample},
    {"GridSample", translate_grid_sample},
    {"AffineGrid", "affine_grid", "align_corners"},
    {"RoiAlign", translate_roi_align},
    {"DeformConv", translate_deform_conv},
    {"ImageScaler", translate_image_scaler},  // these two left the standard with opset 10
    {"Crop", translate_crop},
    {"MelWeightMatrix", translate_mel_weight_matrix},
    {"HannWindow", [](NodeContext& n) -> Results { return cosine_window(n, {0.5, -0.5}); }},
    {"HammingWindow", translate_hamming_window},
    {"BlackmanWindow", [](NodeContext& n) -> Results { return cosine_window(n, {0.42, -0.5, 0.08}); }},
    {"DFT", translate_dft},
    {"STFT", translate_stft},
};

}  // namespace

Translations signal_translations() { return kSignalTranslations; }

}  // namespace graphrun::onnx
