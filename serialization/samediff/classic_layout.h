#pragma once

#include <optional>

#include "graph/shape.h"

namespace graphrun::samediff {

/// ND4J's arrays describe themselves as [rank, extents..., strides..., flags, hint, order].
struct ClassicLayout {
  Shape shape;
  Integers strides;

  /// Nothing if `fields` are the plain extents that newer writers use instead.
  static std::optional<ClassicLayout> parse(const Integers& fields, int64_t buffer_elements);

  /// Of a row-major array of floats.
  static Integers fields_of(const TensorType& type);
};

}  // namespace graphrun::samediff
