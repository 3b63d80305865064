#pragma once

#include <memory>
#include <vector>

#include "graph/hash.h"
#include "graph/tensor.h"
#include "ir/operation.h"

namespace graphrun::ir {

/// A tensor known at compile time, with a key that identifies its contents.
///
/// Folding a large constant records the recipe instead of following it. Every plan of a model then arrives
/// at the same key for, say, a transposed weight, so a device evaluates and keeps it once.
class Constant {
 public:
  /// Up to this many elements, constants are evaluated at once and keyed by their bytes.
  static constexpr int64_t kSmall = 4096;

  explicit Constant(Tensor value);

  /// Keyed by its address if large, so it must outlive every use of its key. It may be unaligned.
  static Constant weight(Tensor value);

  static Constant computed(const Operation& operation, std::vector<Constant> operands);

  const TensorType& type() const;
  Hash key() const;

  /// Evaluates the recipe, if there is one, on every call. Weights in a mapped file stay in memory only while
  /// the result does.
  Tensor value() const;

  /// Null if there is only a recipe, or an unaligned weight.
  const Tensor* evaluated() const;

  /// Of its finite elements. It is worked out once for all copies of this.
  double largest_magnitude() const;

  /// The matrix of which this is the transpose; null unless its recipe says so.
  const Constant* untransposed() const;

 private:
  struct Recipe;
  explicit Constant(Recipe recipe);

  std::shared_ptr<const Recipe> recipe_;
};

}  // namespace graphrun::ir
