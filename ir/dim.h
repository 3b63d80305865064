// A size, a stride or an offset that may be known only at run time.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/shape.h"

namespace graphrun::ir {

class Polynomial;
class SizeScope;

/// The values of a plan's variables in one run: see Guards.
using Sizes = std::span<const int64_t>;

/// Thrown when a symbol turns out to be a number, or to follow from others. Planning starts again, knowing
/// that.
struct Replan {
  bool fixes_sizes = false;  // the plan will serve only the example's value of some symbol
  std::string culprit;       // the node or the pass that needed that
};

constexpr int64_t floor_div(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

/// A number, or a polynomial in a stage's symbols and their quotients. Two are equal if they are spelled
/// alike, so `dim == 1` asks whether it is 1 in every run. The functions below ask about the run at hand.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}

  bool is_static() const { return form_ == nullptr; }

  /// The number. If there is none yet, the symbols that it depends on are fixed and Replan is thrown.
  int64_t fixed() const { return is_static() ? value_ : fix(); }

  /// For cost models alone. It is the same whichever run asked for the plan.
  int64_t typical() const { return value_; }

  /// In the run that asked for the plan. It may decide whether planning fails, and nothing else.
  int64_t example() const;

  int64_t evaluate(Sizes sizes) const { return is_static() ? value_ : evaluate_form(sizes); }

  /// The largest number that is known to divide it: 64 for 64*s0 + 128, and 0 for 0.
  int64_t content() const;

  /// Nothing unless the quotient is a polynomial.
  std::optional<Dim> divided_exactly(const Dim& divisor) const;

  /// The number of the symbol or quotient, if it is one and nothing more.
  std::optional<int> as_variable() const;

  friend Dim operator+(const Dim& a, const Dim& b) {
    return are_static(a, b) ? a.value_ + b.value_ : add(a, b);
  }
  friend Dim operator*(const Dim& a, const Dim& b) {
    return are_static(a, b) ? a.value_ * b.value_ : multiply(a, b);
  }
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

  /// These round down. The divisor must be positive.
  friend Dim operator/(const Dim& a, const Dim& b) {
    return are_static(a, b) ? floor_div(a.value_, b.value_) : divide(a, b);
  }
  friend Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }

  friend bool operator==(const Dim& a, const Dim& b) { return std::is_eq(a.compare_spelling(b)); }

  uint64_t spelling_hash() const;

  /// Some total order, for containers. There is no operator<, which would be taken for one of sizes.
  std::strong_ordering compare_spelling(const Dim& other) const {
    return are_static(*this, other) ? value_ <=> other.value_ : compare_forms(*this, other);
  }

 private:
  friend class SizeScope;
  friend bool always_at_most(const Dim& a, const Dim& b);
  friend bool guard_at_most(const Dim& a, const Dim& b);
  friend bool guard_equal(const Dim& a, const Dim& b);
  friend bool unify(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

  struct Form;

  static bool are_static(const Dim& a, const Dim& b) { return a.is_static() && b.is_static(); }
  static SizeScope& scope_of(const Dim& a, const Dim& b);
  static Dim add(const Dim& a, const Dim& b);
  static Dim multiply(const Dim& a, const Dim& b);
  static Dim divide(const Dim& a, const Dim& b);
  static std::strong_ordering compare_forms(const Dim& a, const Dim& b);
  Polynomial polynomial() const;
  int64_t evaluate_form(Sizes sizes) const;
  [[noreturn]] int64_t fix() const;

  int64_t value_;
  std::shared_ptr<const Form> form_;
};

/// Whether it can be shown for all sizes. False may only mean that it is not known.
bool always_at_most(const Dim& a, const Dim& b);
inline bool always_less(const Dim& a, const Dim& b) { return always_at_most(a + 1, b); }

// These answer for the run that asked for the plan, which then serves only the runs that give the same
// answer.

bool guard_at_most(const Dim& a, const Dim& b);
bool guard_equal(const Dim& a, const Dim& b);
inline bool guard_less(const Dim& a, const Dim& b) { return !guard_at_most(b, a); }
inline Dim guard_min(const Dim& a, const Dim& b) { return always_at_most(b, a) || guard_less(b, a) ? b : a; }
inline Dim guard_max(const Dim& a, const Dim& b) { return always_at_most(a, b) || guard_less(a, b) ? b : a; }

/// guard_equal for sizes that must agree. Where one can be spelled as the other, it throws Replan.
bool unify(const Dim& a, const Dim& b);

inline Dim divide_up(const Dim& a, const Dim& divisor) { return (a + divisor - 1) / divisor; }

std::string to_string(const Dim& dim);

/// A shape, or any other list with a Dim for each axis.
class Dims : public std::vector<Dim> {
 public:
  using vector::vector;
  Dims() = default;
  Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}

  bool is_static() const;
  Shape fixed() const;
  Shape example() const;
  Shape evaluate(Sizes sizes) const;

  /// Nothing that varies is less than 2 here, so that no cost model takes it for a unit axis.
  Shape typical() const;

  /// For tests of alignment: numbers that no higher power of two divides than divides every value.
  Shape least_aligned() const;

  /// As a model would declare it: kUnknownDim for what varies.
  Shape declared() const;

  /// The product. It fails past the limits on rank and size.
  Dim count() const;
  Dims row_major_strides() const;

  /// result[k] = (*this)[order[k]]
  Dims permuted(const Integers& order) const;
  Dims first(size_t count) const { return {begin(), begin() + static_cast<ptrdiff_t>(count)}; }
  Dims from(size_t position) const { return {begin() + static_cast<ptrdiff_t>(position), end()}; }
  Dims followed_by(const Dims& more) const;
};

bool unify(const Dims& a, const Dims& b);

/// NumPy's rule. Fails if the shapes do not fit.
Dims broadcast_dims(const Dims& a, const Dims& b);

std::string to_string(const Dims& dims);

}  // namespace graphrun::ir
