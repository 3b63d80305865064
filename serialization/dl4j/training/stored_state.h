// coefficients.bin and updaterState.bin, which are each one vector without names or offsets.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "serialization/dl4j/training/translation.h"
#include "serialization/training/updaters.h"

namespace graphrun::dl4j {

/// None for statistics and for the arrays of a frozen layer.
std::optional<training::Updater> updater_of(const Parameter& parameter);

/// For each parameter, where each of its moments starts.
///
/// A block is a longest run of arrays with equal updaters, and may span layers. It stores the first moments
/// of all of its arrays, then all second ones: M[W0 b0 W1 b1] V[W0 b0 W1 b1].
struct MomentLayout {
  explicit MomentLayout(std::span<const Parameter> parameters);

  std::vector<Integers> offsets;
  int64_t size = 0;
};

/// A stored vector, parts of which are in the state.
class StoredVector {
 public:
  explicit StoredVector(Tensor elements) : elements_(std::move(elements)) {}

  /// Of moments that were not saved.
  static StoredVector fresh(std::span<const Parameter> parameters, const MomentLayout& layout, DType dtype);

  int64_t size() const { return elements_.size(); }
  Tensor part(int64_t offset, int64_t count) const;
  void place(size_t state_position, int64_t offset) { places_.emplace_back(state_position, offset); }

  /// The whole vector, with those parts from `state`.
  Tensor updated(std::span<const Tensor> state) const;

 private:
  Tensor elements_;
  std::vector<std::pair<size_t, int64_t>> places_;
};

}  // namespace graphrun::dl4j
