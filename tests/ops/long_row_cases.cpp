// Reductions whose rows are long enough to be cut into parts, or read in batches.
#include <cmath>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

Var group_norm_with_channels_last(Var x, int64_t groups) {
  return transpose(apply("group_norm", transpose(x, {0, 2, 1}), {{"groups", groups}}), {0, 2, 1});
}

/// Too few rows to fill a GPU.
void add_split_reduction_cases(OpCases& cases) {
  cases.push_back(
      unary_case("split_column_sums", noise({1031, 12}), [](Var x) { return reduce_sum(x, {0}); }));
  cases.push_back(
      unary_case("sums_of_long_columns", noise({16500, 128}), [](Var x) { return reduce_sum(x, {0}); }));
  cases.push_back(unary_case("group_norm_in_parts", noise({1, 66000, 8}),
                             [](Var x) { return group_norm_with_channels_last(x + 3, 2); }));
  cases.push_back(unary_case("split_sums_of_odd_lines", noise({90, 3, 4099}),
                             [](Var x) { return reduce_sum(x, {0, 2}); }));
  cases.push_back(unary_case("split_softmax", noise({2, 9001}), [](Var x) { return softmax(x * 9); }));
  cases.push_back(unary_case("sums_of_odd_columns", noise({300, 3001}, DType::F16),
                             [](Var x) { return reduce_sum(x, {0}); }));
  cases.push_back(unary_case("split_pooling", noise({2, 36, 36, 8}, DType::F16),
                             [](Var x) { return reduce_max(x, {1, 2}); }));
  cases.push_back(unary_case("split_group_norm", noise({1, 1700, 10}),
                             [](Var x) { return group_norm_with_channels_last(x + 3, 2); }));
}

/// The first row is mostly masked, the second wholly, and the third has an infinity.
Tensor masked_scores(int64_t length, DType dtype) {
  Tensor scores = noise({4, length}, dtype);
  for (int64_t i = 500; i < 2 * length; ++i) scores.set(i, -INFINITY);
  scores.set(2 * length + 7, INFINITY);
  return scores;
}

/// Each part takes its own maximum or mean.
void add_corrected_part_cases(OpCases& cases) {
  for (const DType dtype : {DType::F16, DType::F32}) {
    cases.push_back(unary_case(format("softmax_of_masked_parts_{}", dtype), masked_scores(70001, dtype),
                               [](Var x) { return softmax(x); }));
  }
  cases.push_back(unary_case("exponentials_of_masked_parts", masked_scores(65536, DType::F32),
                             [](Var x) { return exp(x - reduce_max(x, {1}, true)); }));
  cases.push_back(unary_case("log_softmax_in_parts", noise({2, 70001}),
                             [](Var x) { return apply("log_softmax", x * 9); }));
  Tensor tied = masked_scores(70001, DType::F32);
  for (const int64_t column : {3, 4, 40000}) tied.set(3 * 70001 + column, 30);
  cases.push_back(unary_case("log_softmax_of_masked_and_tied_parts", tied,
                             [](Var x) { return apply("log_softmax", x); }));
  Tensor drifting = noise({2, 70001});
  for (int64_t i = 0; i < drifting.size(); ++i)
    drifting.set(i, drifting.at(i).as<double>() + 1e-4 * static_cast<double>(i));
  cases.push_back(
      unary_case("layer_norm_of_drifting_parts", drifting, [](Var x) { return apply("layer_norm", x); }));
  cases.push_back(unary_case("group_norm_in_uneven_parts", noise({1, 66001, 32}),
                             [](Var x) { return group_norm_with_channels_last(x + 3, 4); }));
  cases.push_back(unary_case("variance_of_uneven_columns", noise({16411, 128}), [](Var x) {
    return x.builder->op("reduce_variance", {x + 3, x.builder->integers({0})});
  }));
}

/// Their starts fall anywhere within a vector.
void add_ragged_row_cases(OpCases& cases) {
  cases.push_back(unary_case("ragged_log_softmax", noise({9, 4099}, DType::F16),
                             [](Var x) { return apply("log_softmax", x * 9); }));
  cases.push_back(op_case("ragged_layer_norm", "layer_norm", {noise({5, 4103}), noise({4103}, DType::F32, 2)},
                          {}, {}, {}));
  cases.push_back(unary_case("ragged_softmax_of_padded_rows", noise({3, 4112}, DType::F16), [](Var x) {
    GraphBuilder& g = *x.builder;
    return softmax(g.op("slice", {x, g.integers({0}), g.integers({4105}), g.integers({1})}) * 9);
  }));
  cases.push_back(unary_case("ragged_softmax_in_shared_memory", noise({17, 20483}, DType::F16),
                             [](Var x) { return softmax(x * 9); }));
  cases.push_back(op_case("ragged_arg_max", "arg_max", {noise({17, 20483})}, {ints({1})}, {}, {}));
  cases.push_back(
      unary_case("sums_of_three_columns", noise({40001, 3}), [](Var x) { return reduce_sum(x * x, {0}); }));
}

/// Too long for the registers of one block.
void add_cluster_row_cases(OpCases& cases) {
  for (const DType dtype : {DType::F16, DType::F32}) {
    cases.push_back(unary_case(format("cluster_softmax_{}", dtype), masked_scores(40003, dtype),
                               [](Var x) { return softmax(x); }));
  }
  cases.push_back(op_case("cluster_layer_norm", "layer_norm",
                          {noise({3, 17000}), noise({17000}, DType::F32, 2)}, {}, {}, {}));
  cases.push_back(unary_case("cluster_group_norm", noise({2, 6, 9001}),
                             [](Var x) { return apply("group_norm", x + 3, {{"groups", 2}}); }));
  cases.push_back(unary_case("cluster_softmax_in_shared_memory", noise({5, 140001}, DType::F16),
                             [](Var x) { return softmax(x * 9); }));
  cases.push_back(op_case("cluster_arg_max", "arg_max", {noise({2, 50001})}, {ints({1})}, {}, {}));
  cases.push_back(unary_case("cluster_log_softmax_of_longest_held_row", noise({1, 262144}, DType::F16),
                             [](Var x) { return apply("log_softmax", x * 9); }));
}

void add_arg_extreme_cases(OpCases& cases) {
  const Tensor rows =
      f32({5, 4}, {-0.0F,    0,    -1,        0,         0,         -0.0F,     1,  -0.0F, 2,  NAN,
                   INFINITY, -NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -2, -3,    -2, -3});
  const auto add = [&](const std::string& op, bool last, const Integers& expected) {
    cases.push_back(op_case(format("{}_of_special_ties_{}", op, last ? "last" : "first"), op, {rows},
                            {ints({1})}, {{"last", last}}, {ints(expected)}));
  };
  add("arg_max", false, {0, 2, 1, 0, 0});
  add("arg_max", true, {3, 2, 3, 3, 2});
  add("arg_min", false, {2, 0, 1, 0, 1});
  add("arg_min", true, {2, 3, 3, 3, 3});
}

}  // namespace

OpCases long_row_cases() {
  OpCases cases;
  add_split_reduction_cases(cases);
  add_corrected_part_cases(cases);
  add_ragged_row_cases(cases);
  add_cluster_row_cases(cases);
  add_arg_extreme_cases(cases);
  return cases;
}

}  // namespace graphrun::test
