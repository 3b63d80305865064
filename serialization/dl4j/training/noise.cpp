#include "serialization/dl4j/training/noise.h"

#include <string>

#include "graph/error.h"
#include "serialization/dl4j/compose.h"
#include "serialization/training/schedules.h"

namespace graphrun::dl4j {
namespace {

using training::StepBuilder;

/// Jackson writes the member pSchedule in lower case.
Var noise_setting(StepBuilder& step, const Config& noise, const std::string& key, Var like) {
  const std::string schedule = noise.has(key + "schedule") ? key + "schedule" : key + "Schedule";
  return step.scheduled(noise, key, training::read_number_or_schedule(noise, key, schedule), like);
}

/// x with the chance `keep`, else `otherwise`. There is one draw for each element of `shape`.
Var kept_by_chance(StepBuilder& step, Var x, Var keep, Var shape, double otherwise = 0) {
  GraphBuilder& g = step.g;
  return g.op("select",
              {g.op("less", {step.draw("random_uniform", shape, x), keep}), x, g.scalar_like(x, otherwise)});
}

/// [batch, channels, 1...]
Var shape_of_channels(Var x) {
  GraphBuilder& g = *x.builder;
  const Var is_leading = apply_number("less", axes_from(x, 0), 2);
  return g.op("select", {is_leading, apply("shape_of", x), integer(g, 1)});
}

Var dropped_out(StepBuilder& step, const Config& dropout, Var x) {
  const std::string name = dropout.class_name();
  const Var shape = apply("shape_of", x);
  if (name == "Dropout" || name == "SpatialDropout") {
    const Var keep = noise_setting(step, dropout, "p", x);
    return kept_by_chance(step, x * (1 / keep), keep, name == "Dropout" ? shape : shape_of_channels(x));
  }
  if (name == "GaussianNoise")
    return x + step.draw("random_normal", shape, x) * noise_setting(step, dropout, "stddev", x);
  if (name == "GaussianDropout") {
    const Var rate = noise_setting(step, dropout, "rate", x);
    return x * (1 + step.draw("random_normal", shape, x) * sqrt(rate / (1 - rate)));
  }
  if (name == "AlphaDropout") {
    const double floor = -dropout.real("lambda") * dropout.real("alpha");
    const Var keep = noise_setting(step, dropout, "p", x);
    return (kept_by_chance(step, x, keep, shape, floor) - (1 - keep) * floor) /
           sqrt(keep + keep * (1 - keep) * (floor * floor));
  }
  fail_unsupported("the dropout {} cannot be trained", quote(name));
}

}  // namespace

Var with_dropout(StepBuilder& step, const Config& dropout, Var x) {
  return step.g.op("cast_like", {dropped_out(step, dropout, apply("widen", x)), x});
}

Var with_weight_noise(StepBuilder& step, const Config& noise, Var parameter, bool is_bias) {
  if (noise.class_name() != "DropConnect")
    fail_unsupported("the weight noise {} cannot be trained", quote(noise.class_name()));
  if (is_bias && !noise.flag("applyToBiases")) return parameter;
  return kept_by_chance(step, parameter, noise_setting(step, noise, "weightRetainProb", parameter),
                        apply("shape_of", parameter));
}

}  // namespace graphrun::dl4j
