// The forms of 0.5 to 1.0.0-alpha. compare.sh checks files that those releases wrote.
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/deeplearning4j/saved_network.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace graphrun::test::dl4j {
namespace {

Tensor early_output(const SavedNetwork& saved, const Tensor& x, const ReadOptions& options = {}) {
  return run_graph(saved.read(options), "reference", {{"input", x}})[0].tensor;
}

TEST(Dl4jEarlyJson, WrapsObjectsAndMayNameActivationsByStrings) {
  const SavedNetwork saved{layer_stack({"{'dense': {'nin': 1, 'nout': 2, 'activationFunction': 'leakyrelu'}}",
                                        "{'activation': {'activationFn': {'HardTanh': {}}}}"}),
                           {3, -50, 0, 0}};
  EXPECT_EQ(early_output(saved, f32({1, 1}, {1})), f32({1, 2}, {1, -0.5}));
}

TEST(Dl4jEarlyJson, HasGraphsWhoseVerticesMayBeNamedLikeItsKeys) {
  const SavedNetwork saved{
      "{'networkInputs': ['input'], 'networkOutputs': ['size'], 'vertexInputs': {'layer': ['input'], 'size': "
      "['layer']},"
      "'vertices': {'layer': {'LayerVertex': {'layerConf': {'layer': {'Upsampling2D': {'size': 2}}}}},"
      "'size': {'PreprocessorVertex': {'preProcessor': {'cnnToFeedForward':"
      "{'inputHeight': 2, 'inputWidth': 2, 'numChannels': 1}}}}}}"};
  EXPECT_EQ(early_output(saved, f32({1, 1, 1, 1}, {7})), f32({1, 4}, {7, 7, 7, 7}));
}

TEST(Dl4jEarlyJson, LstmGatesAreSigmoids) {
  // With no weights each gate is one half, and the candidate is its bias.
  std::vector<float> parameters(15);
  parameters[11] = 8;
  const std::string lstm =
      "{'gravesLSTM': {'nin': 1, 'nout': 1, 'activationFunction': 'identity', 'forgetGateBiasInit': 1}}";
  EXPECT_EQ(early_output({layer_stack({lstm}), parameters}, f32({1, 1, 2}, {0, 0})), f32({1, 1, 2}, {2, 3}));
}

TEST(Dl4jEarlyJson, OneDimensionalKernelsHaveTheWindowLast) {
  const SavedNetwork saved{layer_stack({"{'convolution1d': {'nin': 2, 'nout': 1, 'kernelSize': [2, 1]}}"}),
                           {0, 1, 10, 100, 1000}};
  EXPECT_EQ(early_output(saved, f32({1, 2, 2}, {1, 2, 3, 4})), f32({1, 1, 1}, {4321}));
}

TEST(Dl4jEarlyJson, PriorBoxesAreStoredWithStrides) {
  const auto yolo = [](int offset) {
    return SavedNetwork{layer_stack(
        {format("{{'Yolo2OutputLayer': {{'boundingBoxes': {{'dataBuffer': [1, 2, 3, 4], 'shapeField': [2, 2],"
                "'strideField': [1, 2], 'offsetField': {}}}}}}}",
                offset)})};
  };
  EXPECT_EQ(early_output(yolo(0), Tensor::full({DType::F32, {1, 12, 1, 1}}, 0)),
            f32({1, 12, 1, 1}, {0.5, 0.5, 1, 3, 0.5, 1, 0.5, 0.5, 2, 4, 0.5, 1}));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "reaches past its data", [&] { yolo(1).read(); }));
}

TEST(Dl4jEarlyJson, NamesACustomClass) {
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "the custom class 'Doubling'",
                         [] { SavedNetwork{layer_stack({"{'Doubling': {}}"})}.read(); }));
}

/// The start of an object of a new class. `fields` are as the stream describes them.
std::string java_object(const std::string& name, const Texts& fields, char flags = 2) {
  return "sr" + java_text(name) + java_number<int64_t>(0) + flags +
         java_number(static_cast<uint16_t>(fields.size())) + join(fields, "") + "xp";
}

std::string object_field(const std::string& name) {
  return 'L' + java_text(name) + 't' + java_text("Ljava/lang/Object;");
}

std::string serialized_scalar(float value) {
  const std::string data =
      java_text("JAVACPP") + java_number<int32_t>(1) + java_text("FLOAT") + java_number(value);
  return java_object("Proxy", {}, 3) + 'w' + static_cast<char>(data.size()) + data + 'x';
}

std::string serialized_statistics(float mean, float deviation) {
  return java_object("Stats", {object_field("mean"), object_field("std")}) + serialized_scalar(mean) +
         serialized_scalar(deviation);
}

TEST(Dl4jEarlyNormalizer, IsReadFromJavaSerialization) {
  const std::string header("\xAC\xED\0\5", 4);
  const std::string whole =
      header +
      java_object("org.nd4j.NormalizerStandardize",
                  {'Z' + java_text("fitLabels"), object_field("featureStats"), object_field("labelStats")}) +
      '\1' + serialized_statistics(1, 2) + serialized_statistics(100, 10);
  SavedNetwork saved{layer_stack({"{'activation': {}}"}), {}, whole};
  EXPECT_EQ(early_output(saved, f32({1, 1}, {7})), f32({1, 1}, {3}));
  EXPECT_EQ(early_output(saved, f32({1, 1}, {7}), {.reverts_labels = true}), f32({1, 1}, {130}));

  for (size_t size = header.size(); size < whole.size(); size += 7) {
    saved.normalizer = whole.substr(0, size);
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { saved.read(); })) << size;
  }
  // A class that is its own superclass.
  saved.normalizer = header + java_object("Loop", {});
  saved.normalizer.back() = 'q';
  saved.normalizer += java_number<int32_t>(0x7E0000);
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "nests deeper", [&] { saved.read(); }));
}

}  // namespace
}  // namespace graphrun::test::dl4j
