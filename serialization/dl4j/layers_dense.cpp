// Layers that work on the channels alone. Their matrices are column-major, and come before the bias.
#include <numbers>

#include "serialization/dl4j/activations.h"
#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

Var clear_masked_rows(const Layer& layer, Var y) { return layer.x.mask.only(Mask::Form::Rows).apply_to(y); }

Var dense_activations(const Layer& layer, Var rows) {
  Var z = matmul(rows, layer.network.take_column_major({layer.inputs(), layer.outputs()}));
  const Var bias = layer.take_bias();
  if (layer.config.flag("hasLayerNorm"))
    z = layer.g().op("layer_norm", {z, layer.network.take_row_major({layer.outputs()})}, {{"epsilon", 0.0}});
  return layer.activate(plus_bias(z, bias));
}

Signal dense(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  return layer.x.with_channels(clear_masked_rows(layer, dense_activations(layer, layer.x.value)));
}

Signal center_loss_output(Layer& layer) {
  Signal y = dense(layer);
  layer.network.skip_parameters(layer.inputs() * layer.outputs());  // the centres
  return y;
}

Signal autoencoder(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  const Var y = dense_activations(layer, layer.x.value);
  layer.network.skip_parameters(layer.inputs());  // the decoder's bias
  return layer.x.with_channels(y);
}

/// Of releases up to 0.9.1. Its hidden unit, not its activation, is what applies.
Signal boltzmann_machine(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  constexpr const char* kOps[] = {"sigmoid", "identity", "relu", "softmax"};
  const int unit = layer.config.choice("hiddenUnit", {"BINARY", "IDENTITY", "RECTIFIED", "SOFTMAX"});
  const Var z = matmul(layer.x.value, layer.network.take_column_major({layer.inputs(), layer.outputs()}));
  const Var y = apply(kOps[unit], plus_bias(z, layer.take_bias()));
  layer.network.skip_parameters(layer.inputs());  // the visible units' bias
  return layer.x.with_channels(y);
}

/// Gives one score for each example, as [batch].
Signal one_class_output(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  const int64_t width = layer.config.integer("hiddenSize");
  const Var second = layer.network.take_row_major({width});
  const Var first = layer.network.take_column_major({layer.inputs(), width});
  layer.network.skip_parameters(1);  // the threshold
  return {matmul(layer.activate(matmul(layer.x.value, first)), second)};
}

/// How many numbers the decoder gives for `features` of the input.
int64_t distribution_width(const Config& distribution, int64_t features) {
  const std::string name = distribution.class_name();
  if (name == "GaussianReconstructionDistribution") return 2 * features;
  if (name == "BernoulliReconstructionDistribution" || name == "ExponentialReconstructionDistribution" ||
      name == "LossFunctionWrapper") {
    return features;
  }
  if (name != "CompositeReconstructionDistribution") distribution.refuse_class();
  const Integers sizes = distribution.integers("distributionSizes");
  const std::vector<Config>& parts = distribution["reconstructionDistributions"].items();
  if (sizes.size() != parts.size()) fail_file("its distributions and their sizes differ in number");
  int64_t width = 0;
  for (size_t i = 0; i < parts.size(); ++i) width += distribution_width(parts[i], sizes[i]);
  return width;
}

Signal variational_autoencoder(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  Translation& network = layer.network;
  int64_t width = layer.inputs();
  const auto project = [&](Var rows, int64_t size) {
    const Var z = matmul(rows, network.take_column_major({width, size}));
    return z + network.take_row_major({size});
  };
  const auto skip_projection = [&](int64_t size) {
    network.skip_parameters(element_count({width + 1, size}));
  };

  Var hidden = layer.x.value;
  for (const int64_t size : layer.config.integers("encoderLayerSizes")) {
    hidden = layer.activate(project(hidden, size));
    width = size;
  }
  const Var mean = Activation(layer.config, "pzxActivationFn")(project(hidden, layer.outputs()));
  skip_projection(layer.outputs());  // the log variance
  width = layer.outputs();
  for (const int64_t size : layer.config.integers("decoderLayerSizes")) {
    skip_projection(size);
    width = size;
  }
  skip_projection(distribution_width(layer.config["outputDistribution"], layer.inputs()));
  return layer.x.with_channels(mean);
}

Signal elementwise_multiplication(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  const Var z = layer.x.value * layer.network.take_row_major({layer.inputs()});
  return layer.x.with(clear_masked_rows(layer, layer.activate(plus_bias(z, layer.take_bias()))));
}

Signal parametric_relu(Layer& layer) {
  Shape shape = layer.config.integers("inputShape");
  if (shape.size() == 1) layer.x.trace.expect({}, shape[0]);
  for (const int64_t axis : layer.config.has("sharedAxes") ? layer.config.integers("sharedAxes") : Integers{})
    shape[normalize_axis(axis - 1, std::ssize(shape))] = 1;
  return layer.x.with(layer.g().op("prelu", {layer.x.value, layer.network.take_column_major(shape)}));
}

Var embed(const Layer& layer, Var tokens) {
  const Var table = layer.network.take_column_major({layer.inputs(), layer.outputs()});
  const Var rows = layer.g().op("gather", {table, cast(tokens, DType::I64)});
  return layer.activate(plus_bias(rows, layer.take_bias()));
}

Signal embedding(Layer& layer) {
  layer.x.trace.expect(layer.layout, 1);
  layer.x.trace.allow_other_ranks();
  return layer.x.with_channels(clear_masked_rows(layer, embed(layer, reshape_keeping(layer.x.value, {0}))));
}

Signal embedding_sequence(Layer& layer) {
  layer.x.trace.expect_tokens();
  if (const int64_t length = layer.config.integer("inputLength", 1); length > 1)
    layer.x.trace.expect_extent(0, length);
  const Var steps =
      layer.x.mask.only(Mask::Form::Series).apply_to(embed(layer, apply("flatten", layer.x.value)), {2});
  const Layout layout{1, is_channels_last(layer.config, "outputFormat")};
  Signal y = layer.x.with_channels(layout.channels_last ? steps : swap_time_and_channels(steps));
  y.declared = layout;
  return y;
}

Signal activation_alone(Layer& layer) { return layer.x.with(layer.activate(layer.x.value)); }

Signal unchanged(Layer& layer) { return layer.x.with(layer.x.value); }

/// Softmax takes the last axis, so the output layers of series, images and volumes put their channels there.
Signal across_channels(const Layer& layer, const std::function<Var(Var)>& compute) {
  const int64_t axis = layer.layout.channel_axis();
  return layer.x.with_channels(move_axis(compute(move_axis(layer.x.value, axis, -1)), -1, axis));
}

Signal activation_across_channels(Layer& layer) {
  return across_channels(layer, [&](Var x) { return layer.activate(x); });
}

Signal dense_at_each_step(Layer& layer) {
  layer.x.trace.expect(layer.layout, layer.inputs());
  return across_channels(layer, [&](Var x) { return dense_activations(layer, x); });
}

Signal batch_normalization(Layer& layer) {
  const Config& config = layer.config;
  const DType wide = compute_dtype(layer.network.dtype());
  const auto take = [&] { return cast(layer.network.take_row_major({layer.outputs()}), wide); };
  Var gain;
  Var shift;
  if (!config.flag("lockGammaBeta")) {
    gain = take();
    shift = take();
  } else if (config.real("gamma", 1) != 1 &&
             config.real("beta", 0) != 0) {  // as in training: both or neither
    gain = layer.g().constant(Tensor::scalar(wide, config.real("gamma")));
    shift = layer.g().constant(Tensor::scalar(wide, config.real("beta")));
  }
  Var mean = take();
  Var variance = config.flag("useLogStd") ? exp(take() * (2 * std::numbers::ln10)) : take();
  layer.network.choose_statistics(layer, mean, variance);
  return layer.x.with(
      layer.g().op("batch_norm", {layer.x.value, mean, variance, gain, shift},
                   {{"axis", layer.layout.channels_last ? -1 : 1}, {"epsilon", config.real("eps")}}));
}

Signal response_normalization(Layer& layer) {
  const Config& config = layer.config;
  return layer.x.with(apply("lrn", layer.x.value,
                            {{"size", Scalar(config.real("n") / 2).as<int32_t>() * int64_t{2} + 1},
                             {"alpha", config.real("alpha")},
                             {"beta", config.real("beta")},
                             {"bias", config.real("k")},
                             {"axis", layer.layout.channel_axis()}}));
}

/// The channels are [boxes, x y width height confidence classes...].
Signal yolo_output(Layer& layer) {
  GraphBuilder& g = layer.g();
  const Reals sizes = layer.config["boundingBoxes"]["data"].as_reals();
  const int64_t count = std::ssize(sizes) / 2;
  const Var priors = g.constant(Tensor::of({count, 2}, sizes).cast(layer.network.dtype()));
  return across_channels(layer, [&](Var x) {
    const Var boxes = reshape_keeping(x, {0, 0, 0, count, -1});
    const Vars parts{sigmoid(slice_axis(boxes, 4, 0, 2)), priors * exp(slice_axis(boxes, 4, 2, 4)),
                     sigmoid(slice_axis(boxes, 4, 4, 5)), softmax(slice_axis(boxes, 4, 5))};
    return reshape_keeping(g.op("concat", parts, {{"axis", 4}}), {0, 0, 0, -1});
  });
}

Signal frozen(Layer& layer) {
  const Config& inner = layer.config[layer.config.has("layer") ? "layer" : "underlying"];
  return translate_layer(layer.network, inner, layer.x.with(layer.x.value), layer.forces_mask);
}

constexpr LayerDefinition kDenseLayers[] = {
    {"DenseLayer", dense, 0},
    {"OutputLayer", dense, 0},
    {"CenterLossOutputLayer", center_loss_output, 0},
    {"AutoEncoder", autoencoder, 0},
    {"RBM", boltzmann_machine, 0},
    {"OCNNOutputLayer", one_class_output, 0},
    {"VariationalAutoencoder", variational_autoencoder, 0},
    {"ElementWiseMultiplicationLayer", elementwise_multiplication, 0},
    {"PReLULayer", parametric_relu},
    {"EmbeddingLayer", embedding, 0},
    {"EmbeddingSequenceLayer", embedding_sequence},
    {"ActivationLayer", activation_alone},
    {"LossLayer", activation_alone},
    {"DropoutLayer", unchanged},
    {"IdentityLayer", unchanged},
    {"RnnOutputLayer", dense_at_each_step, 1, "rnnDataFormat"},
    {"RnnLossLayer", activation_across_channels, 1, "rnnDataFormat"},
    {"CnnLossLayer", activation_across_channels, 2, "format"},
    {"Cnn3DLossLayer", activation_across_channels, 3, "dataFormat"},
    {"BatchNormalization", batch_normalization, -1, "cnn2DFormat"},
    {"LocalResponseNormalization", response_normalization, 2, "dataFormat"},
    {"Yolo2OutputLayer", yolo_output, 2, "format"},
    {"FrozenLayer", frozen},
    {"FrozenLayerWithBackprop", frozen},
};

}  // namespace

std::span<const LayerDefinition> dense_layers() { return kDenseLayers; }

}  // namespace graphrun::dl4j
