#pragma once

#include "serialization/training/step_builder.h"

namespace graphrun::dl4j {

/// A layer's input under an IDropout.
Var with_dropout(training::StepBuilder& step, const Config& dropout, Var x);

/// A parameter under an IWeightNoise.
Var with_weight_noise(training::StepBuilder& step, const Config& noise, Var parameter, bool is_bias);

}  // namespace graphrun::dl4j
