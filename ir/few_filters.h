// Convolutions of so few filters that they take no tiles. Passes leave them alone, counting on the back ends.
// Weights are [filters, taps..., channels].
#pragma once

#include "graph/shape.h"

namespace graphrun::ir {

/// So many channels or filters are transposed by shuffles, should a neighbour have them last.
inline constexpr int64_t kFewPlanes = 5;

/// A CPU convolves by it with pixels along its vectors.
inline bool is_lone_filter(const Shape& weights) { return weights.front() == 1 && weights.back() <= 2; }

/// As for the edges of a grey image. In f32, a GPU's tiles would be mostly empty.
inline bool filters_one_plane(const Shape& weights) {
  constexpr int64_t kMostFilters = 8;
  return weights.back() == 1 && weights.front() <= kMostFilters;
}

}  // namespace graphrun::ir
