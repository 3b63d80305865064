// The scaling of inputs and labels that a model was trained with, from normalizer.bin.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "serialization/bytes.h"

namespace graphrun::dl4j {

/// (x - offsets) / spreads * (high - low) + low, along axis 1.
struct Scaling {
  Reals offsets;
  Reals spreads;
  double low = 0;
  double high = 1;

  static Scaling standardizing(Reals means, Reals deviations);
  static Scaling between(Reals minima, Reals maxima, double low, double high);

  Var apply_to(Var x, DType dtype) const;
  Var revert(Var y, DType dtype) const;
};

struct Normalizer {
  std::string kind;  // empty if there is none

  // By position. An input or an output without a scaling stays as it is.
  std::vector<std::optional<Scaling>> inputs;
  std::vector<std::optional<Scaling>> labels;

  const Scaling* of_input(size_t index) const;
  const Scaling* of_label(size_t index) const;
  bool clears_masked_steps() const { return !kind.empty() && !kind.starts_with("IMAGE_"); }
};

Normalizer read_normalizer(const SharedBytes& bytes, size_t input_count, size_t output_count);

}  // namespace graphrun::dl4j
