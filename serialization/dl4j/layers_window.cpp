// Convolution and pooling. Kernels are row-major, come after the bias, and are the same in either layout.
#include <algorithm>

#include "serialization/dl4j/activations.h"
#include "serialization/dl4j/early_json.h"
#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

/// The geometry of a layer's window, with one entry for each spatial axis.
class Window {
 public:
  explicit Window(const Layer& layer)
      : sizes(per_axis(layer, "kernelSize", 1)),
        layout_(layer.layout),
        strides_(per_axis(layer, "stride", 1)),
        dilations_(per_axis(layer, "dilation", 1)),
        padding_(per_axis(layer, "padding", 0)),
        mode_(static_cast<Mode>(
            layer.config.choice("convolutionMode", {"Truncate", "Strict", "Same", "Causal"}))) {}

  const Integers sizes;

  Shape kernel_shape(Shape before, const Shape& after = {}) const {
    before.insert(before.end(), sizes.begin(), sizes.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  }

  /// `attributes` plus those that every windowed op takes.
  Attributes with_geometry(Attributes attributes) const {
    attributes.set({"channels_last", layout_.channels_last});
    add_geometry(attributes, strides_, dilations_, padding_);
    return attributes;
  }

  /// The signal whose value is the result of sliding this window over x.
  Signal result(const Signal& x, Var y) const {
    Signal signal{y, pooled_mask(x.mask), x.trace};
    for (int64_t i = 0; i < layout_.space; ++i) signal.trace.change_extent(i, strides_[i], excess(i));
    return signal;
  }

  Signal transposed_result(const Signal& x, Var y) const {
    Signal signal = x.with_channels(y);
    for (int64_t i = 0; i < layout_.space; ++i)
      signal.trace.change_extent(i, 1.0 / strides_[i], -excess(i) / strides_[i]);
    return signal;
  }

 private:
  enum class Mode { Truncate, Strict, Same, Causal };

  /// A one-dimensional layer stores a second, meaningless entry.
  static Integers per_axis(const Layer& layer, const char* key, int64_t least) {
    if (!layer.config.has(key)) return Integers(layer.layout.space, least);
    Integers values = layer.config.integers(key);
    if (std::ssize(values) < layer.layout.space) fail_file("{} {} is too short", key, values);
    values.resize(layer.layout.space);
    if (std::ranges::min(values) < least) fail_file("{} {} is out of range", key, values);
    return values;
  }

  bool keeps_size() const { return mode_ == Mode::Same || mode_ == Mode::Causal; }

  /// How much longer than stride * positions the input must be.
  double excess(int64_t i) const {
    return keeps_size()
               ? 0
               : static_cast<double>((sizes[i] - 1) * dilations_[i] + 1 - strides_[i] - 2 * padding_[i]);
  }

  void add_geometry(Attributes& attributes, const Integers& strides, const Integers& dilations,
                    const Integers& padding) const {
    attributes.set({"strides", strides});
    attributes.set({"dilations", dilations});
    Integers pads = padding;
    pads.insert(pads.end(), padding.begin(), padding.end());
    attributes.set(keeps_size() ? Attribute("padding", mode_ == Mode::Same ? "same_upper" : "causal")
                                : Attribute("pads", pads));
  }

  /// Max-pools the last axis of a mask [batch, any, steps] as spatial axis i.
  Var pool_last_axis(Var mask, int64_t i) const {
    Attributes attributes{{"window", Integers{sizes[i]}}};
    add_geometry(attributes, {strides_[i]}, {dilations_[i]}, {padding_[i]});
    if (mode_ == Mode::Causal) attributes.set({"padding", "same_upper"});  // as Deeplearning4j pools masks
    return relu(apply("max_pool", mask, attributes));  // a window wholly in the padding gives -infinity
  }

  Mask pooled_mask(Mask mask) const {
    if (keeps_size() && std::ranges::max(strides_) == 1) return mask;
    if (mask.form == Mask::Form::Series && layout_.space == 1)
      return mask.transformed(
          mask.form, [&](Var steps) { return apply("flatten", pool_last_axis(expand_dims(steps, {1}), 0)); });
    for (int64_t i = 0; i < 2 && mask.form == Mask::Form::Image && layout_.space == 2; ++i) {
      const Var image = mask.value;
      const auto pooled = [&] {
        const Var lines = apply_with("squeeze", move_axis(image, i + 2, -1), {1});
        return Vars{move_axis(expand_dims(pool_last_axis(lines, i), {1}), -1, i + 2)};
      };
      mask.value = image.builder->if_else(apply_number("greater", extent(image, i + 2), 1), pooled,
                                          [&] { return Vars{image}; })[0];
    }
    return mask;
  }

  Layout layout_;
  Integers strides_;
  Integers dilations_;
  Integers padding_;
  Mode mode_;
};

Var take_bias_before_kernel(const Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  return layer.take_bias();
}

Signal finish_convolution(const Layer& layer, const Window& window, Var z) {
  return window.result(layer.x.with_channels(z), layer.activate(z));
}

Signal activated(const Layer& layer, const Signal& z) { return z.with(layer.activate(z.value)); }

Signal convolution(Layer& layer) {
  const Var bias = take_bias_before_kernel(layer);
  const Var kernel =
      layer.network.take_row_major(Window(layer).kernel_shape({layer.outputs(), layer.inputs()}));
  return activated(layer, convolve(layer, kernel, bias, "oi*"));
}

Signal convolution_1d(Layer& layer) {
  if (layer.config.flag(kHasEarlyKernel)) return convolution(layer);
  const Window window(layer);
  if (window.sizes[0] > 1 && layer.config.integers("kernelSize").back() == 1) {
    layer.network.warnings.insert(
        "1-D convolution kernels are read as Deeplearning4j 1.0.0-M1 and later store them; if 1.0.0-beta7 or "
        "an earlier beta wrote this file, the results will be wrong, as they are in 1.0.0-M2.1");
  }
  const Var bias = take_bias_before_kernel(layer);
  const Var kernel = layer.network.take_row_major(window.kernel_shape({}, {layer.inputs(), layer.outputs()}));
  return activated(layer, convolve(layer, kernel, bias, "*io"));
}

Signal deconvolution(Layer& layer) {
  const Window window(layer);
  const bool is_volume = layer.layout.space == 3;
  const Var bias = take_bias_before_kernel(layer);
  const Var kernel =
      layer.network.take_row_major(is_volume ? window.kernel_shape({}, {layer.outputs(), layer.inputs()})
                                             : window.kernel_shape({layer.inputs(), layer.outputs()}));
  const Var z = layer.g().op("conv_transpose", {layer.x.value, kernel, bias},
                             window.with_geometry({{"weight_layout", is_volume ? "*oi" : "io*"}}));
  return window.transposed_result(layer.x, layer.activate(z));
}

Signal depthwise_convolution(Layer& layer) {
  const Window window(layer);
  const Var bias = take_bias_before_kernel(layer);
  const Var kernel = layer.network.take_row_major(
      window.kernel_shape({}, {layer.inputs(), layer.config.integer("depthMultiplier")}));
  return finish_convolution(
      layer, window, layer.g().op("depthwise_conv", {layer.x.value, kernel, bias}, window.with_geometry({})));
}

Signal separable_convolution(Layer& layer) {
  const Window window(layer);
  const int64_t multiplier = layer.config.integer("depthMultiplier");
  const Var bias = take_bias_before_kernel(layer);
  const Var depthwise = layer.network.take_row_major(window.kernel_shape({multiplier, layer.inputs()}));
  const Var pointwise = layer.network.take_row_major({layer.outputs(), layer.inputs() * multiplier, 1, 1});
  const Var spread = layer.g().op("depthwise_conv", {layer.x.value, depthwise},
                                  window.with_geometry({{"weight_layout", "oi*"}}));
  return finish_convolution(
      layer, window,
      layer.g().op("conv", {spread, pointwise, bias}, {{"channels_last", layer.layout.channels_last}}));
}

Signal subsampling(Layer& layer) {
  const Window window(layer);
  Attributes attributes = window.with_geometry({{"window", window.sizes}});
  constexpr const char* kOps[] = {"max_pool", "average_pool", "lp_pool"};
  const std::string op = kOps[layer.config.choice("poolingType", {"MAX", "AVG", "PNORM"})];
  if (op == "average_pool")
    attributes.set({"count_padding", layer.config.flag("avgPoolIncludePadInDivisor")});
  if (op == "lp_pool") attributes.set({"p", layer.config.real("pnorm")});
  return window.result(layer.x, apply(op, layer.x.value, attributes));
}

Integers pair_of(const Config& config, const char* key) {
  Integers values = config.integers(key);
  if (values.size() != 2) fail_file("{} {} is not a pair", key, values);
  return values;
}

/// Deeplearning4j numbers the patches by columns but reads their results back by rows, and ignores dilation.
Signal locally_connected(Layer& layer) {
  const Config& config = layer.config;
  const Integers size = pair_of(config, "outputSize");
  layer.x.trace.expect(layer.layout, layer.inputs());
  for (const int64_t axis : {0, 1}) layer.x.trace.expect_extent(axis, pair_of(config, "inputSize")[axis]);
  Integers pads = pair_of(config, "padding");
  const Integers after = pair_of(config, config.text("cm", "") == "Same" ? "paddingBr" : "padding");
  pads.insert(pads.end(), after.begin(), after.end());

  std::map<std::string, Var> parameters = take_listed_parameters(layer.network, config["layerParams"]);
  Var patches = apply("patches", layer.x.value,
                      {{"window", pair_of(config, "kernel")},
                       {"strides", pair_of(config, "stride")},
                       {"pads", pads},
                       {"channels_last", layer.layout.channels_last}});
  patches = slice_axis(slice_axis(patches, 1, 0, size[0]), 2, 0, size[1]);
  const Var by_position =
      apply("flatten", transpose(reshape_keeping(patches, {0, 0, 0, -1}), {2, 1, 0, 3}), {{"axis", 3}});
  const Var rows = reshape_to(
      by_position, {integer(layer.g(), size[0] * size[1]), extent(patches, 0), extent(by_position, 1)});
  const Var z = reshape(plus_bias(matmul(rows, parameters["W"]), parameters["b"]),
                        {size[0], size[1], -1, layer.outputs()});
  const Var arranged = transpose(z, layer.layout.channels_last ? Integers{2, 0, 1, 3} : Integers{2, 3, 0, 1});
  return {Activation(config.text("activation", "IDENTITY"))(arranged), layer.x.mask.only(Mask::Form::Rows)};
}

/// Deeplearning4j ignores dilation here too.
Signal locally_connected_1d(Layer& layer) {
  const Config& config = layer.config;
  layer.x.trace.expect(layer.layout, layer.inputs());
  layer.x.trace.expect_extent(0, config.integer("inputSize"));
  const Integers pads{config.integer("padding"),
                      config.integer(config.text("cm", "") == "Same" ? "paddingR" : "padding")};
  std::map<std::string, Var> parameters = take_listed_parameters(layer.network, config["layerParams"]);
  const Var patches = apply("patches", layer.x.value,
                            {{"window", Integers{config.integer("kernel")}},
                             {"strides", Integers{config.integer("stride")}},
                             {"pads", pads}});
  const Var rows = reshape_keeping(slice_axis(patches, 1, 0, config.integer("outputSize")), {0, 0, -1});
  const Var z = plus_bias(matmul(transpose(rows, {1, 0, 2}), parameters["W"]), parameters["b"]);
  return {Activation(config.text("activation", "IDENTITY"))(transpose(z, {1, 2, 0})), layer.x.mask};
}

constexpr LayerDefinition kWindowLayers[] = {
    {"Convolution1DLayer", convolution_1d, 1, "rnnDataFormat", true},
    {"Convolution1D", convolution_1d, 1, "rnnDataFormat", true},
    {"ConvolutionLayer", convolution, 2, "cnn2dDataFormat", true},
    {"Convolution2D", convolution, 2, "cnn2dDataFormat", true},
    {"Convolution3D", convolution, 3, "dataFormat"},
    {"Deconvolution2D", deconvolution, 2, "cnn2dDataFormat", true},
    {"Deconvolution3D", deconvolution, 3, "dataFormat"},
    {"DepthwiseConvolution2D", depthwise_convolution, 2, "cnn2dDataFormat", true},
    {"SeparableConvolution2D", separable_convolution, 2, "cnn2dDataFormat", true},
    {"LocallyConnected1D", locally_connected_1d, 1},
    {"LocallyConnected2D", locally_connected, 2, "format"},
    {"Subsampling1DLayer", subsampling, 1, "cnn2dDataFormat", true},
    {"Pooling1D", subsampling, 1, "cnn2dDataFormat", true},
    {"SubsamplingLayer", subsampling, 2, "cnn2dDataFormat", true},
    {"Pooling2D", subsampling, 2, "cnn2dDataFormat", true},
    {"Subsampling3DLayer", subsampling, 3, "dataFormat"},
};

}  // namespace

Signal convolve(const Layer& layer, Var kernel, Var bias, const char* weight_layout) {
  const Window window(layer);
  const Var z = layer.g().op("conv", {layer.x.value, kernel, bias},
                             window.with_geometry({{"weight_layout", weight_layout}}));
  return window.result(layer.x.with_channels(z), z);
}

std::span<const LayerDefinition> window_layers() { return kWindowLayers; }

}  // namespace graphrun::dl4j
