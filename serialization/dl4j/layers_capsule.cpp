// Capsule networks. Between these layers, values are [batch, capsules, dimensions].
#include <cmath>

#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

constexpr int64_t kMostRoutings = 100;  // they are unrolled; the default is 3

/// Keeps each vector's direction, and brings its length below 1.
Var squash(Var vectors) {
  const Var squared = reduce_sum(vectors * vectors, {-1}, true);
  return vectors * squared / ((squared + 1) * sqrt(squared + 1e-5));
}

Signal primary_capsules(Layer& layer) {
  const Config& config = layer.config;
  layer.x.trace.expect(layer.layout, config.integer("inputChannels"));
  std::map<std::string, Var> parameters = take_listed_parameters(layer.network, config["layerParams"]);
  const Signal images = convolve(layer, parameters["weight"], parameters["bias"], "*io");
  // Only the number of positions is stated, so suggest a square.
  const double side = std::sqrt(config.real("capsules") / config.real("channels"));
  for (const int64_t axis : {0, 1}) images.trace.expect_extent(axis, Scalar(side).as<int32_t>());

  Var z = images.value;
  if (config.flag("useRelu")) z = apply("leaky_relu", z, {{"alpha", config.real("leak", 0)}});
  return {squash(reshape_keeping(z, {0, config.integer("capsules"), config.integer("capsuleDimensions")}))};
}

/// Routing by agreement.
Signal routed_capsules(Layer& layer) {
  const Config& config = layer.config;
  const int64_t sources = config.integer("inputCapsules");
  const int64_t source_size = config.integer("inputCapsuleDimensions");
  const Shape result{config.integer("capsules"), config.integer("capsuleDimensions")};
  const int64_t routings = config.integer("routings");
  if (routings < 1 || routings > kMostRoutings) fail_file("routings must be from 1 to {}", kMostRoutings);
  layer.x.trace.expect(layer.layout, sources);
  layer.x.trace.expect_extent(0, source_size);

  std::map<std::string, Var> parameters = take_listed_parameters(layer.network, config["layerParams"]);
  const Var bias = parameters.contains("bias") ? reshape(parameters["bias"], result) : Var{};
  const Var products = layer.g().op(
      "matmul",
      {transpose(layer.x.value, {1, 0, 2}), reshape(parameters["weight"], {sources, -1, source_size})},
      {{"transpose_b", true}});
  const Var votes =
      reshape_keeping(products, {0, 0, result[0], result[1]});  // [source, batch, capsule, dimension]

  Var logits = apply("full_like", slice_axis(votes, 3, 0, 1), {{"value", 0.0}});
  for (int64_t routing = 1;; ++routing) {
    const Var capsules = squash(plus_bias(reduce_sum(softmax(logits, 2) * votes, {0}), bias));
    if (routing == routings) return {capsules};
    logits = logits + reduce_sum(votes * capsules, {3}, true);
  }
}

Signal capsule_strength(Layer& layer) { return {sqrt(reduce_sum(layer.x.value * layer.x.value, {2}))}; }

constexpr LayerDefinition kCapsuleLayers[] = {
    {"PrimaryCapsules", primary_capsules, 2},
    {"CapsuleLayer", routed_capsules, 1},
    {"CapsuleStrengthLayer", capsule_strength, 1},
};

}  // namespace

std::span<const LayerDefinition> capsule_layers() { return kCapsuleLayers; }

}  // namespace graphrun::dl4j
