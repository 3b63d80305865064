#pragma once

#include <cstdint>

namespace graphrun::ir {

struct Value;

/// What it would take the interpreter to evaluate a value that depends on no parameter. The interpreter is
/// slow and stores every intermediate, so it gets only work in proportion to the model's own constants, such
/// as rearranging a weight. The rest is left to kernels.
struct FoldingCost {
  int64_t sources = 0;  // elements of the constants that the value is made of
  int64_t largest = 0;  // elements of the largest value on the way
  double longest = 0;   // steps of the longest instruction on the way

  /// Of the value's own instruction.
  static FoldingCost of(Value value);

  void include(const FoldingCost& operand);
  bool is_cheap() const;
};

}  // namespace graphrun::ir
