// The ops in real files are tested in tests/saved_models. These are the rules around them, and the ops and
// arguments that ND4J's Java interface cannot write or gets wrong.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tests/ops/op_case.h"
#include "tests/samediff/saved_graph.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

/// Runs `node` on these constants. Its result is declared to have the dtype of `expected`.
::testing::AssertionResult gives(SavedNode node, const std::vector<Tensor>& inputs, const Tensor& expected) {
  SavedGraph saved;
  for (const Tensor& input : inputs)
    saved.constant(node.inputs.emplace_back(format("x{}", node.inputs.size())), input);
  node.outputs.insert(node.outputs.begin(), "y");
  node.dtype = expected.dtype();
  saved.add(node);
  const Tensor actual = run_graph(saved.read(), "reference", {}, {"y"})[0].tensor;
  const auto difference = find_difference(actual, expected, Tolerance::usual_for(expected.dtype()));
  return difference ? ::testing::AssertionFailure() << node.op << ": " << *difference
                    : ::testing::AssertionSuccess();
}

SavedNode custom(const char* op, Integers integers = {}, Reals reals = {}) {
  return {.op = op, .integers = std::move(integers), .reals = std::move(reals)};
}

SavedNode legacy(const char* op, Reals reals = {}) {
  return {.op = op, .reals = std::move(reals), .legacy = true};
}

Texts default_outputs(const SavedGraph& saved) {
  const Graph graph = saved.read();
  Texts names;
  for (const ValueId id : graph.body.results) names.push_back(graph.values[id].name);
  return names;
}

const Tensor kTwoByThree = f32({2, 3}, {1, 2, 3, 4, 5, 6});

TEST(SameDiffOps, TheDeclaredDTypeAppliesAfterThePromotedOne) {
  EXPECT_TRUE(gives(custom("multiply"), {ints({3}), f32({}, {0.5})}, ints({1})));
  EXPECT_TRUE(gives(legacy("sqrt"), {ints({9})}, f32({1}, {3})));
}

TEST(SameDiffOps, MaximumKeepsOnlyItsSecondNaNAndReluKeepsAny) {
  EXPECT_TRUE(gives(custom("maximum"), {f32({2}, {NAN, 1}), f32({2}, {2, NAN})}, f32({2}, {2, NAN})));
  EXPECT_TRUE(gives({.op = "relu", .scalar = 0}, {f32({2}, {NAN, -1})}, f32({2}, {NAN, 0})));
}

TEST(SameDiffOps, Arithmetic) {
  EXPECT_TRUE(gives(custom("floordiv"), {ints({-7, 7}), ints({2, -2})}, ints({-3, -3})));
  EXPECT_TRUE(gives(legacy("remainder"), {f32({4}, {5, 7, -5.5, 1}), f32({4}, {2, 2, 2, -3})},
                    f32({4}, {1, -1, 0.5, 1})));
  EXPECT_TRUE(gives(legacy("amax_pairwise"), {f32({2}, {-3, 1}), f32({2}, {2, 2})}, f32({2}, {-3, 2})));
  EXPECT_TRUE(gives(legacy("axpy", {2}), {f32({1}, {3}), f32({1}, {1})}, f32({1}, {7})));
  EXPECT_TRUE(gives(legacy("dropout", {0.5}), {kTwoByThree}, kTwoByThree));
  EXPECT_TRUE(gives(custom("lrelu"), {f32({1}, {-1})}, f32({1}, {-0.01F})));
}

TEST(SameDiffOps, Reductions) {
  EXPECT_TRUE(gives(custom("reduce_variance", {1}), {kTwoByThree}, f32({2}, {2.0F / 3, 2.0F / 3})));
  EXPECT_TRUE(gives(custom("reduce_stdev", {1}, {1, 1}), {kTwoByThree}, f32({2, 1}, {1, 1})));
  EXPECT_TRUE(gives(custom("reduce_sum", {2147483647}), {kTwoByThree}, f32({}, {21})));
  EXPECT_TRUE(gives(legacy("reduce_sum"), {kTwoByThree, ints({})}, kTwoByThree));
  EXPECT_TRUE(gives(custom("argamax"), {f32({3}, {1, -5, 2})}, i64({}, {1})));
  EXPECT_TRUE(gives(custom("top_k", {1, 2}), {kTwoByThree}, f32({2, 2}, {3, 2, 6, 5})));
}

TEST(SameDiffOps, Shapes) {
  EXPECT_TRUE(gives(custom("reshape", {-102, 3, -1}), {kTwoByThree}, f32({3, 2}, {1, 5, 4, 3, 2, 6})));
  EXPECT_TRUE(gives(custom("repeat", {2, 0, 1, -1}), {kTwoByThree}, f32({2, 3}, {1, 1, 3, 4, 4, 6})));
  EXPECT_TRUE(gives(custom("repeat", {2, 0}), {ints({1, 2})}, ints({1, 1, 2, 2})));
  EXPECT_TRUE(gives(custom("mirror_pad", {1}), {ints({1, 2}), i64({1, 2}, {2, 0})}, ints({2, 1, 1, 2})));
  EXPECT_TRUE(gives(custom("strided_slice", {0, 0, 2, 0, 1, 1, -1, 0, 0, 1, -1}), {kTwoByThree},
                    f32({3}, {6, 5, 4})));
  EXPECT_TRUE(gives(custom("range", {9, 0, -2}), {}, ints({9, 7, 5, 3, 1})));
  EXPECT_TRUE(gives(custom("gather", {1, 2}), {kTwoByThree}, f32({2}, {3, 6})));
  EXPECT_TRUE(gives(custom("scatter_nd"), {i64({2, 1}, {2, 2}), ints({3, 4}), ints({3})}, ints({0, 0, 7})));
  SavedNode split = custom("split", {3});
  split.outputs = {"second", "third"};
  EXPECT_TRUE(gives(split, {i64({}, {1}), kTwoByThree}, f32({2, 1}, {1, 4})));
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "reaches outside",
                         [] { gives(custom("slice", {1, 2}), {ints({1, 2})}, Tensor()); }));
}

TEST(SameDiffOps, Layers) {
  const Tensor row = f32({1, 1, 2, 1}, {3, 4});
  EXPECT_TRUE(gives(custom("pnormpool2d", {1, 2, 1, 1, 0, 0, 1, 1, 0, 2, 1}), {row}, f32({1, 1, 1, 1}, {5})));
  EXPECT_TRUE(gives(custom("deconv2d_tf", {1, 2, 1, 2, 0, 0, 1, 1, 1, 1}),
                    {ints({1, 1, 3, 1}), f32({1, 2, 1, 1}, {1, 10}), row}, f32({1, 1, 3, 1}, {3, 30, 4})));
  EXPECT_TRUE(gives(custom("sconv2d", {1, 1, 1, 1, 0, 0, 1, 1, 0, 1}),
                    {row, f32({1, 1, 1, 1}, {2}), f32({1}, {1})}, f32({1, 1, 2, 1}, {7, 9})));
  EXPECT_TRUE(gives(custom("resize_nearest_neighbor", {1, 3}), {row}, f32({1, 1, 3, 1}, {3, 3, 4})));
  EXPECT_TRUE(gives(custom("fused_batch_norm", {0, 0}, {1}),
                    {row, f32({1}, {4}), f32({1}, {1}), f32({1}, {3}), f32({1}, {3})},
                    f32({1, 1, 2, 1}, {1, 3})));
  EXPECT_TRUE(gives(custom("standardize", {0}), {f32({2}, {5, 5})}, f32({2}, {0, 0})));
  EXPECT_TRUE(gives(custom("batched_gemm", {0, 1}), {f32({1}, {2}), f32({1}, {0}), kTwoByThree, kTwoByThree},
                    f32({2, 2}, {28, 64, 64, 154})));
  // Scores 0 and ln 3 weigh the values 1 and 5 as one to three.
  EXPECT_TRUE(gives(custom("dot_product_attention_v2", {}, {std::log(3.0)}),
                    {f32({1, 1, 1}, {1}), f32({1, 2, 1}, {1, 5}), f32({1, 2, 1}, {0, 1})},
                    f32({1, 1, 1}, {4})));
}

TEST(SameDiffOps, RandomNumbersHaveTheirMeanAndDifferByNode) {
  const std::pair<SavedNode, double> cases[] = {{legacy("distribution_uniform", {1, 5}), 3},
                                                {legacy("distribution_gaussian", {-2, 0.5}), -2},
                                                {legacy("distribution_lognormal", {0, 0.5}), std::exp(0.125)},
                                                {legacy("distribution_bernoulli", {0.3}), 0.3}};
  for (auto [node, mean] : cases) {
    SavedGraph saved;
    node.shape = Shape{50, 80};
    for (const char* name : {"a", "b"}) {
      node.outputs = {name};
      saved.add(node);
    }
    const std::vector<NamedTensor> drawn = run_graph(saved.read(), "reference", {}, {"a", "b"});
    const Reals values = drawn[0].tensor.to_reals();
    EXPECT_EQ(drawn[0].tensor.shape(), node.shape);
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 4000, mean, 0.06) << node.op;
    EXPECT_NE(drawn[0].tensor, drawn[1].tensor);
  }
}

TEST(SameDiffOps, WhatIsNotImplementedIsListedAtOnce) {
  SavedGraph saved;
  saved.placeholder("x");
  saved.add({"svd", {"x"}, {"a"}});
  saved.add({"softmax", {"a"}, {"b"}, {-1, 7}});
  saved.add({"matmul", {"b", "x"}, {"c"}, {}, {0, 1}});
  saved.add({"conv2d", {"c", "x"}, {"d"}, {3, 3}});
  saved.add({"reversesubtract", {"d", "x", "x"}, {"y"}});
  for (const char* cause : {"op 'svd' (node 'a')", "argument I1 is 7", "beta is 1", "argument I2 is missing",
                            "it has 3 inputs"}) {
    EXPECT_TRUE(fails_with(ErrorKind::Unsupported, cause,
                           [&] { run_graph(saved.read(), "reference", {{"x", kTwoByThree}}); }));
  }
}

class SameDiffOutputs : public ::testing::Test {
 protected:
  SameDiffOutputs() {
    saved.placeholder("x");
    saved.placeholder("label");
    saved.weights("w", f32({}, {2}));
    saved.add({"multiply", {"x", "w"}, {"logits"}});
  }

  SavedGraph saved;
};

TEST_F(SameDiffOutputs, ArePredictionsThatNeedNoLabel) {
  saved.add({"softmax", {"logits"}, {"probabilities"}});
  saved.add({"softmax_cross_entropy_loss", {"logits", "w", "label"}, {"loss"}, {3}});
  EXPECT_EQ(default_outputs(saved), Texts{"probabilities"});
  EXPECT_EQ(run_graph(saved.read(), "reference", {{"x", f32({1}, {1})}})[0].tensor, f32({1}, {1}));
}

TEST_F(SameDiffOutputs, LeaveOutAHandWrittenLossAndItsPenalty) {
  saved.add({"squaredsubtract", {"logits", "label"}, {"error"}});
  saved.add({"multiply", {"w", "w"}, {"penalty"}});
  saved.add({"add", {"error", "penalty"}, {"loss"}});
  saved.losses = {"loss"};
  EXPECT_EQ(default_outputs(saved), Texts{"logits"});
}

TEST_F(SameDiffOutputs, SurviveAnInputThatIsAlsoTheLabel) {
  saved.add({"mean_sqerr_loss", {"logits", "w", "x"}, {"loss"}, {3}});
  EXPECT_EQ(default_outputs(saved), Texts{"logits"});
}

TEST_F(SameDiffOutputs, AreTheDeclaredOnesIfAny) {
  saved.add({"softmax", {"logits"}, {"probabilities"}});
  saved.outputs = {"logits"};
  EXPECT_EQ(default_outputs(saved), Texts{"logits"});
}

}  // namespace
}  // namespace graphrun::test
