#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>

#include "graph/shape.h"
#include "ir/dim.h"
#include "ir/primitive.h"
#include "ir/settings.h"

namespace graphrun::ir {

/// The sizes of an operation that only a run can give. Where the type or a setting would hold one, it has
/// kUnknownDim. Each list is empty if all of it is static.
struct RunTimeSizes {
  Dims shape;
  Dims offsets;

  bool operator==(const RunTimeSizes&) const = default;
};

/// What is computed, apart from the operands that it is computed on.
struct Operation {
  Primitive primitive = Primitive::Parameter;
  TensorType type;
  Settings settings;
  HeadSettings head_settings;
  RunTimeSizes run_time;

  bool is_static() const { return run_time.shape.empty() && run_time.offsets.empty(); }

  Dims dims() const { return run_time.shape.empty() ? Dims(type.shape) : run_time.shape; }
  Operation& set_dims(const Dims& dims);

  /// The settings that may vary: `starts`, or a pad's `before` and then its `after`.
  Dims offsets() const;
  Operation& set_offsets(const Dims& offsets);

  /// A head's settings: `conv.as<ConvSettings>().groups`.
  template <class T>
  const T& as() const {
    return std::get<T>(head_settings.any());
  }

  bool operator==(const Operation&) const = default;
};

/// Whether they are spelled alike.
inline bool same_shape(const Operation& a, const Operation& b) {
  return a.type.shape == b.type.shape && a.run_time.shape == b.run_time.shape;
}

/// The static operation that it is in one run.
Operation bound(Operation operation, Sizes sizes);

/// The type that a static `operation` gives for these operands; fails if they do not suit it. What operands
/// cannot tell (the shape of a reshape, broadcast, slice or iota, the dtype of a conversion) is read from its
/// type.
TensorType result_type(const Operation& operation, std::span<const TensorType> operands);

/// The number of positions of a window of `size` taps in `extent` elements; 0 if it does not fit.
int64_t window_count(int64_t extent, int64_t size, int64_t stride, int64_t dilation);

/// How a reduce, scan or scatter joins values. Other primitives have none.
std::optional<Combiner> combiner_of(const Operation& operation);
void set_combiner(Operation& operation, Combiner combiner);

/// "reduce.sum"
std::string name_of(const Operation& operation);

/// The settings that differ from their defaults, each after a space: " axes=[1]".
std::string settings_text(const Operation& operation);

}  // namespace graphrun::ir
