#pragma once

#include <string>
#include <string_view>

#include "graph/tensor.h"

namespace graphrun {

/// The JSON text of a tensor's elements: a number, a bool, or nested arrays of them. NaN, Infinity and
/// -Infinity may be bare, as Python writes them, or in quotes. The elements go straight into the tensor,
/// since a tree of them would take thirty times the memory of their text.
class JsonElements {
 public:
  /// Fails unless the arrays are rectangular. `text` must outlive this.
  explicit JsonElements(std::string_view text);

  /// As the arrays nest.
  const Shape& shape() const { return shape_; }

  /// The first of bool, i64, u64 and f64 that holds every element as it is written.
  DType natural_dtype() const;

  /// The message for an element that a dtype cannot hold, given as it is written.
  using DescribeMisfit = std::string (*)(int64_t position, std::string_view word, DType dtype);

  /// The elements must be flat, or nest as `type` does. Numbers round to a float dtype; any other change of
  /// value, overflow to infinity included, is an error that names the element.
  Tensor read(const TensorType& type, DescribeMisfit describe = describe_misfit) const;

 private:
  static std::string describe_misfit(int64_t position, std::string_view word, DType dtype);

  std::string_view text_;
  Shape shape_;
};

}  // namespace graphrun
