// The symbols of one stage while it is planned, and all that planning has assumed of them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>

#include "ir/dim.h"
#include "ir/symbolic/guards.h"

namespace graphrun::ir {

/// A scope has one for each polynomial that it has met.
struct Dim::Form {
  const Polynomial* polynomial;
  SizeScope* scope;
  int64_t example;
  int64_t typical;
};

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

  enum class Question : uint8_t { Sum, Product, Quotient, ExactQuotient, AlwaysAtMost, AtMost, Equal };

  /// A Dim that does not keep the scope alive.
  struct Spelling {
    const Dim::Form* form;
    int64_t value;

    bool operator==(const Spelling&) const = default;
  };

  struct Query {
    Question question;
    Spelling a;
    Spelling b;

    bool operator==(const Query&) const = default;
  };

  struct QueryHash {
    size_t operator()(const Query& query) const noexcept;
  };

  /// One of the two must vary. Yes and no are 1 and 0. A model's layers ask the same few questions over and
  /// over, so each is worked out once.
  static std::optional<Dim> ask(Question question, const Dim& a, const Dim& b);
  std::optional<Polynomial> work_out(Question question, const Polynomial& a, const Polynomial& b);
  Spelling spelling_of(Polynomial polynomial);
  static Dim dim_of(Spelling spelling, const auto& owner_of_scope);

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
  std::map<Polynomial, Dim::Form> forms_;
  std::unordered_map<Query, std::optional<Spelling>, QueryHash> answers_;  // under the present lower bounds

  // For each variable.
  Integers examples_;
  Integers typicals_;
  Integers lower_bounds_;
};

}  // namespace graphrun::ir
