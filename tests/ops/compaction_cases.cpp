// Results whose length the data decide. The interpreter shares their lowering, so plain loops judge them.
#include <algorithm>
#include <map>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// About one element in `sparseness` is set.
OpCase nonzero_case(const Shape& shape, int64_t sparseness) {
  Tensor x = noise(shape);
  Integers coordinates;
  const Integers strides = row_major_strides(shape);
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    const bool is_set = sparseness > 0 && (x.at(i).as<double>() + 1) * static_cast<double>(sparseness) < 2;
    x.set(i, is_set ? -3 : 0);
    count += is_set ? 1 : 0;
    for (size_t axis = 0; is_set && axis < shape.size(); ++axis)
      coordinates.push_back(i / strides[axis] % shape[axis]);
  }
  return op_case(format("nonzero_of_{}_in_{}_axes_at_{}", x.size(), shape.size(), sparseness), "nonzero", {x},
                 {}, {}, {i64({count, std::ssize(shape)}, coordinates)});
}

OpCase unique_case(int64_t count, int64_t width, DType dtype, bool sorted) {
  const Tensor x = noise({count, width}, DType::I8).cast(dtype);
  std::map<Integers, Integers> places;
  const Integers elements = x.to_integers();
  for (int64_t row = 0; row < count; ++row)
    places[Integers(elements.begin() + row * width, elements.begin() + (row + 1) * width)].push_back(row);
  std::vector<std::pair<Integers, Integers>> groups(places.begin(), places.end());
  if (!sorted) std::ranges::sort(groups, {}, [](const auto& group) { return group.second[0]; });
  Integers values;
  Integers firsts;
  Integers numbers(count);
  Integers counts;
  for (const auto& [value, rows] : groups) {
    values.insert(values.end(), value.begin(), value.end());
    for (const int64_t row : rows) numbers[row] = std::ssize(firsts);
    firsts.push_back(rows[0]);
    counts.push_back(std::ssize(rows));
  }
  return op_case(
      format("unique_{}_rows_of_{}_{}", count, width, dtype), "unique", {x}, {},
      {{"axis", 0}, {"sorted", sorted}},
      {i64({std::ssize(groups), width}, values).cast(dtype), ints(firsts), ints(numbers), ints(counts)});
}

}  // namespace

OpCases compaction_cases() {
  return {nonzero_case({}, 1),
          nonzero_case({}, 0),
          nonzero_case({0, 3}, 1),
          nonzero_case({37}, 0),
          nonzero_case({64}, 1),
          nonzero_case({3, 50, 29}, 2),
          nonzero_case({2, 3, 1, 5, 7}, 3),
          nonzero_case({301, 117}, 90),
          unique_case(0, 2, DType::F32, true),
          unique_case(1, 3, DType::I64, false),
          unique_case(5, 0, DType::F32, true),
          unique_case(9001, 1, DType::I64, true),
          unique_case(90, 1, DType::F16, false),
          unique_case(700, 2, DType::I32, true),
          unique_case(500, 2, DType::F64, false),
          unique_case(60, 9, DType::Bool, false)};
}

}  // namespace graphrun::test
