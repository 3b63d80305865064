// Gathers whose indices spell sliding windows, and some that nearly do. The results are worked out by loops.
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

Tensor sloping(const Shape& shape, int64_t start, int64_t down, int64_t across) {
  Integers numbers;
  for (int64_t i = 0; i < element_count(shape); ++i)
    numbers.push_back(start + i / shape[1] * down + i % shape[1] * across);
  return i64(shape, numbers);
}

/// Of the middle axis.
Tensor gathered_by_loops(const Tensor& x, const Tensor& indices) {
  const Shape& shape = x.shape();
  Tensor y = Tensor::uninitialized({x.dtype(), {shape[0], indices.shape()[0], indices.shape()[1], shape[2]}});
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t row = (indices.at(i / shape[2] % indices.size()).as<int64_t>() + shape[1]) % shape[1];
    y.set(i, x.at((i / shape[2] / indices.size() * shape[1] + row) * shape[2] + i % shape[2]));
  }
  return y;
}

OpCase table_case(const std::string& name, const Tensor& indices) {
  const Tensor x = noise({2, 41, 3});
  return op_case("gather_" + name, "gather", {x}, {indices}, {{"axis", -2}}, {gathered_by_loops(x, indices)});
}

/// As many frames as the length allows.
OpCase frames_case() {
  const Tensor x = noise({2, 90, 3});
  return {"gather_frames",
          {x},
          [](GraphBuilder& g, const Vars& inputs) {
            const auto range = [&](Var limit, int64_t step) {
              return g.op("range", {g.integers({0}), limit, g.integers({step})});
            };
            const Var length = g.op("gather", {apply("shape_of", inputs[0]), g.integers({1})});
            const Var indices = reshape(range(length - 19, 8), {-1, 1}) + range(g.integers({20}), 1);
            return Vars{g.op("gather", {inputs[0], indices}, {{"axis", 1}})};
          },
          {gathered_by_loops(x, sloping({9, 20}, 0, 8, 1))}};
}

/// Taken for windows that slide by one, these would give it a million terms.
OpCase gradient_of_far_taps() {
  constexpr int64_t kGap = 1'000'000;
  const Tensor indices = sloping({2, 2}, 5, 1, kGap);
  Tensor expected = Tensor::full({DType::F32, {kGap + 9}}, 0);
  for (const int64_t index : indices.to_integers()) expected.set(index, 1);
  return {"gradient_of_far_gathered_taps",
          {noise({kGap + 9})},
          [=](GraphBuilder& g, const Vars& x) {
            return Vars{g.op("gradient", {g.op("gather", {x[0], g.constant(indices)}), x[0]})};
          },
          {expected}};
}

}  // namespace

OpCases window_index_cases() {
  Tensor dented = sloping({9, 4}, 0, 3, 1);
  dented.set(22, 0);
  return {table_case("windows", sloping({9, 4}, 7, 3, 3)),
          table_case("taps_first", sloping({3, 18}, 2, 2, 2)),
          table_case("windows_with_gaps", sloping({4, 2}, 1, 10, 1).cast(DType::I32)),
          table_case("falling_windows", sloping({9, 4}, 5, 3, -1)),
          table_case("windows_around_the_end", sloping({9, 4}, -2, 3, 1)),
          table_case("dented_windows", dented),
          frames_case(),
          gradient_of_far_taps()};
}

}  // namespace graphrun::test
