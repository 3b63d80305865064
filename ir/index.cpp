#include "ir/index.h"

#include <algorithm>
#include <numeric>

#include "graph/error.h"
#include "ir/axes.h"

namespace graphrun::ir {
namespace {

using AtomKind = Index::Atom::Kind;

std::strong_ordering compare_atoms(const Index::Atom& a, const Index::Atom& b) {
  if (const auto order = std::tie(a.kind, a.id) <=> std::tie(b.kind, b.id); std::is_neq(order)) return order;
  if (const auto order = a.divisor.compare_spelling(b.divisor); std::is_neq(order)) return order;
  return a.dividend == b.dividend ? std::strong_ordering::equal : *a.dividend <=> *b.dividend;
}

}  // namespace

/// The index as divisor * whole + rest, where `rest` is at least 0, and if it is static starts below the
/// divisor.
struct Index::Division {
  Index whole;
  Index rest;
};

Dim common_factor(const Dim& coefficient, const Dim& divisor) {
  if (coefficient.is_static() || !divisor.divided_exactly(coefficient))
    return std::gcd(coefficient.content(), divisor.content());
  return guard_less(coefficient, 0) ? -coefficient : coefficient;
}

Index Index::axis(int id, const Dim& extent) {
  return extent == 1 ? Index() : Index(Atom{AtomKind::Axis, id, extent - 1});
}
Index Index::value(int id, const Dim& extent) {
  return extent == 1 ? Index() : Index(Atom{AtomKind::Value, id, extent - 1});
}

Dim Index::lowest() const {
  Dim least = constant_;
  for (const Term& term : terms_) {
    if (guard_less(term.coefficient, 0)) least = least + term.coefficient * term.atom.max;
  }
  return least;
}

Dim Index::highest() const {
  Dim most = constant_;
  for (const Term& term : terms_) {
    if (!guard_less(term.coefficient, 0)) most = most + term.coefficient * term.atom.max;
  }
  return most;
}

bool Index::is_within(const Dim& extent) const {
  return always_at_most(0, lowest()) && always_less(highest(), extent);
}

const Index::Atom* Index::single_atom() const {
  return terms_.size() == 1 && terms_[0].coefficient == 1 && constant_ == 0 ? &terms_[0].atom : nullptr;
}

Index Index::add_terms(const Index& other) const {
  Index sum = constant_ + other.constant_;
  sum.terms_.reserve(terms_.size() + other.terms_.size());
  sum.terms_ = terms_;
  for (const Term& term : other.terms_) {
    auto place = sum.terms_.begin();
    while (place != sum.terms_.end() && std::is_lt(compare_atoms(place->atom, term.atom))) ++place;
    if (place == sum.terms_.end() || std::is_neq(compare_atoms(place->atom, term.atom))) {
      sum.terms_.insert(place, term);
    } else if (place->coefficient = place->coefficient + term.coefficient; place->coefficient == 0) {
      sum.terms_.erase(place);
    }
  }
  return sum;
}

/// x % d + d * (x / d) is x, and x % d + d * (x / d % e) is x % (d * e).
Index Index::rejoined() const {
  for (const Term& low : terms_) {
    if (low.atom.kind != AtomKind::Remainder) continue;
    const Index& x = *low.atom.dividend;
    const Dim& divisor = low.atom.divisor;
    for (const Term& high : terms_) {
      if (!high.atom.dividend || high.coefficient != low.coefficient * divisor) continue;
      const bool is_top = high.atom.kind == AtomKind::Quotient;
      if (x / divisor != (is_top ? Index(high.atom) : *high.atom.dividend)) continue;
      const Index others =
          add_terms(Index(low.atom) * -low.coefficient).add_terms(Index(high.atom) * -high.coefficient);
      return others + (is_top ? x : x % (divisor * high.atom.divisor)) * low.coefficient;
    }
  }
  return *this;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.add_terms(b);
  if (sum.is_affine()) return sum;
  return sum.rejoined();
}

Index operator*(const Index& a, const Dim& factor) {
  if (factor == 0) return {};
  Index product = a;
  product.constant_ = a.constant_ * factor;
  for (Index::Term& term : product.terms_) term.coefficient = term.coefficient * factor;
  return product;
}

Index::Division Index::divide(const Dim& divisor) const {
  Division division{{}, constant_};
  for (const Term& term : terms_) {
    if (const std::optional<Dim> quotient = term.coefficient.divided_exactly(divisor)) {
      division.whole.terms_.push_back({*quotient, term.atom});
    } else {
      division.rest.terms_.push_back(term);
    }
  }
  const Dim least = division.rest.lowest();
  // A quotient of sizes would only make the index longer.
  if ((least.is_static() && divisor.is_static()) || least.divided_exactly(divisor) || guard_less(least, 0)) {
    division.whole.constant_ = least / divisor;
    division.rest.constant_ = constant_ - division.whole.constant_ * divisor;
  }
  // Rows that are read one element shorter than they lie, as to shift relative positions, may each stay in
  // its own.
  for (const Term& term : division.rest.terms_) {
    if (term.coefficient + 1 != divisor || term.coefficient == 1) continue;
    const Index row(term.atom);
    const Index skewed = division.rest.add_terms(row * -divisor);
    if (skewed.is_within(divisor)) return {division.whole.add_terms(row), skewed};
  }
  return division;
}

Index operator/(const Index& a, const Dim& divisor) {
  if (divisor == 1) return a;
  const auto [whole, rest] = a.divide(divisor);
  if (always_less(rest.highest(), divisor)) return whole;
  if (rest.terms_.empty()) return whole + rest.constant_ / divisor;
  for (const Index::Term& term : rest.terms_) {  // (g * high + low) / (g * d) is high / d, if low < g
    const Dim common = common_factor(term.coefficient, divisor);
    if (common == 1) continue;
    if (const auto [high, low] = rest.divide(common); always_less(low.highest(), common))
      return whole + high / (divisor / common);
  }
  if (const Index::Atom* atom = rest.single_atom(); atom != nullptr && atom->dividend) {
    if (atom->kind == AtomKind::Quotient) return whole + *atom->dividend / (atom->divisor * divisor);
    if (const std::optional<Dim> ratio = atom->divisor.divided_exactly(divisor))
      return whole + *atom->dividend / divisor % *ratio;
  }
  return whole + Index(Index::Atom{AtomKind::Quotient, 0, rest.highest() / divisor, divisor,
                                   std::make_shared<Index>(rest)});
}

Index operator%(const Index& a, const Dim& divisor) {
  const Index rest = a.divide(divisor).rest;
  if (always_less(rest.highest(), divisor)) return rest;
  if (rest.terms_.empty()) return rest.constant_ % divisor;
  for (const Index::Term& term : rest.terms_) {
    const Dim common = common_factor(term.coefficient, divisor);
    if (common == 1) continue;
    if (const auto [high, low] = rest.divide(common); always_less(low.highest(), common))
      return high % (divisor / common) * common + low;
  }
  if (const Index::Atom* atom = rest.single_atom();
      atom != nullptr && atom->kind == AtomKind::Remainder && atom->divisor.divided_exactly(divisor)) {
    return *atom->dividend % divisor;
  }
  return Index(Index::Atom{AtomKind::Remainder, 0, divisor - 1, divisor, std::make_shared<Index>(rest)});
}

Index Index::measured(const Measure& measure) const {
  const auto positive = [&](const Dim& dim, int64_t more) {
    return std::max<int64_t>(measure(dim) + more, 1);
  };
  Index result = measure(constant_);
  for (const auto& [coefficient, atom] : terms_) {
    Index part;
    switch (atom.kind) {
      case AtomKind::Axis: part = axis(atom.id, positive(atom.max, 1)); break;
      case AtomKind::Value: part = value(atom.id, positive(atom.max, 1)); break;
      case AtomKind::Quotient: part = atom.dividend->measured(measure) / positive(atom.divisor, 0); break;
      case AtomKind::Remainder: part = atom.dividend->measured(measure) % positive(atom.divisor, 0); break;
    }
    result = result + part * measure(coefficient);
  }
  return result;
}

void Index::for_each_number(const std::function<void(const Dim&)>& visit) const {
  for (const auto& [coefficient, atom] : terms_) {
    visit(coefficient);
    if (!atom.dividend) continue;
    atom.dividend->for_each_number(visit);
    visit(atom.divisor);
  }
  visit(constant_);
}

Index Index::substitute(const std::function<Index(const Atom&)>& replacement) const {
  Index result = constant_;
  for (const auto& [coefficient, atom] : terms_) {
    Index part = atom.dividend ? atom.dividend->substitute(replacement) : replacement(atom);
    if (atom.dividend) part = atom.kind == AtomKind::Quotient ? part / atom.divisor : part % atom.divisor;
    result = result + part * coefficient;
  }
  return result;
}

void Index::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms_) {
    visit(term.atom);
    if (term.atom.dividend) term.atom.dividend->for_each_atom(visit);
  }
}

bool Index::is_affine() const { return terms_.empty() || terms_.back().atom.kind == AtomKind::Axis; }

Dim Index::coefficient(int axis) const {
  for (const Term& term : terms_) {
    if (term.atom.kind == AtomKind::Axis && term.atom.id == axis) return term.coefficient;
  }
  return 0;
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  if (const auto order = a.constant_.compare_spelling(b.constant_); std::is_neq(order)) return order;
  if (a.terms_.size() != b.terms_.size()) return a.terms_.size() <=> b.terms_.size();
  for (size_t i = 0; i < a.terms_.size(); ++i) {
    if (const auto order = a.terms_[i].coefficient.compare_spelling(b.terms_[i].coefficient);
        std::is_neq(order))
      return order;
    if (const auto order = compare_atoms(a.terms_[i].atom, b.terms_[i].atom); std::is_neq(order))
      return order;
  }
  return std::strong_ordering::equal;
}

std::string index_text(const Index& index, const std::function<std::string(const Index::Atom&)>& name,
                       const SizeSpelling& size) {
  const auto is_negative = [](const Dim& number) { return number.is_static() && number.fixed() < 0; };
  const auto magnitude = [&](const Dim& number) {
    if (number.is_static()) return std::to_string(std::abs(number.fixed()));
    return size ? size(number) : format("({})", number);
  };
  std::string text;
  const auto append = [&](const Dim& coefficient, const std::string& part) {
    text += is_negative(coefficient) ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += part;
  };
  for (const auto& [coefficient, atom] : index.terms()) {
    std::string part = atom.dividend ? index_text(*atom.dividend, name, size) : name(atom);
    if (atom.dividend) {
      if (part.find(' ') != std::string::npos) part = "(" + part + ")";
      part = format("{} {} {}", part, atom.kind == AtomKind::Quotient ? '/' : '%', magnitude(atom.divisor));
      if (coefficient != 1) part = "(" + part + ")";
    }
    const bool is_unit = coefficient == 1 || coefficient == -1;
    append(coefficient, is_unit ? part : format("{}*{}", magnitude(coefficient), part));
  }
  if (index.offset() != 0 || text.empty()) append(index.offset(), magnitude(index.offset()));
  return text;
}

std::string to_string(const Index& index) {
  return index_text(index, [](const Index::Atom& atom) {
    return format("{}{}", atom.kind == AtomKind::Axis ? 'a' : 'e', atom.id);
  });
}

Coordinates loop_coordinates(const Dims& shape, int first) {
  Coordinates coordinates;
  coordinates.reserve(shape.size());
  for (const Dim& extent : shape) coordinates.push_back(Index::axis(first++, extent));
  return coordinates;
}

Index linearize(const Coordinates& coordinates, const Dims& shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + coordinates[axis];
  return position;
}

Coordinates delinearize(const Index& position, const Dims& shape) {
  Coordinates coordinates(shape.size());
  const Dims strides = shape.row_major_strides();
  bool outermost = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    coordinates[axis] = outermost ? position / strides[axis] : position / strides[axis] % shape[axis];
    outermost = false;
  }
  return coordinates;
}

Coordinates reshape_coordinates(const Coordinates& coordinates, const Dims& from, const Dims& to) {
  // Each group maps on its own, which keeps untouched axes free of divisions.
  Coordinates result(to.size());
  for (const AxisGroup& group : reshape_groups(from, to)) {
    if (group.from.size() == 1 && group.to.size() == 1) {
      result[group.to[0]] = coordinates[group.from[0]];
      continue;
    }
    Index position;
    for (const int64_t axis : group.from) position = position * from[axis] + coordinates[axis];
    Coordinates parts = delinearize(position, to.permuted(group.to));
    for (size_t i = 0; i < parts.size(); ++i) result[group.to[i]] = std::move(parts[i]);
  }
  return result;
}

bool is_view(Primitive primitive) {
  return category(primitive) == Category::Movement && info(primitive).operand_count == 1;
}

Coordinates source_coordinates(const Operation& view, const Dims& operand, const Coordinates& coordinates) {
  if (view.primitive == Primitive::Reshape) return reshape_coordinates(coordinates, view.dims(), operand);
  const Settings& settings = view.settings;
  Coordinates source(coordinates.begin(), coordinates.begin() + std::ssize(operand));
  for (size_t i = 0; i < settings.axes.size(); ++i) {
    Index& coordinate = source[settings.axes[i]];
    coordinate =
        view.primitive == Primitive::Transpose
            ? coordinates[i]
            : coordinate * settings.strides[i] + coordinates[operand.size() + i] * settings.dilations[i];
  }
  const Dims starts = view.offsets();
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (view.primitive == Primitive::Slice)
      source[axis] = source[axis] * settings.strides[axis] + starts[axis];
    if (operand[axis] == 1) source[axis] = 0;
  }
  return source;
}

}  // namespace graphrun::ir
