// The rules around the layers. What each layer computes is tested on real files, in tests/saved_models.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "serialization/model_io.h"
#include "tests/deeplearning4j/saved_network.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test::dl4j {
namespace {

Tensor output_of(const SavedNetwork& saved, const std::vector<NamedTensor>& inputs,
                 const Texts& outputs = {}) {
  return run_graph(saved.read(), "reference", inputs, outputs)[0].tensor;
}

std::optional<Shape> input_shape(const Graph& graph) { return graph.values[*graph.find("input")].shape; }

::testing::AssertionResult is_refused(const SavedNetwork& saved, ErrorKind kind,
                                      const std::string& fragment) {
  return fails_with(kind, fragment, [&] { saved.read(); });
}

std::string dense(const std::string& name, int inputs, int outputs) {
  return object("DenseLayer", format("'layerName': '{}', 'nin': {}, 'nout': {}", name, inputs, outputs));
}

std::string layer_vertex(const std::string& layer) {
  return object("LayerVertex", format("'layerConf': {{'layer': {}}}", layer));
}

const std::string kIdentity = object("ActivationLayer");

/// With the parameters {1, 1, 0}, it adds up the steps of a series with one channel.
const std::string kRunningSum = object("SimpleRnn", "'nin': 1, 'nout': 1");

TEST(Dl4jLayers, CanEachBeAskedForByName) {
  const SavedNetwork saved{layer_stack({dense("features", 2, 2), dense("features", 2, 1)}),
                           {1, 2, 3, 4, 10, 20, 1, -1, 0}};
  const NamedTensor x{"input", f32({1, 2}, {1, 100})};
  EXPECT_EQ(output_of(saved, {x}, {"features"}), f32({1, 2}, {211, 423}));
  EXPECT_EQ(output_of(saved, {x}, {"layer1"}), f32({1, 1}, {-212}));
  EXPECT_EQ(output_of(saved, {x}, {"output"}), f32({1, 1}, {-212}));
}

TEST(Dl4jLayers, TakeParametersInTheStatedOrderOrElseInTheDefaultOne) {
  const auto network = [](const std::string& order) {
    const std::string vertex = layer_vertex(dense("", 1, 1));
    return SavedNetwork{format("{{'networkInputs': ['x'], 'networkOutputs': ['b'], {1} 'vertices': {{'a': "
                               "{0}, 'b': {0}, 'c': {0}}},"
                               "'vertexInputs': {{'a': ['x'], 'b': ['a'], 'c': ['x']}}}}",
                               vertex, order),
                        {2, 0, 3, 0, 5, 0}};
  };
  const NamedTensor x{"x", f32({1, 1}, {1})};
  EXPECT_EQ(output_of(network("'topologicalOrderStr': ['x', 'a', 'b', 'c'],"), {x}), f32({1, 1}, {6}));
  EXPECT_EQ(output_of(network(""), {x}), f32({1, 1}, {10}));
  EXPECT_TRUE(is_refused(network("'topologicalOrderStr': ['x', 'b', 'a', 'c'],"), ErrorKind::InvalidFile,
                         "'b' reads 'a'"));
}

TEST(Dl4jShapes, TheFirstLayersFixTheChannelsAndTheLayout) {
  EXPECT_EQ(input_shape(SavedNetwork{layer_stack({kIdentity, dense("", 3, 1)}), {1, 2, 3, 4}}.read()),
            (Shape{kUnknownDim, 3}));
  const std::string recurrent = object("SimpleRnn", "'nin': 2, 'nout': 1, 'rnnDataFormat': 'NWC'");
  EXPECT_EQ(input_shape(SavedNetwork{layer_stack({recurrent}), {1, 2, 3, 4}}.read()),
            (Shape{kUnknownDim, kUnknownDim, 2}));
  EXPECT_EQ(input_shape(SavedNetwork{layer_stack({kIdentity})}.read()), std::nullopt);
}

TEST(Dl4jShapes, AFlatteningStepSuggestsAnImageSizeButOthersMayFit) {
  const std::string convolution =
      object("ConvolutionLayer", "'nin': 2, 'nout': 1, 'kernelSize': [3, 1], 'stride': [2, 1]");
  const std::string flatten =
      object("CnnToFeedForwardPreProcessor", "'inputHeight': 2, 'inputWidth': 3, 'numChannels': 1");
  const SavedNetwork saved{layer_stack({convolution, dense("", 6, 1)}, "'1': " + flatten),
                           std::vector<float>(14, 1)};
  EXPECT_EQ(input_shape(saved.read()), (Shape{kUnknownDim, 2, 5, 3}));
  EXPECT_EQ(output_of(saved, {{"input", Tensor::full({DType::F32, {1, 2, 6, 3}}, 1)}}), f32({1, 1}, {43}));
}

TEST(Dl4jShapes, AMergeLeavesTheRestOfItsChannelsToAnInput) {
  const std::string configuration = format(
      "{{'networkInputs': ['x', 'input'], 'networkOutputs': ['c'], 'vertices': {{'a': {}, 'b': {}, 'c': {}}},"
      "'vertexInputs': {{'a': ['x'], 'b': ['a', 'input'], 'c': ['b']}}}}",
      layer_vertex(dense("", 1, 2)), object("MergeVertex"), layer_vertex(dense("", 5, 1)));
  EXPECT_EQ(input_shape(SavedNetwork{configuration, std::vector<float>(10)}.read()), (Shape{kUnknownDim, 3}));
}

TEST(Dl4jMasks, AreOptionalAndClearTheState) {
  const SavedNetwork saved{layer_stack({kRunningSum}), {1, 1, 0}};
  const NamedTensor x{"input", f32({1, 1, 3}, {1, 2, 4})};
  EXPECT_EQ(output_of(saved, {x}), f32({1, 1, 3}, {1, 3, 7}));
  EXPECT_EQ(output_of(saved, {x, {"input_mask", f32({1, 3}, {1, 0, 1})}}), f32({1, 1, 3}, {1, 0, 4}));
}

TEST(Dl4jMasks, ChooseTheLastStepAndThePooledOnes) {
  const std::vector<NamedTensor> inputs{{"input", f32({2, 1, 3}, {1, 2, 4, 1, 2, 5})},
                                        {"input_mask", f32({2, 3}, {1, 1, 0, 1, 1, 1})}};
  const std::string last = object("LastTimeStep", "'underlying': " + kRunningSum);
  const std::string average = object("GlobalPoolingLayer", "'poolingType': 'AVG'");
  EXPECT_EQ(output_of({layer_stack({last}), {1, 1, 0}}, inputs), f32({2, 1}, {3, 8}));
  EXPECT_EQ(output_of({layer_stack({kRunningSum, average}), {1, 1, 0}}, inputs), f32({2, 1}, {2, 4}));
}

TEST(Dl4jLayers, ADecoderRunsWithoutItsEncoder) {
  const SavedNetwork saved{layer_stack({dense("code", 2, 1), dense("decoded", 1, 2)}),
                           {1, 1, 0, 2, 3, 10, 20}};
  EXPECT_EQ(output_of(saved, {{"code", f32({1, 1}, {5})}}), f32({1, 2}, {20, 35}));
}

TEST(Dl4jLayers, LearnedQueriesAttendToEveryExample) {
  const std::string learned =
      object("LearnedSelfAttentionLayer", "'nin': 1, 'layerParams': {'weightParams': {'Q': [1, 1, 2]}}");
  // A query of 0 takes the mean of the steps, and a large one their maximum.
  EXPECT_EQ(output_of({layer_stack({learned}), {0, 1000}}, {{"input", f32({2, 1, 2}, {1, 3, 8, 4})}}),
            f32({2, 1, 2}, {2, 3, 6, 8}));
}

TEST(Dl4jSteps, GoOnFromTheStateThatIsFed) {
  const std::string cubing =
      object("SimpleRnn", "'nin': 1, 'nout': 1, 'activationFn': " + object("ActivationCube"));
  const std::vector<NamedTensor> inputs{{"input", f32({1, 1, 2}, {1, -6})},
                                        {"past.layer0.h", f32({1, 1}, {1})}};
  const SavedNetwork sum{layer_stack({kRunningSum}), {1, 1, 0}};
  EXPECT_EQ(output_of(sum, inputs), f32({1, 1, 2}, {2, -4}));
  EXPECT_EQ(output_of(sum, inputs, {"present.layer0.h"}), f32({1, 1}, {-4}));
  EXPECT_EQ(output_of({layer_stack({cubing}), {1, 1, 0}}, inputs, {"present.layer0.h"}), f32({1, 1}, {8}));
}

TEST(Dl4jSteps, NeedNoTimeAxis) {
  const SavedNetwork saved{layer_stack({kRunningSum}), {1, 1, 0}};
  EXPECT_EQ(output_of(saved, {{"input", f32({2, 1}, {1, 2})}, {"past.layer0.h", f32({2, 1}, {10, 20})}}),
            f32({2, 1}, {11, 22}));
}

TEST(Dl4jSteps, ABidirectionalLayerHasNoState) {
  const std::string both = object("Bidirectional", format("'fwd': {0}, 'bwd': {0}", kRunningSum));
  EXPECT_FALSE((SavedNetwork{layer_stack({both}), std::vector<float>(6)}.read().find("past.layer0.h")));
}

TEST(Dl4jNormalizer, IsAppliedToRawInputsAndNoted) {
  const std::string without_labels(1, '\0');
  const std::string range = java_number(-1.0) + java_number(1.0);
  const NamedTensor x{"input", f32({1, 2}, {3, 8})};
  SavedNetwork saved{layer_stack({kIdentity})};

  saved.normalizer = java_text("STANDARDIZE") + without_labels + nd4j_vector({1, 0}) + nd4j_vector({2, 4});
  EXPECT_EQ(output_of(saved, {x}), f32({1, 2}, {1, 2}));
  EXPECT_EQ(std::ranges::count(saved.read().notes, "normalizer: STANDARDIZE, applied to the raw inputs"), 1);
  saved.normalizer =
      java_text("MIN_MAX") + without_labels + range + nd4j_vector({2, 0}) + nd4j_vector({6, 8});
  EXPECT_EQ(output_of(saved, {x}), f32({1, 2}, {-0.5, 1}));
  saved.normalizer = java_text("IMAGE_MIN_MAX") + range + java_number(16.0);
  EXPECT_EQ(output_of(saved, {x}), f32({1, 2}, {-0.625, 0}));

  saved.normalizer = java_text("CUSTOM");
  EXPECT_TRUE(is_refused(saved, ErrorKind::Unsupported, "normalize the inputs yourself"));
  saved.normalizer =
      java_text("MULTI_STANDARDIZE") + without_labels + java_number<int32_t>(2) + java_number<int32_t>(1);
  EXPECT_TRUE(is_refused(saved, ErrorKind::InvalidFile, "it is for 2 inputs, but the network has 1"));
}

TEST(Dl4jNormalizer, CanBeLeftOutAndCanRevertLabels) {
  SavedNetwork saved{layer_stack({kIdentity})};
  const auto output_with = [&](const ReadOptions& options) {
    return run_graph(saved.read(options), "reference", {{"input", f32({1, 2}, {3, 8})}})[0].tensor;
  };
  const std::string features =
      java_number(-1.0) + java_number(1.0) + nd4j_vector({2, 0}) + nd4j_vector({6, 8});
  saved.normalizer = java_text("MIN_MAX") + '\1' + features + nd4j_vector({10, 0}) + nd4j_vector({18, 2});
  EXPECT_EQ(output_with({.normalizes_inputs = false}), f32({1, 2}, {3, 8}));
  EXPECT_EQ(output_with({.reverts_labels = true}), f32({1, 2}, {12, 2}));
  EXPECT_EQ(output_with({.normalizes_inputs = false, .reverts_labels = true}), f32({1, 2}, {26, 9}));

  const TemporaryFolder folder;
  write_model(saved.read(), folder / "converted.fb");
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "convert the original again",
                         [&] { read_model(folder / "converted.fb", {.normalizes_inputs = false}); }));
  saved.normalizer = java_text("MIN_MAX") + '\0' + features;
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "no normalizer that was fitted to them",
                         [&] { saved.read({.reverts_labels = true}); }));
  saved.normalizer = java_text("CUSTOM");
  EXPECT_EQ(output_with({.normalizes_inputs = false}), f32({1, 2}, {3, 8}));
}

TEST(Dl4jRefusals, NameTheLayerItsClassAndARemedy) {
  const SavedNetwork lambda{layer_stack({"{'@class': 'com.example.Doubling', 'layerName': 'twice'}"})};
  EXPECT_TRUE(is_refused(lambda, ErrorKind::Unsupported,
                         "layer 'twice' (Doubling): the custom class 'com.example.Doubling'"));
  EXPECT_TRUE(is_refused(lambda, ErrorKind::Unsupported, "rebuild this part"));
  EXPECT_TRUE(is_refused({layer_stack({object("SameDiffLayer")})}, ErrorKind::Unsupported,
                         "layer 'layer0' (SameDiffLayer)"));
  const std::string own_activation =
      object("ActivationLayer", "'activationFn': {'@class': 'com.example.ActivationTanH'}");
  EXPECT_TRUE(
      is_refused({layer_stack({own_activation})}, ErrorKind::Unsupported, "com.example.ActivationTanH"));
}

TEST(Dl4jRefusals, ParametersMustAddUp) {
  const std::string configuration = layer_stack({dense("a", 1, 1), dense("b", 1, 2)});
  EXPECT_TRUE(is_refused({configuration, {1, 2, 3}}, ErrorKind::InvalidFile,
                         "layer 'b' (DenseLayer): it needs 2 parameters"));
  EXPECT_TRUE(is_refused({configuration, std::vector<float>(7)}, ErrorKind::InvalidFile,
                         "have 6 parameters, but coefficients.bin has 7"));
}

TEST(Dl4jRefusals, JsonHasLimits) {
  EXPECT_TRUE(is_refused({"{'confs': ["}, ErrorKind::InvalidFile, "not valid JSON"));
  EXPECT_TRUE(is_refused({std::string(1000, '[')}, ErrorKind::InvalidFile, "nests deeper"));
  EXPECT_TRUE(
      is_refused({"{}"}, ErrorKind::InvalidFile, "neither a MultiLayerNetwork nor a ComputationGraph"));
  EXPECT_TRUE(is_refused({layer_stack({dense("a", INT32_MAX, INT32_MAX)}), {1}}, ErrorKind::InvalidFile,
                         "layer 'a'"));
}

}  // namespace
}  // namespace graphrun::test::dl4j
