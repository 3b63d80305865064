#include "ir/index.h"

#include <algorithm>
#include <numeric>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

using AtomKind = Index::Atom::Kind;

std::strong_ordering compare_atoms(const Index::Atom& a, const Index::Atom& b) {
  if (const auto order = std::tie(a.kind, a.id, a.divisor) <=> std::tie(b.kind, b.id, b.divisor);
      std::is_neq(order))
    return order;
  return a.dividend == b.dividend ? std::strong_ordering::equal : *a.dividend <=> *b.dividend;
}

int64_t floor_divide(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

}  // namespace

/// The index as divisor * whole + rest, where the least value of `rest` is in [0, divisor).
struct Index::Division {
  Index whole;
  Index rest;
};

Index Index::axis(int id, int64_t extent) {
  return extent == 1 ? Index() : Index(Atom{AtomKind::Axis, id, extent - 1});
}
Index Index::value(int id, int64_t extent) {
  return extent == 1 ? Index() : Index(Atom{AtomKind::Value, id, extent - 1});
}

int64_t Index::min() const {
  int64_t least = constant_;
  for (const Term& term : terms_) least += std::min<int64_t>(term.coefficient, 0) * term.atom.max;
  return least;
}

int64_t Index::max() const {
  int64_t most = constant_;
  for (const Term& term : terms_) most += std::max<int64_t>(term.coefficient, 0) * term.atom.max;
  return most;
}

const Index::Atom* Index::single_atom() const {
  return terms_.size() == 1 && terms_[0].coefficient == 1 && constant_ == 0 ? &terms_[0].atom : nullptr;
}

Index Index::add_terms(const Index& other) const {
  Index sum = *this;
  sum.constant_ += other.constant_;
  for (const Term& term : other.terms_) {
    auto place = sum.terms_.begin();
    while (place != sum.terms_.end() && std::is_lt(compare_atoms(place->atom, term.atom))) ++place;
    if (place == sum.terms_.end() || std::is_neq(compare_atoms(place->atom, term.atom))) {
      sum.terms_.insert(place, term);
    } else if (place->coefficient += term.coefficient; place->coefficient == 0) {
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
    const int64_t divisor = low.atom.divisor;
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

Index operator+(const Index& a, const Index& b) { return a.add_terms(b).rejoined(); }

Index operator*(const Index& a, int64_t factor) {
  if (factor == 0) return {};
  Index product = a;
  product.constant_ *= factor;
  for (Index::Term& term : product.terms_) term.coefficient *= factor;
  return product;
}

Index::Division Index::divide(int64_t divisor) const {
  Division division{{}, constant_};
  for (const Term& term : terms_) {
    if (term.coefficient % divisor == 0) {
      division.whole.terms_.push_back({term.coefficient / divisor, term.atom});
    } else {
      division.rest.terms_.push_back(term);
    }
  }
  division.whole.constant_ = floor_divide(division.rest.min(), divisor);
  division.rest.constant_ -= division.whole.constant_ * divisor;
  return division;
}

Index operator/(const Index& a, int64_t divisor) {
  const auto [whole, rest] = a.divide(divisor);
  if (rest.max() < divisor) return whole;
  for (const Index::Term& term : rest.terms_) {  // (g * high + low) / (g * d) is high / d, if low < g
    const int64_t common = std::gcd(term.coefficient, divisor);
    if (common == 1) continue;
    if (const auto [high, low] = rest.divide(common); low.max() < common)
      return whole + high / (divisor / common);
  }
  if (const Index::Atom* atom = rest.single_atom(); atom != nullptr && atom->dividend) {
    if (atom->kind == AtomKind::Quotient) return whole + *atom->dividend / (atom->divisor * divisor);
    if (atom->divisor % divisor == 0) return whole + *atom->dividend / divisor % (atom->divisor / divisor);
  }
  return whole + Index(Index::Atom{AtomKind::Quotient, 0, rest.max() / divisor, divisor,
                                   std::make_shared<Index>(rest)});
}

Index operator%(const Index& a, int64_t divisor) {
  const Index rest = a.divide(divisor).rest;
  if (rest.max() < divisor) return rest;
  for (const Index::Term& term : rest.terms_) {
    const int64_t common = std::gcd(term.coefficient, divisor);
    if (common == 1) continue;
    if (const auto [high, low] = rest.divide(common); low.max() < common)
      return high % (divisor / common) * common + low;
  }
  if (const Index::Atom* atom = rest.single_atom();
      atom != nullptr && atom->kind == AtomKind::Remainder && atom->divisor % divisor == 0) {
    return *atom->dividend % divisor;
  }
  return Index(Index::Atom{AtomKind::Remainder, 0, divisor - 1, divisor, std::make_shared<Index>(rest)});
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

int64_t Index::stride(int axis) const {
  for (const Term& term : terms_) {
    if (term.atom.kind == AtomKind::Axis && term.atom.id == axis) return term.coefficient;
  }
  return 0;
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  if (const auto order = std::pair(a.constant_, a.terms_.size()) <=> std::pair(b.constant_, b.terms_.size());
      std::is_neq(order))
    return order;
  for (size_t i = 0; i < a.terms_.size(); ++i) {
    if (const auto order = a.terms_[i].coefficient <=> b.terms_[i].coefficient; std::is_neq(order))
      return order;
    if (const auto order = compare_atoms(a.terms_[i].atom, b.terms_[i].atom); std::is_neq(order))
      return order;
  }
  return std::strong_ordering::equal;
}

std::string index_text(const Index& index, const std::function<std::string(const Index::Atom&)>& name) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& part) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    text += part;
  };
  for (const auto& [coefficient, atom] : index.terms()) {
    std::string part = atom.dividend ? index_text(*atom.dividend, name) : name(atom);
    if (atom.dividend) {
      if (part.find(' ') != std::string::npos) part = "(" + part + ")";
      part = format("{} {} {}", part, atom.kind == AtomKind::Quotient ? '/' : '%', atom.divisor);
      if (coefficient != 1) part = "(" + part + ")";
    }
    append(coefficient, std::abs(coefficient) == 1 ? part : format("{}*{}", std::abs(coefficient), part));
  }
  if (index.constant() != 0 || text.empty())
    append(index.constant(), std::to_string(std::abs(index.constant())));
  return text;
}

std::string to_string(const Index& index) {
  return index_text(index, [](const Index::Atom& atom) {
    return format("{}{}", atom.kind == AtomKind::Axis ? 'a' : 'e', atom.id);
  });
}

Coordinates loop_coordinates(const Shape& shape, int first) {
  Coordinates coordinates;
  for (const int64_t extent : shape) coordinates.push_back(Index::axis(first++, extent));
  return coordinates;
}

Index linearize(const Coordinates& coordinates, const Shape& shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + coordinates[axis];
  return position;
}

Coordinates delinearize(const Index& position, const Shape& shape) {
  Coordinates coordinates(shape.size());
  const Integers strides = row_major_strides(shape);
  bool outermost = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    coordinates[axis] = outermost ? position / strides[axis] : position / strides[axis] % shape[axis];
    outermost = false;
  }
  return coordinates;
}

Coordinates reshape_coordinates(const Coordinates& coordinates, const Shape& from, const Shape& to) {
  // Runs of axes with equal products map on their own, which keeps untouched axes free of divisions.
  Coordinates result;
  size_t next = 0;
  while (result.size() < to.size()) {
    Shape run{to[result.size()]};
    Index position;
    for (int64_t have = 1, want = run[0]; have != want;) {
      if (have < want) {
        have *= from[next];
        if (from[next] > 1) position = position * from[next] + coordinates[next];
        ++next;
      } else {
        want *= run.emplace_back(to[result.size() + run.size()]);
      }
    }
    for (Index& coordinate : delinearize(position, run)) result.push_back(std::move(coordinate));
  }
  return result;
}

bool is_view(Primitive primitive) {
  return category(primitive) == Category::Movement && info(primitive).operand_count == 1;
}

Coordinates source_coordinates(const Operation& view, const Shape& operand, const Coordinates& coordinates) {
  if (view.primitive == Primitive::Reshape) return reshape_coordinates(coordinates, view.type.shape, operand);
  const Settings& settings = view.settings;
  Coordinates source(coordinates.begin(), coordinates.begin() + std::ssize(operand));
  for (size_t i = 0; i < settings.axes.size(); ++i) {
    Index& coordinate = source[settings.axes[i]];
    coordinate =
        view.primitive == Primitive::Transpose
            ? coordinates[i]
            : coordinate * settings.strides[i] + coordinates[operand.size() + i] * settings.dilations[i];
  }
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (view.primitive == Primitive::Slice)
      source[axis] = source[axis] * settings.strides[axis] + settings.starts[axis];
    if (operand[axis] == 1) source[axis] = 0;
  }
  return source;
}

}  // namespace graphrun::ir
