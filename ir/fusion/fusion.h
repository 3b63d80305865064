// Decides which values exist in memory, and which instructions share a kernel.
//
// First every value is either stored or inlined into what reads it, which gives one group for each stored
// value. Then each group absorbs those that feed it, for as long as the target accepts the result.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

namespace graphrun::ir {

/// The instructions of one kernel.
struct Group {
  struct Output {
    Id value;
    Id buffer;  // the value itself, or a concat or an update of which it is a piece
    Dim start;  // of that piece, along their axis
  };

  std::vector<Id> members;  // ascending; views and other free instructions may be in several groups
  std::vector<Id> once;     // the members that must be computed only once for each of their elements
  std::vector<Output> outputs;
};

/// Elements of a stored value, addressed by strides.
struct View {
  Id base;
  int64_t offset = 0;
  Integers strides;  // 0 on axes of size 1; where they vary, Dims::least_aligned
  Dims exact_strides;
};

/// Follows the chain of views that ends in `value`, while `may_follow` them. Nothing if it needs more than
/// strides, or if its offset varies.
std::optional<View> view_of(const Function& function, Id value, const std::function<bool(Id)>& may_follow);

/// For cost models.
int64_t typical_size(const Operation& operation);

struct FusionRules {
  bool enabled = true;

  /// Whether a linear resize takes two axes at once, and so interpolates along the first repeatedly.
  bool repeats_interpolations = false;

  /// Whether sampled rows are made contiguous even if each is read only once, and stay so in the result.
  bool gathers_slowly = false;

  /// Whether a matmul or an attention can read its operand number `operand` through this view.
  std::function<bool(const Function&, Id consumer, size_t operand, const View&)> reads_in_place;

  /// Why the group cannot be one kernel; empty if it can.
  std::function<std::string(const Function&, const Group&)> objection;
};

struct FusedFunction {
  Function function;          // with copies added, so that each result has a buffer of its own
  std::vector<Group> groups;  // in an order in which they can run
};

FusedFunction fuse(Function function, const FusionRules& rules);

}  // namespace graphrun::ir
