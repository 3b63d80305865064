#pragma once

#include <utility>
#include <vector>

#include "ir/builder.h"

namespace graphrun::ir {

/// The sum of the gradients that a value's uses pass back.
///
/// An unrolled loop slices its input and multiplies by its weights once in each step. Summed as they come,
/// those gradients would cost a whole padded tensor, and a small product, for each step. So slices are
/// gathered into a concat, and products into one product.
class Adjoint {
 public:
  /// A null value adds nothing.
  void add(Value gradient);

  /// For the elements from `start` on along `axis`.
  void add_slice(int64_t axis, int64_t start, Value gradient);

  /// The transpose of `left` times `right`.
  void add_product(Value left, Value right) { products_.emplace_back(left, right); }
  std::vector<std::pair<Value, Value>> take_products() { return std::exchange(products_, {}); }

  bool is_empty() const { return !dense_ && slices_.empty() && products_.empty(); }

  /// It must not be empty. `x` is the value whose gradient it is.
  Value total(Value x);

 private:
  struct Slice {
    int64_t axis = 0;
    int64_t start = 0;
    Value gradient;
  };

  Value take_disjoint_slices(Value x);

  Value dense_;
  std::vector<Slice> slices_;
  std::vector<std::pair<Value, Value>> products_;
};

}  // namespace graphrun::ir
