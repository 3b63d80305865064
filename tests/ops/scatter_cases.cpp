// Scatters with updates enough for each way that a GPU takes them.
#include <algorithm>
#include <cmath>

#include "graph/format.h"
#include "graph/random.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

OpCase sum_case(const std::string& name, const Tensor& rows, const Tensor& indices, const Tensor& updates) {
  return op_case("scatter_" + name, "scatter", {rows, indices, updates}, {}, {{"combine", "sum"}}, {});
}

/// Each row has a scale of its own, from subnormal numbers up. The first few get infinities and a NaN.
OpCase sums_of_all_sizes() {
  constexpr int64_t kRows = 270;
  constexpr int64_t kUpdates = 1900;
  const Reals specials{INFINITY, -INFINITY, NAN, INFINITY};
  Tensor indices = noise({kUpdates}, DType::I64);
  Tensor updates = noise({kUpdates});
  for (int64_t i = 0; i < kUpdates; ++i) {
    indices.set(i, i % kRows);
    updates.set(i, std::ldexp(updates.at(i).as<double>(), static_cast<int>(i % kRows) - 145));
  }
  for (int64_t row = 0; row < std::ssize(specials); ++row) updates.set(row, specials[row]);
  updates.set(kRows + 3, -INFINITY);
  return sum_case("sums_of_all_sizes", f32({kRows}, std::vector<float>(kRows)), indices, updates);
}

/// Sorted indices, of which most are one row's, as padding makes them.
OpCase sums_of_segments() {
  Tensor indices = noise({9000}, DType::I64);
  for (int64_t i = 0; i < indices.size(); ++i) indices.set(i, std::max<int64_t>(i - 6000, 0) * 3 / 2);
  return sum_case("sums_of_segments", noise({5001}), indices, noise({9000}, DType::F32, 2));
}

/// Neighbours of one row are added up first, unless that overflows.
OpCase sums_of_runs() {
  Tensor indices = noise({9000}, DType::I64);
  Tensor updates = noise({9000});
  for (int64_t i = 0; i < indices.size(); ++i) indices.set(i, i * i / 40'000);
  for (int64_t i = 8000; const double huge : {3e38, -3e38, -3e38, 3e38}) {
    indices.set(i, 2099);
    updates.set(i++, huge);
  }
  updates.set(4000, INFINITY);
  updates.set(5000, NAN);
  return sum_case("sums_of_runs", Tensor::full({DType::F32, {2100}}, 0), indices, updates);
}

/// One bin has more rows than its list holds.
OpCase sums_of_a_busy_row() {
  Tensor indices = random_tensor({DType::I64, {23000}}, 1, -300, 300);
  for (int64_t i = 0; i < indices.size(); i += 2) indices.set(i, 77);
  return sum_case("sums_of_a_busy_row", noise({300, 3}), indices, noise({23000, 3}, DType::F32, 2));
}

/// Some rows meet NaNs of both signs, in the operand or in an update, and infinities.
OpCase extremes(const std::string& combine, DType dtype) {
  Tensor rows = noise({701, 3}, dtype);
  Tensor updates = noise({2500, 3}, dtype, 2);
  const Reals specials{NAN, -NAN, INFINITY, -INFINITY};
  for (int64_t i = 0; i < 40 && is_float(dtype); ++i) {
    rows.set(7 * i, specials[i % 4]);
    updates.set(11 * i, specials[i % 4]);
  }
  return op_case(format("scatter_{}_in_any_order_{}", combine, dtype), "scatter",
                 {rows, random_tensor({DType::I64, {2500}}, 1, -701, 701), updates}, {},
                 {{"combine", combine}}, {});
}

}  // namespace

OpCases scatter_cases() {
  OpCases cases{sum_case("sums_from_the_end", noise({70}), random_tensor({DType::I64, {600}}, 1, -70, 70),
                         noise({600}, DType::F32, 2)),
                sums_of_all_sizes(),
                sums_of_segments(),
                sums_of_runs(),
                sums_of_a_busy_row(),
                sum_case("sums_into_few_rows", noise({9}), random_tensor({DType::I64, {4200}}, 1, -9, 9),
                         noise({4200}, DType::F32, 2))};
  for (const std::string combine : {"sum", "replace"}) {
    Tensor indices = noise({700}, DType::I64);
    for (int64_t i = 100; i < 650; ++i) indices.set(i, 3);
    cases.push_back(op_case("scatter_to_one_busy_row_" + combine, "scatter",
                            {noise({11, 6}), indices, noise({700, 6}, DType::F32, 2)}, {},
                            {{"combine", combine}}, {}));
  }
  const auto add_spread = [&](const std::string& name, const Shape& rows, int64_t count, DType dtype,
                              const std::string& combine) {
    cases.push_back(op_case("scatter_" + name, "scatter",
                            {noise(rows, dtype), random_tensor({DType::I64, {count}}, 1, -rows[0], rows[0]),
                             noise({count, rows[1]}, dtype, 2)},
                            {}, {{"combine", combine}}, {}));
  };
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16, DType::I64}) {
    for (const std::string combine : {"max", "min"}) cases.push_back(extremes(combine, dtype));
  }
  add_spread("counts_in_any_order", {900, 3}, 4500, DType::I32, "sum");
  add_spread("lists_odd_rows", {45001, 3}, 900, DType::F32, "sum");
  add_spread("lists_long_rows", {171, 808}, 90, DType::F16, "sum");
  add_spread("lists_products", {40, 37}, 60, DType::I64, "product");
  add_spread("sums_short_rows_in_bins", {500, 3}, 7001, DType::F32, "sum");
  add_spread("sums_rows_in_bins", {701, 13}, 21000, DType::F32, "sum");
  add_spread("sums_rows_of_halves_in_bins", {90, 6}, 9001, DType::F16, "sum");
  add_spread("sums_few_rows_by_elements", {11, 7}, 9001, DType::F32, "sum");
  add_spread("shares_rows_among_warps", {70, 8}, 2500, DType::I16, "max");
  add_spread("replaces_among_many_rows", {1'000'003, 1}, 500'000, DType::I16, "replace");
  add_spread("sorts_in_few_chunks", {300, 20}, 4500, DType::I16, "sum");
  const auto add_replacing = [&](const std::string& name, const Shape& rows, const Shape& updates) {
    cases.push_back(
        op_case("scatter_replaces_" + name, "scatter_elements",
                {noise(rows, DType::F16), random_tensor({DType::I64, updates}, 1, -rows[1], rows[1]),
                 noise(updates, DType::F16, 2)},
                {}, {{"axis", 1}}, {}));
  };
  add_replacing("in_short_segments", {151, 7}, {151, 3});
  add_replacing("in_slices_of_segments", {2, 301, 3}, {2, 200, 2});
  add_replacing("in_some_rows", {90, 11}, {70, 5});
  cases.push_back(op_case("scatter_thousands", "scatter",
                          {noise({300}, DType::F16), random_tensor({DType::I64, {4200}}, 1, 0, 300),
                           noise({4200}, DType::F16, 2)},
                          {}, {{"combine", "sum"}}, {}));
  cases.push_back({"scatter_messages_along_edges",
                   {noise({90, 4}), random_tensor({DType::I64, {4100}}, 1, -90, 90),
                    random_tensor({DType::I64, {4100}}, 2, 0, 80), noise({4100, 4}, DType::F32, 3)},
                   [](GraphBuilder& g, const Vars& x) {
                     const Var messages = g.op("gather", {x[0], x[1]});
                     const Var heard = g.op("scatter", {x[0], x[2], messages}, {{"combine", "sum"}});
                     return Vars{heard, g.op("scatter", {heard, x[2], x[3]}),
                                 g.op("scatter", {x[0], x[2], messages}, {{"combine", "max"}})};
                   }});
  return cases;
}

}  // namespace graphrun::test
