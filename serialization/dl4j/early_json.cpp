#include "serialization/dl4j/early_json.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <utility>

#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

/// A short name is that of its class, but for case and an ending. Empty for a custom class.
std::string class_called(const std::string& name, const Texts& classes, const char* ending) {
  for (const std::string& candidate : {name, name + ending}) {
    for (const std::string& known : classes) {
      if (equal_ignoring_case(known, candidate)) return known;
    }
  }
  return "";
}

void set_class(Config& object, const std::string& name) {
  object.set("@class", Config("org.deeplearning4j." + name));
}

/// Makes {"name": {...}} the inner object, and gives the name; or gives nothing if it has a class already.
std::optional<std::string> unwrap(Config& object) {
  if (object.has("@class") || object.items().size() != 1) return std::nullopt;
  Config inner = std::move(object.items()[0]);
  std::string name = inner.key();
  object.replace_value(std::move(inner));
  return name;
}

/// The same for an object whose class is among `classes`, or else is custom.
bool unwrap_as_one_of(Config& object, const Texts& classes, const char* ending) {
  const std::optional<std::string> name = unwrap(object);
  if (!name) return false;
  const std::string known =
      class_called(*name == "ElementWiseMult" ? "ElementWiseMultiplication" : *name, classes, ending);
  known.empty() ? object.set("@class", Config(*name)) : set_class(object, known);
  return true;
}

/// An activation or a loss, whose classes start with `prefix`.
void upgrade_function(Config* function, const std::string& prefix) {
  if (function == nullptr) return;
  if (const std::optional<std::string> name = unwrap(*function)) set_class(*function, prefix + *name);
}

void upgrade_distribution(Config& distribution) {
  if (const std::optional<std::string> name = unwrap(distribution))
    set_class(distribution,
              *name == "LossWrapper" ? "LossFunctionWrapper" : *name + "ReconstructionDistribution");
  if (Config* parts = distribution.find("reconstructionDistributions"))
    std::ranges::for_each(parts->items(), upgrade_distribution);
}

void add_activation(Config& layer, const char* key, const std::string& name) {
  Config activation = Config::parse("{}");
  set_class(activation, "Activation" + (equal_ignoring_case(name, "leakyrelu") ? "LReLU" : name));
  layer.set(key, std::move(activation));
}

/// The elements of an array that is stored with its strides, in row-major order.
void upgrade_matrix(Config& matrix) {
  const Reals buffer = matrix["dataBuffer"].as_reals();
  const Shape shape = matrix.integers("shapeField");
  const Integers strides = matrix.integers("strideField");
  if (shape.size() != 2 || strides.size() != 2 || element_count(shape) > std::ssize(buffer))
    fail_file("{} is not a matrix", quote(matrix.key()));
  Reals elements;
  for (int64_t i = 0; i < element_count(shape); ++i) {
    const int64_t place =
        matrix.integer("offsetField") + i / shape[1] * strides[0] + i % shape[1] * strides[1];
    if (place < 0 || place >= std::ssize(buffer)) fail_file("{} reaches past its data", quote(matrix.key()));
    elements.push_back(buffer[place]);
  }
  matrix.set("data", Config(elements));
}

void upgrade_layer(Config& layer) {
  static const Texts classes = layer_names();
  if (unwrap_as_one_of(layer, classes, "Layer")) {
    // Before 0.7.2 an activation is a string, and gates have no choice.
    if (!layer.has("activationFn") && layer.has("activationFunction"))
      add_activation(layer, "activationFn", layer.text("activationFunction"));
    if (layer.has("forgetGateBiasInit") && !layer.has("gateActivationFn"))
      add_activation(layer, "gateActivationFn", "Sigmoid");
    if (layer.text("@class").find(".Convolution1D") != std::string::npos)
      layer.set(kHasEarlyKernel, Config::parse("true"));
  }
  for (const char* key : {"activationFn", "gateActivationFn", "pzxActivationFn"})
    upgrade_function(layer.find(key), "Activation");
  upgrade_function(layer.find("lossFn"), "Loss");
  if (Config* distribution = layer.find("outputDistribution")) upgrade_distribution(*distribution);
  if (layer.has("size") && layer["size"].items().empty())
    layer.set("size", Config(Reals(2, layer.real("size"))));
  if (Config* boxes = layer.find("boundingBoxes"); boxes != nullptr && boxes->has("dataBuffer"))
    upgrade_matrix(*boxes);
  for (const char* key : {"layer", "underlying", "fwd", "bwd"}) {
    if (Config* inner = layer.find(key)) upgrade_layer(*inner);
  }
}

void upgrade_preprocessor(Config& preprocessor) {
  static const Texts classes = preprocessor_names();
  unwrap_as_one_of(preprocessor, classes, "PreProcessor");
  if (Config* steps = preprocessor.find("inputPreProcessors"))
    std::ranges::for_each(steps->items(), upgrade_preprocessor);
}

void upgrade_layer_of(Config& holder) {
  if (Config* layer = holder.find("layer")) upgrade_layer(*layer);
}

void upgrade_vertex(Config& vertex) {
  static const Texts classes = vertex_names();
  unwrap_as_one_of(vertex, classes, "Vertex");
  if (Config* holder = vertex.find("layerConf")) upgrade_layer_of(*holder);
  if (Config* preprocessor = vertex.find("preProcessor")) upgrade_preprocessor(*preprocessor);
}

}  // namespace

void upgrade_early_json(Config& network) {
  for (const auto& [key, upgrade] :
       {std::pair{"confs", &upgrade_layer_of}, std::pair{"inputPreProcessors", &upgrade_preprocessor},
        std::pair{"vertices", &upgrade_vertex}}) {
    if (Config* objects = network.find(key)) std::ranges::for_each(objects->items(), upgrade);
  }
}

}  // namespace graphrun::dl4j
