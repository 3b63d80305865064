// Scatters whose indices spell a slice, and some that nearly do. The results are worked out by loops.
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// The tuples of x[starts : : steps], with `grid` of them, in the order of `axes`.
Tensor tuples_of(const Shape& grid, const Integers& starts, const Integers& steps, const Integers& axes) {
  const Integers strides = row_major_strides(grid);
  Integers numbers;
  for (int64_t i = 0; i < element_count(grid); ++i) {
    for (size_t k = 0; k < axes.size(); ++k)
      numbers.push_back(starts[k] + i / strides[axes[k]] % grid[axes[k]] * steps[k]);
  }
  Shape shape = grid;
  shape.push_back(std::ssize(axes));
  return i64(shape, numbers);
}

OpCase tuples_case(const std::string& name, const Shape& shape, const Tensor& tuples, bool adds = false) {
  const int64_t length = tuples.shape().back();
  Shape updated(tuples.shape().begin(), tuples.shape().end() - 1);
  updated.insert(updated.end(), shape.begin() + length, shape.end());
  const Tensor updates = noise(updated, DType::F32, 2);
  const Integers strides = row_major_strides(shape);
  const Integers numbers = tuples.to_integers();
  const int64_t row = strides[length - 1];
  Tensor expected = noise(shape);
  for (int64_t i = 0; i < updates.size(); ++i) {
    int64_t place = i % row;
    for (int64_t k = 0; k < length; ++k)
      place += (numbers[i / row * length + k] + shape[k]) % shape[k] * strides[k];
    expected.set(place, updates.at(i).as<float>() + (adds ? expected.at(place).as<float>() : 0));
  }
  return {"assign_" + name,
          {noise(shape), updates},
          [=](GraphBuilder& g, const Vars& x) {
            return Vars{g.op("scatter_nd", {x[0], g.constant(tuples), x[1]},
                             {{"combine", adds ? "sum" : "replace"}})};
          },
          {expected}};
}

}  // namespace

OpCases slice_assignment_cases() {
  return {
      tuples_case("box", {3, 9, 70}, tuples_of({2, 5, 41}, {1, 2, 7}, {1, 1, 1}, {0, 1, 2})),
      tuples_case("rows_from_the_end", {9, 5, 4}, tuples_of({3, 2}, {-3, 1}, {1, 3}, {0, 1}), true),
      tuples_case("every_other", {4, 67}, tuples_of({4, 33}, {0, 1}, {1, 2}, {0, 1})),
      tuples_case("every_third_from_within", {2, 20}, tuples_of({2, 4}, {0, 8}, {1, 3}, {0, 1}), true),
      tuples_case("transposed_grid", {6, 7}, tuples_of({5, 3}, {2, 1}, {1, 1}, {1, 0})),
      tuples_case("one_column", {6, 7}, tuples_of({6}, {0, 4}, {1, 0}, {0, 0})),
      tuples_case("diagonal", {6, 7}, tuples_of({6}, {0, 1}, {1, 1}, {0, 0})),
      tuples_case("same_places_again", {6, 7}, tuples_of({3, 4}, {2, 1}, {0, 1}, {0, 1}), true),
      tuples_case("backwards", {6, 2}, tuples_of({3}, {4}, {-2}, {0})),
      tuples_case("around_the_end", {6, 2}, tuples_of({4}, {-2}, {1}, {0})),
      {"assign_selected_elements",
       {f32({2, 3}, {1, 2, 3, 4, 5, 6}), f32({2, 1}, {7, 8})},
       [](GraphBuilder& g, const Vars& x) {
         const Var places = g.op("broadcast", {g.integers({-2}), g.integers({2, 1})});
         return Vars{g.op("scatter_elements", {x[0], places, x[1]}, {{"axis", 1}})};
       },
       {f32({2, 3}, {1, 7, 3, 4, 8, 6})}},
  };
}

}  // namespace graphrun::test
