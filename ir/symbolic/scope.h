// The symbols of one stage while it is planned, and all that planning has assumed of them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "ir/dim.h"
#include "ir/symbolic/guards.h"

namespace graphrun::ir {

/// A question about sizes is answered for the example, which is the run that asked for the plan, and the
/// answer becomes a guard. Nothing else reads the example. So any run that passes the guards would have made
/// the same plan, and no result depends on the runs before it. Thread-safe.
class SizeScope : public std::enable_shared_from_this<SizeScope> {
 public:
  /// Sizes 0 and 1 change what ops mean, so they are never symbols.
  static constexpr int64_t kLeastSymbol = 2;

  struct Symbol {
    int64_t example = kLeastSymbol;
    int64_t typical = kLeastSymbol;  // what cost models are told
  };

  explicit SizeScope(std::span<const Symbol> symbols);

  /// The symbol itself, or what it has been found to be.
  Dim symbol(int number);

  /// Those that are neither fixed nor known from others.
  int free_symbol_count() const;

  /// Ties every symbol to its example.
  void fix_all();

  Guards guards() const;

 private:
  friend class Dim;
  friend bool always_at_most(const Dim& a, const Dim& b);
  friend bool guard_at_most(const Dim& a, const Dim& b);
  friend bool guard_equal(const Dim& a, const Dim& b);
  friend bool unify(const Dim& a, const Dim& b);

  Dim dim_of(Polynomial polynomial);
  Polynomial quotient(const Polynomial& dividend, const Polynomial& divisor);
  Polynomial quotient_by_number(const Polynomial& dividend, int64_t divisor);
  Polynomial quotient_variable(Guards::Quotient quotient);
  Polynomial resolved(const Polynomial& polynomial);
  std::set<int> symbols_in(const Polynomial& polynomial) const;

  bool is_never_negative(const Polynomial& value) const;
  bool guard_not_negative(const Polynomial& value);
  bool guard_zero(const Polynomial& value);
  void replace(int symbol, const Polynomial& value);
  [[noreturn]] void fix(const Polynomial& value);

  /// Replaces one by the other if it is a symbol of which the other knows nothing.
  void merge(const Polynomial& a, const Polynomial& b);

  mutable std::recursive_mutex mutex_;
  const int symbol_count_;
  std::vector<Guards::Quotient> quotients_;
  std::set<Guards::Condition> conditions_;
  std::map<int, Polynomial> replacements_;

  // For each variable.
  Integers examples_;
  Integers typicals_;
  Integers lower_bounds_;
};

}  // namespace graphrun::ir
