#pragma once

#include <optional>

#include "serialization/dl4j/training/translation.h"

namespace graphrun::dl4j {

/// Sums over all examples, steps and pixels.
struct Loss {
  Var score;      // what is reported
  Var objective;  // what has Deeplearning4j's gradient, which for three losses is not the score's
};

/// The shape that a layer's labels must have; none if any rank will do.
std::optional<Shape> shape_of_labels(const LossLayer& layer);

/// `labels` and `mask` are laid out as the caller gives them. An empty mask stands for none.
Loss loss_of(const LossLayer& layer, Var labels, Var mask);

}  // namespace graphrun::dl4j
