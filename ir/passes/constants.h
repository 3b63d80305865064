// What passes can learn about constants.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"

namespace graphrun::ir {

/// The number in a splat: a one-element constant, perhaps under a broadcast.
std::optional<Scalar> splat_of(Value value);

/// Tells 0 from -0.
bool is_splat(Value value, double number);

/// Whether it is a broadcast or an iota, or a view of one: cheaper to compute than to read from a table.
bool is_generated(Value value);

/// Whether it is a small constant that needs no large one to evaluate.
bool is_at_hand(Value value);

/// The elements of a constant.
inline Tensor contents_of(Value value) { return value.builder->fold(value).value(); }

/// For each instruction, whether it depends on no parameter.
std::vector<bool> find_constants(const Function& function);

/// Bounds the finite elements of constants, reading each weight once and evaluating no view of it.
class Magnitudes {
 public:
  double largest(Value constant) { return largest(constant, 0); }

 private:
  double largest(Value constant, int depth);
  double bound(Value constant, int depth);

  std::unordered_map<Id, double> known_;
};

/// Whether a tensor with this largest magnitude can be held in a float dtype with neither overflow nor most
/// of it subnormal.
bool suits_range_of(DType dtype, double largest);

}  // namespace graphrun::ir
