#include "ir/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

/// Leaves room to add a few such values without overflow.
constexpr int64_t kSaturated = std::numeric_limits<int64_t>::max() / 4;

/// Graded lexicographic order, in which long division ends.
bool comes_before(const Polynomial::Term& a, const Polynomial::Term& b) {
  if (a.variables.size() != b.variables.size()) return a.variables.size() > b.variables.size();
  return a.variables < b.variables;
}

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kSaturated : -kSaturated;
  return std::clamp(product, -kSaturated, kSaturated);
}

int64_t checked_coefficient(int64_t coefficient) {
  if (coefficient >= kSaturated || coefficient <= -kSaturated) fail_argument("a size is out of range");
  return coefficient;
}

}  // namespace

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) terms_.push_back({{}, checked_coefficient(constant)});
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::ranges::sort(terms, comes_before);
  for (Term& term : terms) {
    if (terms_.empty() || terms_.back().variables != term.variables) {
      terms_.push_back({std::move(term.variables), 0});
    }
    terms_.back().coefficient = checked_coefficient(terms_.back().coefficient + term.coefficient);
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

int64_t Polynomial::constant_term() const {
  return !terms_.empty() && terms_.back().variables.empty() ? terms_.back().coefficient : 0;
}

std::optional<int> Polynomial::as_variable() const {
  if (terms_.size() != 1 || terms_[0].coefficient != 1 || terms_[0].variables.size() != 1)
    return std::nullopt;
  return terms_[0].variables[0];
}

int64_t Polynomial::content() const {
  int64_t common = 0;
  for (const Term& term : terms_) common = std::gcd(common, term.coefficient);
  return common;
}

int64_t Polynomial::evaluate(std::span<const int64_t> variables) const {
  int64_t sum = 0;
  for (const Term& term : terms_) {
    int64_t product = term.coefficient;
    for (const int variable : term.variables) product = saturating_product(product, variables[variable]);
    sum = std::clamp(sum + product, -kSaturated, kSaturated);
  }
  return sum;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial::Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial::Term> terms;
  for (const Polynomial::Term& left : a.terms_) {
    for (const Polynomial::Term& right : b.terms_) {
      Polynomial::Term& term = terms.emplace_back();
      term.coefficient = checked_coefficient(saturating_product(left.coefficient, right.coefficient));
      std::ranges::merge(left.variables, right.variables, std::back_inserter(term.variables));
    }
  }
  return Polynomial(std::move(terms));
}

std::optional<Polynomial> Polynomial::divided_exactly(const Polynomial& divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  const Term& leading = divisor.terms_[0];
  Polynomial quotient;
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const Term& first = rest.terms_[0];
    if (first.coefficient % leading.coefficient != 0 ||
        !std::ranges::includes(first.variables, leading.variables))
      return std::nullopt;
    Term term{{}, first.coefficient / leading.coefficient};
    std::ranges::set_difference(first.variables, leading.variables, std::back_inserter(term.variables));
    const Polynomial step({term});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

std::string to_string(const Polynomial& polynomial) {
  std::string text;
  for (const auto& [variables, coefficient] : polynomial.terms()) {
    std::vector<std::string> factors;
    if (std::abs(coefficient) != 1 || variables.empty())
      factors.push_back(std::to_string(std::abs(coefficient)));
    for (const int variable : variables) factors.push_back(format("s{}", variable));
    if (text.empty()) {
      text = coefficient < 0 ? "-" : "";
    } else {
      text += coefficient < 0 ? " - " : " + ";
    }
    text += join(factors, "*");
  }
  return text.empty() ? "0" : text;
}

}  // namespace graphrun::ir
