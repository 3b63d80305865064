// Integer expressions over loop axes: the addresses that movement primitives turn into.
#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/operation.h"

namespace graphrun::ir {

using Measure = std::function<int64_t(const Dim&)>;

/// constant + sum of coefficient * atom, always in simplest form. Every atom, and every dividend, is at least
/// 0, so back ends may divide without sign. An index itself may be negative, under a guard. Any of its
/// numbers may be a run-time size.
class Index {
 public:
  struct Atom {
    enum class Kind : uint8_t {
      Axis,       // the loop axis `id`
      Value,      // the kernel's i64 expression `id`, as read by a gather
      Quotient,   // dividend / divisor
      Remainder,  // dividend % divisor
    };
    Kind kind = Kind::Axis;
    int id = 0;
    Dim max;
    Dim divisor;
    std::shared_ptr<const Index> dividend;
  };

  struct Term {
    Dim coefficient;
    Atom atom;
  };

  Index(int64_t constant = 0) : constant_(constant) {}
  Index(Dim constant) : constant_(std::move(constant)) {}
  static Index axis(int id, const Dim& extent);
  static Index value(int id, const Dim& extent);

  const std::vector<Term>& terms() const { return terms_; }
  const Dim& offset() const { return constant_; }
  Dim lowest() const;
  Dim highest() const;

  /// The coefficient of the axis's own term; 0 if it has none.
  Dim coefficient(int axis) const;

  /// Whether it is known to be in [0, extent).
  bool is_within(const Dim& extent) const;

  // The same as numbers, for static kernels. A run-time size is fixed.
  int64_t constant() const { return constant_.fixed(); }
  int64_t min() const { return lowest().fixed(); }
  int64_t max() const { return highest().fixed(); }
  int64_t stride(int axis) const { return coefficient(axis).fixed(); }

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const Dim& factor);
  friend Index operator/(const Index& a, const Dim& divisor);  // rounds down; the divisor is positive
  friend Index operator%(const Index& a, const Dim& divisor);

  /// Replaces each Axis and Value atom.
  Index substitute(const std::function<Index(const Atom&)>& replacement) const;

  /// With a number for each size that varies.
  Index measured(const Measure& measure) const;

  /// Visits the constant, and every coefficient and divisor.
  void for_each_number(const std::function<void(const Dim&)>& visit) const;

  /// Visits every atom, those within dividends too.
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;

  /// Whether there are only Axis atoms.
  bool is_affine() const;

  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return std::is_eq(a <=> b); }

 private:
  struct Division;
  explicit Index(Atom atom) : terms_{{1, std::move(atom)}} {}
  const Atom* single_atom() const;
  Index add_terms(const Index& other) const;
  Index rejoined() const;
  Division divide(const Dim& divisor) const;

  std::vector<Term> terms_;  // sorted by atom
  Dim constant_;
};

/// "12*a0 + a1 % 4 + 3"; `name` spells the Axis and Value atoms, and `size` what varies.
using SizeSpelling = std::function<std::string(const Dim&)>;
std::string index_text(const Index& index, const std::function<std::string(const Index::Atom&)>& name,
                       const SizeSpelling& size = {});
std::string to_string(const Index& index);

/// A large positive factor of both.
Dim common_factor(const Dim& coefficient, const Dim& divisor);

/// One index for each axis of a tensor.
using Coordinates = std::vector<Index>;

/// Axis i of `shape` as loop axis first + i.
Coordinates loop_coordinates(const Dims& shape, int first = 0);

/// Between coordinates and row-major positions.
Index linearize(const Coordinates& coordinates, const Dims& shape);
Coordinates delinearize(const Index& position, const Dims& shape);

/// The same element's coordinates in another shape of equal size.
Coordinates reshape_coordinates(const Coordinates& coordinates, const Dims& from, const Dims& to);

/// Whether each element of the result is one element of the first operand, at a place known at compile time:
/// true of reshape, transpose, broadcast, slice and window.
bool is_view(Primitive primitive);

/// For a view: where in its operand the element at `coordinates` comes from.
Coordinates source_coordinates(const Operation& view, const Dims& operand, const Coordinates& coordinates);

}  // namespace graphrun::ir
