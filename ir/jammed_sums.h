// Sums that load the same vectors are taken a few at a time on a CPU. Passes count on that, and its schedule
// does it.
#pragma once

#include <cstdint>

namespace graphrun::ir {

/// With two vectors each, so many keep the multipliers busy.
inline constexpr int64_t kMostJammedSums = 5;

/// How many at a time, of `count`.
constexpr int64_t jammed_sums(int64_t count) {
  int64_t together = kMostJammedSums;
  while (count % together != 0) --together;
  return together;
}

}  // namespace graphrun::ir
