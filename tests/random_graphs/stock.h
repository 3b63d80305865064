#pragma once

#include <vector>

#include "ir/builder.h"
#include "tests/support/dice.h"

namespace graphrun::test {

/// The values of a random graph so far, and the source of new operands.
class Stock {
 public:
  explicit Stock(Dice& dice);

  DType any_dtype();
  Shape any_shape();

  /// Another shape with as many elements.
  Shape regrouped(const Shape& shape);

  /// A new parameter or constant.
  ir::Value leaf(const TensorType& type);
  ir::Value leaf(Tensor contents);

  /// An earlier value that can be given this type, or a view of a new leaf.
  ir::Value of_type(const TensorType& type);

  /// Something that broadcasts against x.
  ir::Value beside(ir::Value x);

  /// An earlier value, most often the last.
  ir::Value recent();

  /// Offers it to later steps, unless it is too large.
  void keep(ir::Value value);

  ir::Builder builder;
  std::vector<Tensor> arguments;
  ir::Values values;

 private:
  Tensor contents(const TensorType& type);
  Scalar special_value(DType dtype);

  Dice& dice_;
  const bool has_special_values_;
};

}  // namespace graphrun::test
