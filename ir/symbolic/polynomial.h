// Polynomials with integer coefficients over numbered variables.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace graphrun::ir {

class Polynomial {
 public:
  struct Term {
    std::vector<int> variables;  // ascending, each as often as its power
    int64_t coefficient = 0;

    auto operator<=>(const Term&) const = default;
  };

  Polynomial(int64_t constant = 0);
  explicit Polynomial(std::vector<Term> terms);
  static Polynomial variable(int number) { return Polynomial({Term{{number}, 1}}); }

  /// Highest degree first, and none with a coefficient of 0.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty() || terms_[0].variables.empty(); }
  int64_t constant_term() const;

  /// The number of the variable, if this is one and nothing more.
  std::optional<int> as_variable() const;

  /// The greatest common divisor of the coefficients.
  int64_t content() const;

  /// Saturates, so that absurd sizes fail a guard instead of wrapping into range.
  int64_t evaluate(std::span<const int64_t> variables) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }

  /// Nothing if there would be a remainder.
  std::optional<Polynomial> divided_exactly(const Polynomial& divisor) const;

  auto operator<=>(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

/// "64*s0*s1 + 3"
std::string to_string(const Polynomial& polynomial);

}  // namespace graphrun::ir
