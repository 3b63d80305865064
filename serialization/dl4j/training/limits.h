// What bounds a layer's gradients before an update, and its parameters after one.
#pragma once

#include "serialization/dl4j/training/translation.h"

namespace graphrun::dl4j {

/// Applies the layer's gradientNormalization to the gradients of all of its arrays.
void normalize_gradients(const Config& layer, Vars& gradients);

/// `value`, which has this rank, under those of its layer's constraints that name it.
Var constrained(const Parameter& parameter, Var value, int64_t rank);

}  // namespace graphrun::dl4j
