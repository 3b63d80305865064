// What a plan assumes of the sizes that it is run with.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/shape.h"
#include "ir/symbolic/polynomial.h"

namespace graphrun::ir {

/// The variables of a plan's polynomials are its symbols, whose values a run supplies, and then quotients.
struct Guards {
  struct Quotient {
    Polynomial dividend;  // of earlier variables, as the divisor is
    Polynomial divisor;

    auto operator<=>(const Quotient&) const = default;
  };

  struct Condition {
    enum class Kind : uint8_t { Zero, NotZero, NotNegative };

    Kind kind;
    Polynomial value;

    bool holds(std::span<const int64_t> variables) const;
    auto operator<=>(const Condition&) const = default;
  };

  int symbol_count = 0;
  std::vector<Quotient> quotients;
  std::vector<Condition> conditions;

  /// Whether the plan serves these symbols. If so, `sizes` holds all variables, for Dim::evaluate.
  bool admit(std::span<const int64_t> symbols, Integers& sizes) const;
};

}  // namespace graphrun::ir
