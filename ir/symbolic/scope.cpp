#include "ir/symbolic/scope.h"

#include <algorithm>
#include <numeric>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

using ConditionKind = Guards::Condition::Kind;

/// Strides shrink a typical length to nothing, yet what is left of a real input, such as the frames of a
/// clip, is seldom shorter than this.
constexpr int64_t kLeastTypicalQuotient = 16;

}  // namespace

SizeScope::SizeScope(std::span<const Symbol> symbols) : symbol_count_(static_cast<int>(symbols.size())) {
  for (const Symbol& symbol : symbols) {
    examples_.push_back(symbol.example);
    typicals_.push_back(symbol.typical);
    lower_bounds_.push_back(kLeastSymbol);
  }
}

Dim SizeScope::dim_of(Spelling spelling, const auto& owner_of_scope) {
  Dim dim = spelling.value;
  if (spelling.form != nullptr) dim.form_ = {owner_of_scope, spelling.form};
  return dim;
}

Dim SizeScope::symbol(int number) {
  const std::lock_guard lock(mutex_);
  return dim_of(spelling_of(resolved(Polynomial::variable(number))), shared_from_this());
}

SizeScope::Spelling SizeScope::spelling_of(Polynomial polynomial) {
  if (polynomial.is_constant()) return {nullptr, polynomial.constant_term()};
  const auto [entry, is_new] = forms_.try_emplace(std::move(polynomial));
  auto& [known, form] = *entry;
  if (is_new) form = {&known, this, known.evaluate(examples_), known.evaluate(typicals_)};
  return {&form, form.typical};
}

size_t SizeScope::QueryHash::operator()(const Query& query) const noexcept {
  auto hash = static_cast<size_t>(query.question);
  for (const Spelling& size : {query.a, query.b})
    hash = (hash ^ reinterpret_cast<uintptr_t>(size.form) ^ static_cast<size_t>(size.value)) *
           0x9e3779b97f4a7c15;
  return hash;
}

std::optional<Dim> SizeScope::ask(Question question, const Dim& a, const Dim& b) {
  const std::shared_ptr<const Dim::Form>& varying = (a.is_static() ? b : a).form_;
  SizeScope& scope = *varying->scope;
  const std::lock_guard lock(scope.mutex_);
  const Query query{question, {a.form_.get(), a.value_}, {b.form_.get(), b.value_}};
  auto found = scope.answers_.find(query);
  if (found == scope.answers_.end()) {
    std::optional<Polynomial> answer = scope.work_out(question, a.polynomial(), b.polynomial());
    found = scope.answers_.try_emplace(query).first;
    if (answer) found->second = scope.spelling_of(std::move(*answer));
  }
  if (!found->second) return std::nullopt;
  return dim_of(*found->second, varying);
}

std::optional<Polynomial> SizeScope::work_out(Question question, const Polynomial& a, const Polynomial& b) {
  switch (question) {
    case Question::Sum: return a + b;
    case Question::Product: return a * b;
    case Question::Quotient: return quotient(a, b);
    case Question::ExactQuotient: return a.divided_exactly(b);
    case Question::AlwaysAtMost: return Polynomial(is_never_negative(b - a) ? 1 : 0);
    case Question::AtMost: return Polynomial(guard_not_negative(b - a) ? 1 : 0);
    case Question::Equal: break;
  }
  return Polynomial(guard_zero(a - b) ? 1 : 0);
}

int SizeScope::free_symbol_count() const {
  const std::lock_guard lock(mutex_);
  return symbol_count_ - static_cast<int>(replacements_.size());
}

void SizeScope::fix_all() {
  const std::lock_guard lock(mutex_);
  for (int symbol = 0; symbol < symbol_count_; ++symbol) replace(symbol, examples_[symbol]);
}

Guards SizeScope::guards() const {
  const std::lock_guard lock(mutex_);
  return {symbol_count_, quotients_, {conditions_.begin(), conditions_.end()}};
}

Polynomial SizeScope::resolved(const Polynomial& polynomial) {
  const auto resolve = [&](int variable) {
    if (variable >= symbol_count_) {
      const Guards::Quotient parts = quotients_[variable - symbol_count_];
      return quotient(resolved(parts.dividend), resolved(parts.divisor));
    }
    const auto found = replacements_.find(variable);
    return found == replacements_.end() ? Polynomial::variable(variable) : resolved(found->second);
  };
  Polynomial sum;
  for (const auto& [variables, coefficient] : polynomial.terms()) {
    Polynomial product = coefficient;
    for (const int variable : variables) product = product * resolve(variable);
    sum = sum + product;
  }
  return sum;
}

std::set<int> SizeScope::symbols_in(const Polynomial& polynomial) const {
  std::set<int> symbols;
  for (const Polynomial::Term& term : polynomial.terms()) {
    for (const int variable : term.variables) {
      if (variable < symbol_count_) {
        symbols.insert(variable);
        continue;
      }
      symbols.merge(symbols_in(quotients_[variable - symbol_count_].dividend));
      symbols.merge(symbols_in(quotients_[variable - symbol_count_].divisor));
    }
  }
  return symbols;
}

Polynomial SizeScope::quotient(const Polynomial& dividend, const Polynomial& divisor) {
  if (!guard_not_negative(divisor - 1)) fail_argument("a size is divided by {}", divisor.evaluate(examples_));
  if (const std::optional<Polynomial> exact = dividend.divided_exactly(divisor)) return *exact;
  if (divisor.is_constant()) return quotient_by_number(dividend, divisor.constant_term());
  if (!guard_not_negative(dividend)) return quotient(divisor - 1 - dividend, divisor) * -1;
  // As with the largest index of a run of whole rows.
  if (const std::optional<Polynomial> rows = (dividend + 1).divided_exactly(divisor)) return *rows - 1;
  if (is_never_negative(divisor - 1 - dividend)) return 0;
  return quotient_variable({dividend, divisor});
}

/// Takes out all that divides, so that equal sizes have one spelling: (s0 - 1) / 2 + 1 is (s0 + 1) / 2.
Polynomial SizeScope::quotient_by_number(const Polynomial& dividend, int64_t divisor) {
  std::vector<Polynomial::Term> whole = dividend.terms();
  for (Polynomial::Term& term : whole) term.coefficient = floor_div(term.coefficient, divisor);
  const Polynomial taken(std::move(whole));
  const Polynomial rest = dividend - taken * divisor;
  if (rest.is_constant()) return taken;

  const int64_t constant = rest.constant_term();
  const Polynomial varying = rest - constant;
  if (const int64_t common = std::gcd(varying.content(), divisor); common > 1)
    return taken + quotient_by_number(*varying.divided_exactly(common) + constant / common, divisor / common);
  if (const std::optional<int> variable = varying.as_variable(); variable && *variable >= symbol_count_) {
    const Guards::Quotient inner = quotients_[*variable - symbol_count_];
    return taken + quotient(inner.dividend + inner.divisor * constant, inner.divisor * divisor);
  }
  return taken + quotient_variable({rest, divisor});
}

Polynomial SizeScope::quotient_variable(Guards::Quotient quotient) {
  const auto position = static_cast<size_t>(std::ranges::find(quotients_, quotient) - quotients_.begin());
  if (position == quotients_.size()) {
    const auto value_at = [&](const Integers& variables) {
      return quotient.dividend.evaluate(variables) /
             std::max<int64_t>(quotient.divisor.evaluate(variables), 1);
    };
    examples_.push_back(value_at(examples_));
    typicals_.push_back(std::max(value_at(typicals_), kLeastTypicalQuotient));
    lower_bounds_.push_back(quotient.divisor.is_constant() ? value_at(lower_bounds_) : 0);
    quotients_.push_back(std::move(quotient));
  }
  return Polynomial::variable(symbol_count_ + static_cast<int>(position));
}

/// Counts each variable from its lower bound, after which no coefficient may be negative.
bool SizeScope::is_never_negative(const Polynomial& value) const {
  const auto adds = [](const Polynomial::Term& term) { return term.coefficient >= 0; };
  if (std::ranges::all_of(value.terms(), adds)) return true;
  if (value.evaluate(lower_bounds_) < 0) return false;
  Polynomial shifted;
  for (const auto& [variables, coefficient] : value.terms()) {
    Polynomial product = coefficient;
    for (const int variable : variables)
      product = product * (Polynomial::variable(variable) + lower_bounds_[variable]);
    shifted = shifted + product;
  }
  return std::ranges::all_of(shifted.terms(), adds);
}

bool SizeScope::guard_not_negative(const Polynomial& value) {
  const bool holds = value.evaluate(examples_) >= 0;
  const Polynomial fact = holds ? value : Polynomial(-1) - value;
  if (is_never_negative(fact)) return holds;
  conditions_.insert({ConditionKind::NotNegative, fact});
  const Polynomial::Term& first = fact.terms()[0];
  const bool bounds_one_variable = first.variables.size() == 1 && first.coefficient > 0 &&
                                   fact.terms().size() == 2 && fact.constant_term() < 0;
  if (bounds_one_variable) {
    lower_bounds_[first.variables[0]] = ceil_div(-fact.constant_term(), first.coefficient);
    answers_.clear();
  }
  return holds;
}

bool SizeScope::guard_zero(const Polynomial& value) {
  const bool holds = value.evaluate(examples_) == 0;
  if (value.is_constant() || is_never_negative(value - 1) || is_never_negative(Polynomial(-1) - value))
    return holds;
  conditions_.insert({holds ? ConditionKind::Zero : ConditionKind::NotZero, value});
  return holds;
}

void SizeScope::replace(int symbol, const Polynomial& value) {
  conditions_.insert({ConditionKind::Zero, Polynomial::variable(symbol) - value});
  replacements_[symbol] = value;
}

void SizeScope::fix(const Polynomial& value) {
  for (const int symbol : symbols_in(value)) replace(symbol, examples_[symbol]);
  throw Replan{.fixes_sizes = true};
}

void SizeScope::merge(const Polynomial& a, const Polynomial& b) {
  const std::optional<int> symbol = a.as_variable();
  if (!symbol || *symbol >= symbol_count_ || replacements_.contains(*symbol) ||
      symbols_in(b).contains(*symbol))
    return;
  replace(*symbol, b);
  throw Replan{};
}

}  // namespace graphrun::ir
