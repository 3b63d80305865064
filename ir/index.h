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

/// constant + sum of coefficient * atom, always in simplest form. Every atom, and every dividend, is at least
/// 0, so back ends may divide without sign. An index itself may be negative, under a guard.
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
    int64_t max = 0;
    int64_t divisor = 0;
    std::shared_ptr<const Index> dividend;
  };

  struct Term {
    int64_t coefficient = 0;
    Atom atom;
  };

  Index(int64_t constant = 0) : constant_(constant) {}
  static Index axis(int id, int64_t extent);
  static Index value(int id, int64_t extent);

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  int64_t min() const;
  int64_t max() const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, int64_t factor);
  friend Index operator/(const Index& a, int64_t divisor);  // rounds down; the divisor is positive
  friend Index operator%(const Index& a, int64_t divisor);

  /// Replaces each Axis and Value atom.
  Index substitute(const std::function<Index(const Atom&)>& replacement) const;

  /// Visits every atom, those within dividends too.
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;

  /// Whether there are only Axis atoms.
  bool is_affine() const;

  /// The coefficient of the axis's own term; 0 if it has none.
  int64_t stride(int axis) const;

  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return std::is_eq(a <=> b); }

 private:
  struct Division;
  explicit Index(Atom atom) : terms_{{1, std::move(atom)}} {}
  const Atom* single_atom() const;
  Index add_terms(const Index& other) const;
  Index rejoined() const;
  Division divide(int64_t divisor) const;

  std::vector<Term> terms_;  // sorted by atom
  int64_t constant_ = 0;
};

/// "12*a0 + a1 % 4 + 3"; `name` spells the Axis and Value atoms.
std::string index_text(const Index& index, const std::function<std::string(const Index::Atom&)>& name);
std::string to_string(const Index& index);

/// One index for each axis of a tensor.
using Coordinates = std::vector<Index>;

/// Axis i of `shape` as loop axis first + i.
Coordinates loop_coordinates(const Shape& shape, int first = 0);

/// Between coordinates and row-major positions.
Index linearize(const Coordinates& coordinates, const Shape& shape);
Coordinates delinearize(const Index& position, const Shape& shape);

/// The same element's coordinates in another shape of equal size.
Coordinates reshape_coordinates(const Coordinates& coordinates, const Shape& from, const Shape& to);

/// Whether each element of the result is one element of the first operand, at a place known at compile time:
/// true of reshape, transpose, broadcast, slice and window.
bool is_view(Primitive primitive);

/// For a view: where in its operand the element at `coordinates` comes from.
Coordinates source_coordinates(const Operation& view, const Shape& operand, const Coordinates& coordinates);

}  // namespace graphrun::ir
