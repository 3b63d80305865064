// Index simplifies as it goes. Whatever it makes of an expression must equal plain arithmetic at every point.
#include "ir/index.h"

#include <gtest/gtest.h>

#include <vector>

#include "tests/support/dice.h"

namespace graphrun::ir::test {
namespace {

using graphrun::test::Dice;

/// An expression, and its value at each point of a loop nest by brute force.
struct Tabulated {
  Index index;
  Integers values;
};

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::vector<Integers> all_points(const Shape& extents) {
  const Integers strides = row_major_strides(extents);
  std::vector<Integers> points(element_count(extents));
  for (size_t position = 0; position < points.size(); ++position) {
    for (size_t axis = 0; axis < extents.size(); ++axis)
      points[position].push_back(static_cast<int64_t>(position) / strides[axis] % extents[axis]);
  }
  return points;
}

/// As a back end computes it, which relies on the stated bounds.
int64_t value_at(const Index& index, const Integers& point) {
  int64_t total = index.constant();
  for (const auto& [coefficient, atom] : index.terms()) {
    int64_t value = atom.dividend ? value_at(*atom.dividend, point) : point[atom.id];
    EXPECT_GE(value, 0) << to_string(index);
    if (atom.kind == Index::Atom::Kind::Quotient) value /= atom.divisor.fixed();
    if (atom.kind == Index::Atom::Kind::Remainder) value %= atom.divisor.fixed();
    EXPECT_LE(value, atom.max.fixed()) << to_string(index);
    total += coefficient.fixed() * value;
  }
  return total;
}

Tabulated random_expression(Dice& dice, const Shape& extents, const std::vector<Integers>& points,
                            int depth) {
  if (depth == 0) {
    const auto axis = static_cast<int>(dice.below(std::ssize(extents)));
    Tabulated leaf{Index::axis(axis, extents[axis])};
    for (const Integers& point : points) leaf.values.push_back(point[axis]);
    return leaf;
  }
  Tabulated x = random_expression(dice, extents, points, depth - 1);
  const auto divisor = dice.pick<int64_t>({1, 2, 3, 4, 6, 7, 8, 12});
  const int64_t number = dice.between(-6, 12);
  const auto apply = [&](const Index& index, auto function) {
    x.index = index;
    for (size_t i = 0; i < points.size(); ++i) x.values[i] = function(x.values[i], i);
    return x;
  };
  const int64_t kind = dice.below(6);
  if (kind == 0) return apply(x.index + number, [&](int64_t a, size_t) { return a + number; });
  if (kind == 1) return apply(x.index * number, [&](int64_t a, size_t) { return a * number; });
  if (kind == 2)
    return apply(x.index / divisor, [&](int64_t a, size_t) { return floor_quotient(a, divisor); });
  if (kind == 3)
    return apply(x.index % divisor,
                 [&](int64_t a, size_t) { return a - floor_quotient(a, divisor) * divisor; });
  const Tabulated y = random_expression(dice, extents, points, depth - 1);
  return apply(x.index * divisor + y.index, [&](int64_t a, size_t i) { return a * divisor + y.values[i]; });
}

TEST(Index, AgreesWithBruteForceOnRandomExpressions) {
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    Dice dice(seed);
    Shape extents(3);
    for (int64_t& extent : extents) extent = dice.pick<int64_t>({1, 2, 3, 4, 6, 7});
    const std::vector<Integers> points = all_points(extents);
    const auto [index, values] =
        random_expression(dice, extents, points, static_cast<int>(dice.between(1, 6)));
    for (size_t i = 0; i < points.size(); ++i) {
      ASSERT_EQ(value_at(index, points[i]), values[i]) << "seed " << seed << ": " << to_string(index);
      ASSERT_TRUE(index.min() <= values[i] && values[i] <= index.max()) << "seed " << seed;
    }
    const Integers& last = points.back();
    EXPECT_EQ(index.substitute([&](const Index::Atom& atom) { return Index(last[atom.id]); }), values.back());
  }
}

TEST(Index, ShiftedRelativePositionsNeedNoDivision) {
  const Index query = Index::axis(0, 10);
  const Index key = Index::axis(1, 10);
  const Index position = query * 19 + key + 10;
  EXPECT_EQ(position / 20, query);
  EXPECT_EQ(position % 20, key + query * -1 + 10);
}

TEST(Index, AReshapeKeepsEachElementsPosition) {
  const std::vector<Shape> shapes{{24}, {2, 12}, {4, 6}, {3, 1, 8}, {2, 3, 4}, {6, 2, 2, 1}, {8, 3}};
  for (const Shape& from : shapes) {
    for (const Shape& to : shapes) {
      const Coordinates at = loop_coordinates(from);
      const Index position = linearize(reshape_coordinates(at, from, to), to);
      for (int64_t expected = 0; const Integers& point : all_points(from))
        ASSERT_EQ(value_at(position, point), expected++) << to_string(position);
    }
  }
}

}  // namespace
}  // namespace graphrun::ir::test
