#include "serialization/dl4j/training/losses.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "graph/limits.h"

namespace graphrun::dl4j {
namespace {

/// What a loss function sees, with the channels last. z is a before its activation, and y the labels.
struct LossTerms {
  const Config& settings;
  bool follows_softmax;
  Var z;
  Var a;
  Var y;
  Var weights;  // of the channels; may be absent

  Var per_channel(Var losses) const { return losses / losses.builder->op("cast_like", {extent(a, -1), a}); }
  Var weighted(Var losses) const { return weights ? losses * weights : losses; }
};

/// For each element. A slope is the gradient with respect to `by`, where that is not the loss's own.
struct ElementLoss {
  Var loss;
  Var slope{};
  Var by{};
};

Var logarithm(Var x) { return apply("log", x); }
Var squared(Var x) { return apply("square", x); }
Var magnitude(Var x) { return apply("abs", x); }
Var within(Var x, double low, double high) {
  return apply_number("minimum", apply_number("maximum", x, low), high);
}

/// After a softmax the slope is a - y, whatever the clipping, and even for a row of labels that does not sum
/// to 1.
ElementLoss cross_entropy(const LossTerms& t) {
  if (!t.follows_softmax) return {t.weighted(-t.y * logarithm(t.a))};
  const double margin = t.settings.real("softmaxClipEps", 1e-10);
  const Var y = t.weighted(t.y);
  const Var a = margin > 0 ? within(t.a, margin, 1 - margin) : t.a;
  return {-y * logarithm(a), (t.weights ? t.a * reduce_sum(y, {-1}, true) : t.a) - y, t.z};
}

ElementLoss sparse_cross_entropy(const LossTerms& t) {
  GraphBuilder& g = *t.a.builder;
  const Var classes = g.op("range", {integer(g, 0), extent(t.a, -1), integer(g, 1)});
  const Var numbers = cast(t.y, DType::I64);
  const Var is_class =
      g.op("and", {apply_number("greater_equal", numbers, 0), g.op("less", {numbers, extent(t.a, -1)})});
  const Var checked =
      g.op("assert", {is_class, numbers}, {{"message", "a label is no class of this output"}});
  LossTerms dense = t;
  dense.y = g.op("cast_like", {g.op("equal", {checked, classes}), t.a});
  return cross_entropy(dense);
}

ElementLoss binary_cross_entropy(const LossTerms& t) {
  const double margin = t.settings.real("clipEps", 1e-5);
  const Var c = margin > 0 ? within(t.a, margin, 1 - margin) : t.a;
  return {t.weighted(-t.y * logarithm(c) - (1 - t.y) * logarithm(1 - c)),
          t.weighted((c - t.y) / (c * (1 - c))), t.a};
}

constexpr double kLeastDivisor = 1e-5;

ElementLoss divergence(const LossTerms& t) {
  const Var y = within(t.y, kLeastDivisor, 1);
  return {y * logarithm(y / within(t.a, kLeastDivisor, 1)), -t.y / t.a, t.a};
}

ElementLoss cosine_proximity(const LossTerms& t) {
  const auto norm = [](Var x) {
    return apply_number("maximum", sqrt(reduce_sum(x * x, {-1}, true)), kLeastDivisor);
  };
  return {-t.a * t.y / (norm(t.a) * norm(t.y))};
}

struct LossFunction {
  std::string_view name;
  ElementLoss (*of)(const LossTerms&);
};

using Terms = const LossTerms&;

constexpr LossFunction kLossFunctions[] = {
    {"LossMCXENT", cross_entropy},
    {"LossNegativeLogLikelihood", cross_entropy},
    {"LossSparseMCXENT", sparse_cross_entropy},
    {"LossBinaryXENT", binary_cross_entropy},
    {"LossKLD", divergence},
    {"LossCosineProximity", cosine_proximity},
    {"LossL2", [](Terms t) { return ElementLoss{t.weighted(squared(t.a - t.y))}; }},
    {"LossMSE", [](Terms t) { return ElementLoss{t.weighted(t.per_channel(squared(t.a - t.y)))}; }},
    {"LossL1", [](Terms t) { return ElementLoss{t.weighted(magnitude(t.a - t.y))}; }},
    {"LossMAE", [](Terms t) { return ElementLoss{t.weighted(t.per_channel(magnitude(t.a - t.y)))}; }},
    {"LossHinge", [](Terms t) { return ElementLoss{relu(1 - t.y * t.a)}; }},
    {"LossSquaredHinge", [](Terms t) { return ElementLoss{squared(relu(1 - t.y * t.a))}; }},
    {"LossPoisson", [](Terms t) { return ElementLoss{t.a - t.y * logarithm(t.a)}; }},
    {"LossMSLE",
     [](Terms t) {
       return ElementLoss{t.weighted(t.per_channel(squared(logarithm((1 + t.a) / (1 + t.y)))))};
     }},
    {"LossMAPE",
     [](Terms t) { return ElementLoss{t.weighted(t.per_channel(100 * magnitude((t.y - t.a) / t.y)))}; }},
    {"LossWasserstein", [](Terms t) { return ElementLoss{t.per_channel(t.y * t.a)}; }},
};

const LossFunction& find_loss_function(const Config& settings) {
  const std::string name = settings.class_name();
  const auto* found = std::ranges::find(kLossFunctions, name, &LossFunction::name);
  if (found == std::end(kLossFunctions)) fail_unsupported("the loss {} cannot be trained", quote(name));
  return *found;
}

bool has_sparse_labels(const LossLayer& layer) {
  return (*layer.config)["lossFn"].class_name() == "LossSparseMCXENT";
}

/// x laid out like z: with its channels last, or if it has fewer axes, with unit axes after its own.
Var aligned_with(const LossLayer& layer, Var x) {
  GraphBuilder& g = *x.builder;
  const Var rank = apply("rank_of", layer.z);
  const Var padded_shape = g.op("concat", {apply("shape_of", x), g.integers(Integers(limits::kRank, 1))});
  const Var padded = g.op("reshape", {x, g.op("slice", {padded_shape, g.integers({0}), reshape(rank, {1})})});
  if (layer.layout.space <= 0) return padded;
  return g.if_else(
      g.op("equal", {apply("rank_of", x), rank}),
      [&] { return Vars{move_axis(x, layer.layout.channel_axis(), -1)}; }, [&] { return Vars{padded}; })[0];
}

/// Arithmetic would broadcast labels of the wrong shape without a word.
Var checked_labels(const LossLayer& layer, Var labels) {
  GraphBuilder& g = *labels.builder;
  const Var wanted = has_sparse_labels(layer) ? slice_axis(layer.z, -1, 0, 1) : layer.z;
  return g.op("assert", {g.op("equal", {apply("shape_of", labels), apply("shape_of", wanted)}), labels},
              {{"message", "the labels do not have the shape of this output"}});
}

}  // namespace

std::optional<Shape> shape_of_labels(const LossLayer& layer) {
  if (layer.layout.space < 0) return std::nullopt;
  Shape shape(layer.layout.space + 2, kUnknownDim);
  const bool states_channels = layer.config->class_name().ends_with("OutputLayer");
  if (states_channels) shape[layer.layout.channel_axis()] = layer.config->integer("nout");
  if (has_sparse_labels(layer)) shape[layer.layout.channel_axis()] = 1;
  return shape;
}

Loss loss_of(const LossLayer& layer, Var labels, Var mask) {
  GraphBuilder& g = *labels.builder;
  const Config& settings = (*layer.config)["lossFn"];
  const Config* activation = layer.config->find("activationFn");
  const auto widened = [](Var x) { return apply("widen", x); };
  LossTerms terms{settings, activation != nullptr && activation->class_name() == "ActivationSoftmax",
                  widened(layer.z), widened(layer.activations),
                  widened(checked_labels(layer, aligned_with(layer, labels)))};
  if (settings.has("weights")) {
    const Reals weights = settings["weights"]["data"].as_reals();
    terms.weights = g.op("cast_like", {g.constant(Tensor::of({std::ssize(weights)}, weights)), terms.a});
  }
  const ElementLoss each = find_loss_function(settings).of(terms);

  const Var factors = widened(aligned_with(layer, mask));
  const auto masked = [&](Var x) { return Mask{Mask::Form::Rows, factors}.apply_to(x); };
  const Var score = training::sum_of_all(masked(each.loss));
  if (!each.slope) return {score, score};
  return {score, training::sum_of_all(each.by * apply("stop_gradient", masked(each.slope)))};
}

}  // namespace graphrun::dl4j
