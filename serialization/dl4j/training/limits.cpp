#include "serialization/dl4j/training/limits.h"

#include <algorithm>
#include <string>

namespace graphrun::dl4j {
namespace {

enum class Normalization : uint8_t { None, ClipElements, ClipLayer, ClipArray, RescaleLayer, RescaleArray };

Var apply_constraint(const Config& constraint, const Parameter& parameter, Var p, int64_t rank) {
  const std::string name = constraint.class_name();
  if (name == "NonNegativeConstraint") return relu(p);

  Integers axes = constraint.has("dimensions") ? constraint.integers("dimensions") : Integers{};
  if (axes.empty()) axes = axis_range(0, rank);
  for (int64_t& axis : axes) {
    // Older versions kept a vector as one row, whose axis 1 is its only one here.
    axis = rank == 1 ? 0 : normalize_axis(axis, rank);
    if (parameter.is_column_major) axis = rank - 1 - axis;
  }
  const Var norm = sqrt(reduce_sum(p * p, axes, true));
  if (name == "UnitNormConstraint") return p / norm;
  const Var divisor = norm + constraint.real("epsilon");
  if (name == "MaxNormConstraint")
    return p * (apply_number("minimum", norm, constraint.real("maxNorm")) / divisor);
  if (name != "MinMaxNormConstraint") fail_unsupported("the constraint {} cannot be trained", quote(name));
  const Var clipped =
      apply_number("minimum", apply_number("maximum", norm, constraint.real("min")), constraint.real("max"));
  const double rate = constraint.real("rate", 1);
  return p * (clipped / divisor * rate + divisor * (1 - rate));
}

}  // namespace

void normalize_gradients(const Config& layer, Vars& gradients) {
  using enum Normalization;
  const auto kind = static_cast<Normalization>(layer.choice(
      "gradientNormalization", {"None", "ClipElementWiseAbsoluteValue", "ClipL2PerLayer",
                                "ClipL2PerParamType", "RenormalizeL2PerLayer", "RenormalizeL2PerParamType"}));
  if (kind == None) return;
  Var layer_squares;
  for (Var& g : gradients) {
    g = apply("widen", g);
    layer_squares = layer_squares ? layer_squares + training::sum_of_all(g * g) : training::sum_of_all(g * g);
  }
  const auto threshold = [&] { return layer.real("gradientNormalizationThreshold"); };
  for (Var& g : gradients) {
    const Var norm =
        sqrt(kind == ClipLayer || kind == RescaleLayer ? layer_squares : training::sum_of_all(g * g));
    if (kind == ClipElements) {
      g = apply_number("minimum", apply_number("maximum", g, -threshold()), threshold());
    } else if (kind == ClipLayer || kind == ClipArray) {
      g = g * apply_number("minimum", threshold() / norm, 1);
    } else {
      g = g / fill_unless(norm, norm, 1);
    }
  }
}

Var constrained(const Parameter& parameter, Var value, int64_t rank) {
  if (!parameter.layer->has("constraints")) return value;
  for (const Config& constraint : (*parameter.layer)["constraints"].items()) {
    const Texts names = constraint["params"].as_texts();
    if (std::ranges::count(names, parameter.name) == 0) continue;
    for (int turn = 0; turn < 2; ++turn)  // as Deeplearning4j does
      value = apply_constraint(constraint, parameter, value, rank);
  }
  return value;
}

}  // namespace graphrun::dl4j
