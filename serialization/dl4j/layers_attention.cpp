// The attention layers and the attention vertex. Their series are all [batch, channels, time].
#include "serialization/dl4j/activations.h"
#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

constexpr Layout kAttentionLayout{.space = 1};

/// Attends to fixed keys and values. All its series are [batch, time, channels].
class Attention {
 public:
  Attention(const Config& config, std::map<std::string, Var> parameters, Var keys, Var values,
            std::vector<Mask> masks)
      : is_projected_(config.flag("projectInput")),
        parameters_(std::move(parameters)),
        keys_(heads_of(keys, "Wk")),
        values_(heads_of(values, "Wv")),
        masks_(std::move(masks)) {}

  Var attend(Var queries) const {
    constexpr double kMaskedScore = -1e9;
    GraphBuilder& g = *keys_.builder;
    const Var depth = g.op("cast_like", {extent(keys_, -1), keys_});
    Var scores = g.op("matmul", {heads_of(queries, "Wq"), keys_}, {{"transpose_b", true}}) / sqrt(depth);
    for (const Mask& mask : masks_) {
      const auto hide = [&] { return fill_unless(expand_dims(mask.value, {1, 2}), scores, kMaskedScore); };
      scores = mask.only(Mask::Form::Series).choose(hide, scores);
    }
    const Var joined = reshape_keeping(transpose(matmul(softmax(scores), values_), {0, 2, 1, 3}), {0, 0, -1});
    return is_projected_ ? matmul(joined, parameter("Wo")) : joined;
  }

  Var parameter(const std::string& name) const {
    if (!parameters_.contains(name)) fail_file("it does not list the parameter {}", name);
    return parameters_.at(name);
  }

 private:
  /// [batch, heads, time, size], by weights [heads, size, channels].
  Var heads_of(Var series, const char* name) const {
    if (!is_projected_) return expand_dims(series, {1});
    const Var weights = parameter(name);
    const Var all = series.builder->op("matmul", {series, apply("flatten", weights, {{"axis", 2}})},
                                       {{"transpose_b", true}});
    return transpose(
        reshape_to(all, {extent(series, 0), extent(series, 1), extent(weights, 0), extent(weights, 1)}),
        {0, 2, 1, 3});
  }

  bool is_projected_;
  std::map<std::string, Var> parameters_;
  Var keys_;
  Var values_;
  std::vector<Mask> masks_;
};

Attention attention_over_input(const Layer& layer, Var steps) {
  layer.x.trace.expect(kAttentionLayout, layer.inputs());
  std::map<std::string, Var> parameters;
  if (layer.config.has("layerParams"))
    parameters = take_listed_parameters(layer.network, layer.config["layerParams"]);
  return {layer.config, std::move(parameters), steps, steps, {layer.x.mask}};
}

Signal self_attention(Layer& layer) {
  const Var steps = swap_time_and_channels(layer.x.value);
  return layer.x.with_channels(swap_time_and_channels(attention_over_input(layer, steps).attend(steps)));
}

Signal learned_self_attention(Layer& layer) {
  const Attention attention = attention_over_input(layer, swap_time_and_channels(layer.x.value));
  return {swap_time_and_channels(attention.attend(swap_time_and_channels(attention.parameter("Q"))))};
}

Signal recurrent_attention(Layer& layer) {
  GraphBuilder& g = layer.g();
  const Var steps = swap_time_and_channels(layer.x.value);
  const Attention attention = attention_over_input(layer, steps);
  const Activation activation(layer.config.text("activation", "IDENTITY"));
  const Var bias = layer.config.flag("hasBias", true) ? attention.parameter("b") : Var{};
  const Var projected = plus_bias(matmul(steps, attention.parameter("W")), bias);

  const Var zeros = apply("full_like", slice_axis(projected, 1, 0, 1), {{"value", 0.0}});
  const Var times = g.op("range", {integer(g, 0), extent(steps, 1), integer(g, 1)});
  const Vars series{expand_dims(transpose(projected, {1, 0, 2}), {2}), times};
  const Var outputs = loop_over_steps(series, {zeros}, [&](const Vars& rows, const Vars& state) {
    const Var recalled = matmul(attention.attend(state[0]), attention.parameter("RW"));
    return Vars{activation(rows[0] + fill_unless(rows[1], recalled, 0))};  // the first step recalls nothing
  })[0];
  return layer.x.with_channels(transpose(apply_with("squeeze", outputs, {2}), {1, 2, 0}));
}

constexpr LayerDefinition kAttentionLayers[] = {
    {"SelfAttentionLayer", self_attention, 1},
    {"LearnedSelfAttentionLayer", learned_self_attention, 1},
    {"RecurrentAttentionLayer", recurrent_attention, 1},
};

}  // namespace

std::span<const LayerDefinition> attention_layers() { return kAttentionLayers; }

Signal translate_attention_vertex(Translation& network, const Config& config,
                                  const std::vector<Signal>& inputs) {
  const Signal& queries = inputs[0];
  const Signal& keys = inputs[1];
  const Signal& values = inputs[2];
  queries.trace.expect(kAttentionLayout, config.integer("ninQueries", 0));
  keys.trace.expect(kAttentionLayout, config.integer("ninKeys", 0));
  values.trace.expect(kAttentionLayout, config.integer("ninValues", 0));
  std::map<std::string, Var> parameters;
  if (config.has("vertexParams")) parameters = take_listed_parameters(network, config["vertexParams"]);
  const Var key_steps = swap_time_and_channels(keys.value);
  const Attention attention(config, std::move(parameters), key_steps, swap_time_and_channels(values.value),
                            {keys.mask, values.mask});
  const Var y = swap_time_and_channels(attention.attend(swap_time_and_channels(queries.value)));
  return queries.with_channels(queries.mask.only(Mask::Form::Series).apply_to(y, {1}));
}

}  // namespace graphrun::dl4j
