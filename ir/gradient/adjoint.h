#pragma once

#include <vector>

#include "ir/builder.h"

namespace graphrun::ir {

/// The sum of the gradients that a value's uses pass back.
///
/// A recurrent layer slices its input and multiplies by its weights once in each step. Summed as they come,
/// those gradients would cost a whole padded tensor, and a small product, for each step. So slices are
/// gathered into a concat, and products into one product.
class Adjoint {
 public:
  /// A null value adds nothing.
  void add(Value gradient);

  /// For the elements from `start` on along `axis`.
  void add_slice(int64_t axis, int64_t start, Value gradient);

  /// The transpose of `left` times `right`.
  void add_product(Value left, Value right);

  /// Takes over the products of the transposed matrix. They then come out in this one's layout, and an update
  /// that is fused with them reads and writes in order.
  void take_products_of_transpose(Adjoint& transposed);

  bool is_empty() const { return !dense_ && slices_.empty() && lefts_.empty(); }

  /// It must not be empty.
  Value total(const TensorType& type);

 private:
  struct Slice {
    int64_t axis = 0;
    int64_t start = 0;
    Value gradient;
  };

  Value take_disjoint_slices(const TensorType& type);

  Value dense_;
  std::vector<Slice> slices_;
  Values lefts_;
  Values rights_;
};

}  // namespace graphrun::ir
