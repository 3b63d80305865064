// Finds the part of an attention's mask that only says which keys are near enough to a query.
//
//   %1 = le (iota along keys), (iota along queries)
//   %2 = select (and %1, %padding), 0, -inf        =>      %2 = select %padding, 0, -inf
//   %3 = attention %q, %k, %v, %2                          %3 = attention %q, %k, %v, %2 after=0
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/passes/rewriter.h"

namespace graphrun::ir {

/// The operands of an attention, each [batch..., queries, keys] or null.
struct AttentionMask {
  Value bias;
  Value seen;
};

/// A matrix that has one value where lowest <= column - row <= highest, and another elsewhere.
struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;
  float outside = 0;
};

class WindowFinder {
 public:
  explicit WindowFinder(Rewriter& rewriter) : rewriter_(rewriter) {}

  /// Sets the window, and returns what is left of the mask.
  AttentionMask extract(const AttentionMask& mask, AttentionSettings& settings);

  /// Of a constant that is `inside` along its diagonal. Layers share their mask, so it is read once.
  const std::optional<Band>& band_of(Value constant, float inside);

 private:
  Rewriter& rewriter_;
  std::unordered_map<Id, std::optional<Band>> bands_[2];
};

}  // namespace graphrun::ir
