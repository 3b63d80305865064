#pragma once

#include <optional>
#include <span>
#include <string>

#include "graph/shape.h"
#include "ir/primitive.h"

namespace graphrun::ir {

/// The static settings of a primitive. ir/primitive.h says which ones each uses; the rest keep their
/// defaults.
struct Settings {
  Integers axes;
  Integers starts;
  Integers sizes;
  Integers strides;
  Integers dilations;
  Integers before;
  Integers after;
  int64_t index = 0;
  int64_t groups = 1;
  double scale = 1;
  Combiner combiner = Combiner::Sum;
  std::optional<DType> accuracy;
  std::string message;

  bool operator==(const Settings&) const = default;
};

/// What is computed, apart from the operands that it is computed on.
struct Operation {
  Primitive primitive = Primitive::Parameter;
  TensorType type;
  Settings settings;

  bool operator==(const Operation&) const = default;
};

/// The type that `operation` gives for these operands; fails if they do not suit it. What operands cannot
/// tell (the shape of a reshape, broadcast, slice or iota, the dtype of a conversion) is read from its type.
TensorType result_type(const Operation& operation, std::span<const TensorType> operands);

/// The number of positions of a window of `size` taps in `extent` elements; 0 if it does not fit.
int64_t window_count(int64_t extent, int64_t size, int64_t stride, int64_t dilation);

/// "reduce.sum"
std::string name_of(const Operation& operation);

/// The settings that differ from their defaults, each after a space: " axes=[1]".
std::string settings_text(const Operation& operation);

}  // namespace graphrun::ir
