// ai.onnx.ml. classical_models.py compares whole models with the libraries that trained them.
#include <gmock/gmock.h>

#include <cmath>

#include "graph/labels.h"
#include "tests/onnx/fixture.h"

namespace graphrun::test::onnx {
namespace {

class OnnxMl : public OnnxTest {};

Fields ml_node(const std::string& op, const Texts& inputs, const Texts& outputs,
               const Fields& attributes = "") {
  return node(op, inputs, outputs, attributes + field(7, "ai.onnx.ml"));
}

/// One tree whose node 0 tests feature 0. Node 1, where the test holds, and node 2 are leaves.
Fields stump(const std::string& mode, float value, int64_t missing_holds = 0) {
  return attribute("nodes_treeids", Integers{0, 0, 0}) + attribute("nodes_nodeids", Integers{0, 1, 2}) +
         attribute("nodes_featureids", Integers{0, 0, 0}) +
         texts_attribute("nodes_modes", {mode, "LEAF", "LEAF"}) +
         reals_attribute("nodes_values", {value, 0, 0}) + attribute("nodes_truenodeids", Integers{1, 0, 0}) +
         attribute("nodes_falsenodeids", Integers{2, 0, 0}) +
         attribute("nodes_missing_value_tracks_true", Integers{missing_holds, 0, 0});
}

Fields leaf_weights(const std::string& prefix, float if_true, float if_false) {
  return attribute(prefix + "_treeids", Integers{0, 0}) + attribute(prefix + "_nodeids", Integers{1, 2}) +
         attribute(prefix + "_ids", Integers{0, 0}) +
         reals_attribute(prefix + "_weights", {if_true, if_false});
}

Fields regressor(const Fields& nodes) {
  return input("x") +
         ml_node("TreeEnsembleRegressor", {"x"}, {"y"},
                 nodes + leaf_weights("target", 1, 0) + attribute("n_targets", 1)) +
         output("y");
}

TEST_P(OnnxMl, EachComparisonIsExactAndRoutesMissingValues) {
  const Tensor x =
      f32({6, 1}, {-INFINITY, std::nextafter(2.0F, 0.0F), 2, std::nextafter(2.0F, 3.0F), INFINITY, NAN});
  const std::pair<const char*, std::vector<float>> modes[] = {
      {"BRANCH_LEQ", {1, 1, 1, 0, 0, 0}}, {"BRANCH_LT", {1, 1, 0, 0, 0, 0}},
      {"BRANCH_GTE", {0, 0, 1, 1, 1, 0}}, {"BRANCH_GT", {0, 0, 0, 1, 1, 0}},
      {"BRANCH_EQ", {0, 0, 1, 0, 0, 0}},  {"BRANCH_NEQ", {1, 1, 0, 1, 1, 1}}};
  for (auto [mode, expected] : modes) {
    EXPECT_TRUE(gives(regressor(stump(mode, 2)), {{"x", x}}, {f32({6, 1}, expected)})) << mode;
    expected.back() = 1;
    EXPECT_TRUE(gives(regressor(stump(mode, 2, 1)), {{"x", x}}, {f32({6, 1}, expected)})) << mode;
  }
}

TEST_P(OnnxMl, DeepAndShallowTreesAddUpByTarget) {
  // Tree t is a chain of tests x < 0, x < 1, ..., whose leaves count the tests that failed.
  const Integers lengths{0, 3, 20, 100, 70};
  Integers trees;
  Integers numbers;
  Integers if_true;
  Integers if_false;
  Integers leaf_trees;
  Integers leaf_numbers;
  Integers targets;
  Texts modes;
  std::vector<float> values;
  std::vector<float> weights;
  for (int64_t tree = 0; tree < std::ssize(lengths); ++tree) {
    for (int64_t number = 0; number <= 2 * lengths[tree]; ++number) {
      const bool is_leaf = number % 2 == 1 || number == 2 * lengths[tree];
      const int64_t failed = number / 2;
      trees.push_back(tree);
      numbers.push_back(number);
      modes.emplace_back(is_leaf ? "LEAF" : "BRANCH_LT");
      values.push_back(static_cast<float>(failed));
      if_true.push_back(number + 1);
      if_false.push_back(number + 2);
      if (!is_leaf) continue;
      leaf_trees.push_back(tree);
      leaf_numbers.push_back(number);
      targets.push_back(tree % 2);
      weights.push_back(static_cast<float>(failed));
    }
  }
  const Fields forest = attribute("nodes_treeids", trees) + attribute("nodes_nodeids", numbers) +
                        attribute("nodes_featureids", Integers(trees.size(), 1)) +
                        texts_attribute("nodes_modes", modes) + reals_attribute("nodes_values", values) +
                        attribute("nodes_truenodeids", if_true) + attribute("nodes_falsenodeids", if_false) +
                        attribute("target_treeids", leaf_trees) + attribute("target_nodeids", leaf_numbers) +
                        attribute("target_ids", targets) + reals_attribute("target_weights", weights) +
                        attribute("n_targets", 2);
  EXPECT_TRUE(gives(input("x") + ml_node("TreeEnsembleRegressor", {"x"}, {"y"}, forest) + output("y"),
                    {{"x", f32({4, 2}, {9, -1, 9, 7, 9, 150.5, 9, NAN})}},
                    {f32({4, 2}, {0, 0, 16, 11, 90, 103, 90, 103})}));
}

TEST_P(OnnxMl, BrokenTreesAreRefused) {
  const Inputs x{{"x", f32({1, 1}, {0})}};
  const auto with = [&](const char* name, const Integers& values) {
    return [=] { results(regressor(stump("BRANCH_LT", 2) + attribute(name, values)), x); };
  };
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "cycle", with("nodes_truenodeids", {0, 0, 0})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "has no node 7", with("nodes_truenodeids", {7, 0, 0})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "differ in length", with("nodes_truenodeids", {1})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "tests feature 3", with("nodes_featureids", {3, 0, 0})));
}

TEST_P(OnnxMl, TreesMayTestMembershipAndTakeTheLargestVote) {
  const Fields trees =
      attribute("n_targets", 2) + attribute("aggregate_function", 3) +
      attribute("tree_roots", Integers{0, 1}) +
      tensor_attribute("nodes_modes", ints({6, 0}).cast(DType::U8)) +
      attribute("nodes_featureids", Integers{0, 0}) + tensor_attribute("nodes_splits", f32({2}, {0, 4})) +
      tensor_attribute("membership_values", f32({4}, {5, 1, 3, NAN})) +
      attribute("nodes_truenodeids", Integers{0, 2}) + attribute("nodes_trueleafs", Integers{1, 1}) +
      attribute("nodes_falsenodeids", Integers{1, 3}) + attribute("nodes_falseleafs", Integers{1, 1}) +
      attribute("leaf_targetids", Integers{0, 0, 0, 1}) +
      tensor_attribute("leaf_weights", f32({4}, {-1, -3, -2, -7}));
  EXPECT_TRUE(gives(input("x") + ml_node("TreeEnsemble", {"x"}, {"y"}, trees) + output("y"),
                    {{"x", f32({4, 1}, {1, 2, 5, 6})}}, {f32({4, 2}, {-1, 0, -2, 0, -1, -7, -3, -7})}));
}

TEST_P(OnnxMl, OneScoreServesTwoClassesAndTextLabelsAreIndices) {
  const Fields labels = texts_attribute("classlabels_strings", {"no", "yes"});
  const auto classifier = [&](const Fields& settings) {
    return input("x") +
           ml_node("TreeEnsembleClassifier", {"x"}, {"text", "p"},
                   stump("BRANCH_LT", 2) + labels + settings) +
           node("Cast", {"text"}, {"label"}, attribute("to", kString)) +
           ml_node("ZipMap", {"p"}, {"maps"}, labels) + output("label") + output("maps");
  };
  const Inputs x{{"x", f32({2, 1}, {1, 3})}};
  const Fields chances = classifier(leaf_weights("class", 0.25, 1));
  EXPECT_TRUE(gives(chances, x, {ints({0, 1}), f32({2, 2}, {0.75, 0.25, 0, 1})}));
  EXPECT_TRUE(gives(
      classifier(leaf_weights("class", std::log(3.0F), 0) + text_attribute("post_transform", "LOGISTIC")), x,
      {ints({1, 0}), f32({2, 2}, {0.25, 0.75, 0.5, 0.5})}));
  const Graph graph = read(chances);
  for (const ValueId id : graph.body.results)
    EXPECT_EQ(labels_of_outputs(graph).at(id), (Texts{"no", "yes"}));
  EXPECT_THAT(graph.notes, ::testing::Contains("'label' holds indices in place of the labels 'no', 'yes'"));
}

TEST_P(OnnxMl, TextMayBePickedButNotRead) {
  const Fields picking = input("i", kInt64) +
                         field(5, tensor_header("names", kString, {2}) + field(6, "7") + field(6, "9")) +
                         ml_node("ArrayFeatureExtractor", {"names", "i"}, {"picked"});
  const Inputs inputs{{"i", ints({1, 0, 1})}};
  EXPECT_TRUE(gives(picking + output("picked"), inputs, {i64({1, 3}, {1, 0, 1})}));
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "element type string", [&] {
    results(picking + node("Cast", {"picked"}, {"y"}, attribute("to", kInt64)) + output("y"), inputs);
  }));
}

TEST_P(OnnxMl, FeaturesArePrepared) {
  const Fields graph =
      input("x") +
      ml_node("Imputer", {"x"}, {"whole"},
              reals_attribute("imputed_value_floats", {4, 5}) + real_attribute("replaced_value_float", NAN)) +
      ml_node("Scaler", {"whole"}, {"scaled"},
              reals_attribute("offset", {1}) + reals_attribute("scale", {1, 2})) +
      ml_node("Normalizer", {"scaled"}, {"unit"}, text_attribute("norm", "L2")) +
      ml_node("LabelEncoder", {"x"}, {"code"},
              reals_attribute("keys_floats", {NAN, 3}) + attribute("values_int64s", Integers{8, 9})) +
      ml_node("OneHotEncoder", {"code"}, {"hot"}, attribute("cats_int64s", Integers{9, 8})) +
      ml_node("FeatureVectorizer", {"unit", "hot"}, {"y"}, attribute("inputdimensions", Integers{3, 4})) +
      output("y");
  EXPECT_TRUE(gives(graph, {{"x", f32({2, 2}, {NAN, 3, 1, 1})}},
                    {f32({2, 7}, {0.6, 0.8, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0})}));
}

TEST_P(OnnxMl, ManyKeysAreSearchedAndTheFirstOfEqualsCounts) {
  std::vector<float> keys{NAN, -0.0F, INFINITY};
  for (int i = 0; i < 200; ++i) keys.push_back(static_cast<float>(i * 37 % 101 - 50));
  keys.push_back(NAN);
  std::vector<float> x{NAN, INFINITY, -INFINITY};
  for (int i = -110; i < 110; ++i) x.push_back(static_cast<float>(i) / 2);
  Integers codes;
  for (const float value : x) {
    const auto found = std::isnan(value) ? keys.begin() : std::ranges::find(keys, value);
    codes.push_back(found == keys.end() ? -1 : found - keys.begin());
  }
  const Fields table =
      reals_attribute("keys_floats", keys) + attribute("values_int64s", axis_range(0, std::ssize(keys)));
  EXPECT_TRUE(gives(input("x") + ml_node("LabelEncoder", {"x"}, {"y"}, table) + output("y"),
                    {{"x", f32({std::ssize(x)}, x)}}, {ints(codes)}));
}

TEST_P(OnnxMl, ALinearClassifierPicksItsLabel) {
  const Fields settings =
      reals_attribute("coefficients", {1, 0, 0, 1}) + reals_attribute("intercepts", {0, std::log(3.0F)}) +
      attribute("classlabels_ints", Integers{10, 20}) + text_attribute("post_transform", "SOFTMAX");
  EXPECT_TRUE(gives(input("x") + ml_node("LinearClassifier", {"x"}, {"label", "p"}, settings) +
                        output("label") + output("p"),
                    {{"x", f32({2}, {1, 1})}}, {ints({20}), f32({1, 2}, {0.25, 0.75})}));
}

TEST_P(OnnxMl, SupportVectorsVoteInPairs) {
  // One vector for each class, at 0, 1 and 2. With γ = ln 2, the kernel is 2 to the power −distance².
  const Fields svm =
      attribute("classlabels_ints", Integers{5, 6, 7}) + attribute("vectors_per_class", Integers{1, 1, 1}) +
      reals_attribute("support_vectors", {0, 1, 2}) + text_attribute("kernel_type", "RBF") +
      reals_attribute("kernel_params", {std::log(2.0F), 0, 0}) +
      reals_attribute("coefficients", {1, -1, -1, 1, 1, -1}) + reals_attribute("rho", {0, 0, 0});
  const auto graph = [&](const Fields& more) {
    return input("x") + ml_node("SVMClassifier", {"x"}, {"label", "z"}, svm + more) + output("label") +
           output("z");
  };
  const Inputs x{{"x", f32({1, 1}, {2})}};
  EXPECT_TRUE(gives(graph(""), x, {ints({7}), f32({1, 3}, {-0.4375, -0.9375, -0.5})}));

  // Chances of 1/3, 1/6 and 2/7 in the contests are those of classes in the ratio 1 : 2 : 5.
  const Fields platt = reals_attribute("prob_a", {0, 0, 0}) +
                       reals_attribute("prob_b", {std::log(2.0F), std::log(5.0F), std::log(2.5F)});
  EXPECT_EQ(find_difference(results(graph(platt), x)[1].tensor, f32({1, 3}, {0.125, 0.25, 0.625}),
                            {.absolute = 0.005}),
            std::nullopt);
}

GRAPHRUN_ON_EACH_DEVICE(OnnxMl);

}  // namespace
}  // namespace graphrun::test::onnx
