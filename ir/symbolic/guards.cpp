#include "ir/symbolic/guards.h"

#include <algorithm>

namespace graphrun::ir {

bool Guards::Condition::holds(std::span<const int64_t> variables) const {
  const int64_t number = value.evaluate(variables);
  switch (kind) {
    case Kind::Zero: return number == 0;
    case Kind::NotZero: return number != 0;
    case Kind::NotNegative: break;
  }
  return number >= 0;
}

bool Guards::admit(std::span<const int64_t> symbols, Integers& sizes) const {
  sizes.assign(symbols.begin(), symbols.end());
  for (const auto& [dividend, divisor] : quotients) {
    // A divisor below 1 fails a condition too.
    sizes.push_back(dividend.evaluate(sizes) / std::max<int64_t>(divisor.evaluate(sizes), 1));
  }
  return std::ranges::all_of(conditions, [&](const Condition& condition) { return condition.holds(sizes); });
}

}  // namespace graphrun::ir
