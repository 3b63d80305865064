#pragma once

#include <map>
#include <utility>
#include <vector>

#include "ir/gradient/adjoint.h"

namespace graphrun::ir {

/// Gradients on their way back through instructions, which must be visited from the last to the first.
class ReverseSweep {
 public:
  /// `is_active` says of each value whether it changes with a target.
  explicit ReverseSweep(const std::vector<bool>& is_active) : is_active_(is_active) {}

  /// For the same values, but with no gradients yet.
  ReverseSweep fresh() const { return ReverseSweep(is_active_); }

  bool is_active(Value x) const { return x.id < std::ssize(is_active_) && is_active_[x.id]; }

  /// Does nothing unless x is active.
  void add(Value x, Value gradient);
  void add_product(Value x, Value left, Value right) { sums_[x.id].add_product(left, right); }

  /// The sum of what x has been given, which is then forgotten; null if there is none.
  Value take(Value x);

  /// Hands y's gradient on to its operands, and returns it. That of a parameter is left for take().
  Value pass_back(Value y);

  /// All that has been neither taken nor passed back.
  std::map<Id, Adjoint> take_rest() { return std::exchange(sums_, {}); }

 private:
  const std::vector<bool>& is_active_;
  std::map<Id, Adjoint> sums_;
};

}  // namespace graphrun::ir
