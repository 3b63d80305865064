#pragma once

#include <cstdint>

#include "graph/shape.h"

namespace graphrun::ir {

/// Of a matmul's right operand; or of an attention's heads, where the columns are those of its values.
struct ProductSides {
  int64_t depth = 0;
  int64_t columns = 0;

  bool operator==(const ProductSides&) const = default;
};

/// Whether a convolution by these weights is a few filters of one plane, as for the edges of a grey image. In
/// f32 its tiles would be mostly empty.
inline bool filters_one_plane(const Shape& weights) {
  constexpr int64_t kMostFilters = 8;
  return weights.back() == 1 && weights.front() <= kMostFilters;
}

}  // namespace graphrun::ir
