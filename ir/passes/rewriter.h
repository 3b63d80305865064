// What every pass is built on: one walk over a function that copies it, simplifying as it goes.
#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"

namespace graphrun::ir {

class Rewriter {
 public:
  /// Sees the copy of each instruction, which reads the already rewritten operands, and the original's id.
  /// Gives a value of the same type to stand in for it, or none. That value is simplified afterwards, so a
  /// rule may leave transposes that cancel and arithmetic on constants behind.
  using Rule = std::function<Value(Value copy, Id original)>;

  explicit Rewriter(const Function& function);

  /// May be called once.
  Function run(const Rule& rule);

  /// What stands for a value of the original. One that the walk has not reached must be constant.
  Value rewritten(Id original);

  Value simplified(Value value) { return simplified(value, 0); }

 private:
  Value copy(Id original);
  Value simplified(Value value, int depth);

  const Function& function_;
  Builder builder_;
  Values parameters_;
  Values rewritten_;   // by the original's ids
  Values simplified_;  // by the builder's ids
};

inline Function rewrite(const Function& function, const Rewriter::Rule& rule) {
  return Rewriter(function).run(rule);
}

/// Lets a pass return at once from a function that has nothing for it.
bool has_primitive(const Function& function, Primitive primitive);

Values operands_of(Value value);

/// The operation of `value`, applied to other operands.
Value with_operands(Value value, const Values& operands);

}  // namespace graphrun::ir
