// Follows the arithmetic that models do on shapes, so that Shape, Gather, Concat, Reshape needs no run.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/builder.h"

namespace graphrun::ir {

class SizeValues {
 public:
  /// Enough for the paddings of the highest rank.
  static constexpr int64_t kMostElements = 64;

  /// The elements in row-major order, if each is a whole number that follows from sizes and constants alone.
  /// Comparisons among them become guards.
  const std::optional<Dims>& elements_of(Value value) { return elements_of(value, 0); }

  /// A constant in place of a value that only selects fixed sizes from a shape; otherwise the value.
  Value folded(Value value);

 private:
  const std::optional<Dims>& elements_of(Value value, int depth);
  std::optional<Dims> evaluate(Value value, int depth);
  std::optional<Dims> rounded_quotient(Value rounding, int depth);

  std::unordered_map<Id, std::optional<Dims>> known_;
};

/// The inverse: a tensor of these elements.
Value tensor_of_sizes(Builder& builder, const TensorType& type, const Dims& elements);

}  // namespace graphrun::ir
