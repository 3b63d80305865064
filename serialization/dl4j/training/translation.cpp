#include "serialization/dl4j/training/translation.h"

#include <algorithm>
#include <numbers>

#include "serialization/dl4j/training/noise.h"

namespace graphrun::dl4j {
namespace {

using Use = Parameter::Use;

bool is_wrapper(const Config& config) {
  return config.has("underlying") || config.has("fwd") || config.has("layer");
}

Texts listed_names(const Config& list) {
  Texts names;
  for (const char* group : {"weightParams", "biasParams"}) {
    if (!list.has(group)) continue;
    for (const Config& entry : list[group].items()) names.push_back(entry.key());
  }
  return names;
}

/// The arrays of a layer or a vertex, in the order in which they are stored.
Texts parameter_names(const Config& config) {
  for (const char* list : {"layerParams", "vertexParams"}) {
    if (config.has(list)) return listed_names(config[list]);
  }
  const std::string name = config.class_name();
  if (name == "BatchNormalization")
    return config.flag("lockGammaBeta") ? Texts{"mean", "var"} : Texts{"gamma", "beta", "mean", "var"};
  if (name == "GravesBidirectionalLSTM") return {"WF", "RWF", "bF", "WB", "RWB", "bB"};
  if (name == "SimpleRnn" || name.ends_with("LSTM")) return {"W", "RW", "b"};
  if (name == "VariationalAutoencoder") {
    Texts names;
    for (size_t i = 0; i < config.integers("encoderLayerSizes").size(); ++i)
      names.insert(names.end(), {format("e{}W", i), format("e{}b", i)});
    names.insert(names.end(), {"pZXMeanW", "pZXMeanb"});
    return names;
  }
  Texts names = config.has("kernelSize") ? Texts{"b", "W", "pW"} : Texts{"W", "b", "g"};
  if (!config.flag("hasBias", true)) std::erase(names, "b");
  return names;
}

bool names_a_bias(const std::string& name) { return name.ends_with('b') || name == "bF" || name == "bB"; }

}  // namespace

void TrainingTranslation::begin_step(const Topology::Step& current, std::vector<Signal>& inputs) {
  step_name_ = current.name;
  const bool is_frozen = current.config->class_name() == "FrozenVertex";
  use_ = is_frozen ? Use::Frozen : Use::Trained;
  for (Signal& input : inputs) input.value = is_frozen ? apply("stop_gradient", input.value) : input.value;
  const Config& vertex = is_frozen ? (*current.config)["underlying"] : *current.config;
  settings_ = vertex.has("vertexParams") ? &vertex : nullptr;
  names_ = settings_ != nullptr ? parameter_names(vertex) : Texts{};
}

void TrainingTranslation::check_trainable(const Config& config, std::string_view name) const {
  if (name == "Yolo2OutputLayer" || name == "CenterLossOutputLayer" || name == "OCNNOutputLayer")
    fail_unsupported("its loss cannot be trained");
  if (mode_ == Mode::TruncatedTraining && (name == "Bidirectional" || name == "GravesBidirectionalLSTM"))
    fail_unsupported("a bidirectional layer cannot be trained by truncated BPTT");
  if (config.has("activationFn") && config["activationFn"].class_name() == "ActivationRReLU" && is_learning())
    fail_unsupported("ActivationRReLU cannot be trained");
  if (config.has("l2") && !config.has("regularization"))
    fail_unsupported(
        "a file of 1.0.0-beta3 or earlier cannot be trained; load it with a later release and save it again");
}

void TrainingTranslation::begin_layer(Layer& layer, const LayerDefinition& definition) {
  check_trainable(layer.config, definition.name);
  if (definition.name == "FrozenLayer") {
    use_ = Use::Frozen;
    layer.x.value = apply("stop_gradient", layer.x.value);
  } else if (definition.name == "FrozenLayerWithBackprop" && use_ == Use::Trained) {
    use_ = Use::Held;
  }
  if (is_wrapper(layer.config)) return;
  if (settings_ == nullptr) settings_ = &layer.config;
  names_ = parameter_names(layer.config);
  const bool reads_tokens = definition.name.starts_with("Embedding");
  if (is_learning() && layer.config.has("idropout") && !reads_tokens)
    layer.x.value = with_dropout(step, layer.config["idropout"], layer.x.value);
}

void TrainingTranslation::note_activation(const Layer& layer, Var z, Var activations) {
  if (!layer.config.has("lossFn")) return;
  // Unlike an RnnOutputLayer, this one lets the features' mask stand in.
  const Mask mask =
      layer.config.class_name() == "RnnLossLayer" ? layer.x.mask.only(Mask::Form::Series) : Mask{};
  loss_layers[step_name_] = {&layer.config, layer.layout, z, activations, mask.value};
}

Parameter& TrainingTranslation::add_parameter(int64_t offset, int64_t size) {
  return parameters.emplace_back(
      Parameter{.use = use_, .offset = offset, .size = size, .layer = settings_, .step = step_name_});
}

Var TrainingTranslation::make_parameter(const Tensor& stored, int64_t offset, bool is_column_major) {
  if (names_.empty()) fail_unsupported("it has a parameter that training does not know");
  Parameter& parameter = add_parameter(offset, stored.size());
  parameter.name = names_.front();
  names_.erase(names_.begin());
  parameter.is_bias = names_a_bias(parameter.name);
  parameter.is_column_major = is_column_major;
  const bool is_statistic = parameter.name == "mean" || parameter.name == "var";
  if (use_ != Use::Trained) {
    if (is_statistic) parameter.use = Use::Frozen;
    return g.variable("", stored);
  }
  if (is_statistic) parameter.use = Use::Statistic;
  parameter.state = step.add_state(stored);
  const Var value = step.state(*parameter.state);
  const bool is_noisy =
      is_learning() && settings_->has("weightNoise") && settings_->class_name() != "BatchNormalization";
  return is_noisy ? with_weight_noise(step, (*settings_)["weightNoise"], value, parameter.is_bias) : value;
}

void TrainingTranslation::note_skipped(int64_t offset, int64_t count) {
  add_parameter(offset, count).use = use_ == Use::Frozen ? Use::Frozen : Use::Pretraining;
}

// The layer has just taken its running mean and variance, which are the last two parameters.
void TrainingTranslation::choose_statistics(const Layer& layer, Var& mean, Var& variance) {
  if (!is_learning()) return;
  const auto mean_of_channels = [&](Var x) {
    return reduce_mean(reshape(layer.layout.channels_last ? x : move_axis(x, 1, -1), {-1, layer.outputs()}),
                       {0});
  };
  const Var x = apply("widen", layer.x.value);
  const Var batch_mean = mean_of_channels(x);
  // The layer's own op makes the deviations, so that the backward pass keeps one copy of them. They sum to
  // zero, and so would the gradient through this use of the mean.
  const Var deviations = g.op("batch_norm", {x, apply("stop_gradient", batch_mean), g.scalar_like(x, 1)},
                              {{"axis", layer.layout.channels_last ? -1 : 1}, {"epsilon", 0.0}});
  const Var batch_variance = mean_of_channels(apply("square", deviations));

  const double decay = layer.config.real("decay");
  const Var next_variance = variance * decay + batch_variance * (1 - decay);
  step.set_next(*parameters.end()[-2].state, mean * decay + batch_mean * (1 - decay));
  step.set_next(*parameters.back().state, layer.config.flag("useLogStd")
                                              ? apply("log", next_variance) / (2 * std::numbers::ln10)
                                              : next_variance);
  mean = batch_mean;
  variance = batch_variance;
}

Var TrainingTranslation::first_state(Var zeros, int64_t width) {
  return mode_ == Mode::TruncatedTraining ? step.add_memory(dtype(), width) : zeros;
}

void TrainingTranslation::note_last_state(Var first, Var last) {
  if (mode_ == Mode::TruncatedTraining) step.set_next_memory(first, last);
}

}  // namespace graphrun::dl4j
