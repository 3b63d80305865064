// Files as tools really write them, and ops that ONNX's own tests leave out.
#include <cmath>
#include <numbers>

#include "tests/onnx/fixture.h"

namespace graphrun::test::onnx {
namespace {

class OnnxExports : public OnnxTest {};

Tensor u8(Shape shape, const Integers& values) { return i64(std::move(shape), values).cast(DType::U8); }
Tensor i32(Shape shape, const Integers& values) { return i64(std::move(shape), values).cast(DType::I32); }

/// Doubles its value while that is below 8.
Fields doubling_body() {
  return input("i") + input("go") + input("value") + node("Add", {"value", "value"}, {"next"}) +
         node("Less", {"next", "eight"}, {"again"}) + output("again") + output("next");
}

TEST_P(OnnxExports, ALoopWithoutAConditionInputStillBreaks) {
  for (const char* most : {"ten", ""}) {
    EXPECT_TRUE(gives(input("x") + initializer("ten", ints({10})) + initializer("eight", f32({1}, {8})) +
                          node("Loop", {most, "", "x"}, {"y"}, graph_attribute("body", doubling_body())) +
                          output("y"),
                      {{"x", f32({}, {1})}}, {f32({}, {8})}));
  }
}

TEST_P(OnnxExports, ABodyGetsItsCounterInTheRankThatItDeclares) {
  const Fields body = input("i", kInt64, Shape{1}) + input("go") + output("go") + output("i");
  EXPECT_TRUE(
      gives(input("n", kInt64) + node("Loop", {"n", ""}, {"y"}, graph_attribute("body", body)) + output("y"),
            {{"n", ints({2})}}, {i64({2, 1}, {0, 1})}));
}

TEST_P(OnnxExports, InitializersMayBeInputsOfASubgraphOrComeTwice) {
  const Fields body = input("eight") + doubling_body() + initializer("eight", f32({}, {100})) +
                      initializer("eight", f32({}, {8}));
  EXPECT_TRUE(gives(initializer("x", f32({}, {5})) + initializer("x", f32({}, {3})) +
                        node("Loop", {"", "", "x"}, {"y"}, graph_attribute("body", body)) + output("y"),
                    {}, {f32({}, {12})}));
}

TEST_P(OnnxExports, VectorsOfAnyMagnitudeAreNormalized) {
  const Fields graph = input("x") + node("LpNormalization", {"x"}, {"y"}) + output("y");
  for (const float scale : {0x1p-140F, 0x1p-70F, 0x1p-42F, 1.0F, 0x1p22F, 0x1p62F, 0x1p120F}) {
    EXPECT_TRUE(gives(graph, {{"x", f32({2, 3}, {3 * scale, 0, -4 * scale, 0, 0, 0})}},
                      {f32({2, 3}, {0.6F, 0, -0.8F, 0, 0, 0})}))
        << scale;
  }
  EXPECT_TRUE(gives(graph, {{"x", f32({2, 2}, {0x1p100F, 1, NAN, 1})}}, {f32({2, 2}, {1, 0, NAN, NAN})}));
}

TEST_P(OnnxExports, DoublesOfAnyMagnitudeAreNormalized) {
  const Fields graph = input("x", kDouble) + node("LpNormalization", {"x"}, {"y"}) + output("y");
  for (const double scale : {0x1p-1060, 0x1p-600, 0x1p-100, 0x1p100, 0x1p1000})
    EXPECT_TRUE(gives(graph, {{"x", Tensor::of({2}, Reals{3 * scale, 4 * scale})}},
                      {Tensor::of({2}, Reals{0.6, 0.8})}))
        << scale;
}

TEST_P(OnnxExports, NodesMayComeInAnyOrder) {
  const Fields branch = node("Neg", {"inner"}, {"t"}) + node("Add", {"late", "x"}, {"inner"}) + output("t");
  const Fields branches = graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch);
  EXPECT_TRUE(gives(input("x") + input("c", kBool) + node("Abs", {"picked"}, {"y"}) +
                        node("If", {"c"}, {"picked"}, branches) + node("Mul", {"x", "x"}, {"late"}) +
                        output("y"),
                    {{"x", f32({}, {3})}, {"c", bools({}, {1})}}, {f32({}, {12})}));
}

TEST_P(OnnxExports, ACycleIsNamed) {
  const Fields graph =
      node("Abs", {"a"}, {"y"}) + node("Abs", {"b"}, {"a"}) + node("Abs", {"a"}, {"b"}) + output("y");
  EXPECT_TRUE(
      fails_with(ErrorKind::InvalidFile, "cycle: 'a' needs 'b', which needs 'a'", [&] { read(graph); }));
}

TEST_P(OnnxExports, ActivationsMayBeInAnyCaseAndListedForBothDirections) {
  EXPECT_TRUE(
      gives(input("x") + initializer("w", f32({1, 1, 1}, {2})) +
                node("RNN", {"x", "w", "w"}, {"", "h"}, texts_attribute("activations", {"RELU", "tanh"})) +
                output("h"),
            {{"x", f32({3, 1, 1}, {-1, 1, 3})}}, {f32({1, 1, 1}, {10})}));
}

TEST_P(OnnxExports, IntegerProductsOfVectorsKeepTheirRank) {
  const auto product = [](const Tensor& a, const Tensor& b, const Tensor& expected) {
    return gives(input("a", kUint8) + initializer("b", b) + initializer("one", u8({1}, {1})) +
                     initializer("unit", f32({1}, {1})) + initializer("zero", u8({1}, {0})) +
                     node("MatMulInteger", {"a", "b", "one", "one"}, {"y"}) +
                     node("QLinearMatMul", {"a", "unit", "one", "b", "unit", "one", "unit", "zero"}, {"q"}) +
                     output("y") + output("q"),
                 {{"a", a}}, {expected, expected.cast(DType::U8)});
  };
  const Tensor vector = u8({2}, {2, 3});
  const Tensor matrix = u8({2, 2}, {2, 3, 4, 5});
  EXPECT_TRUE(product(vector, matrix, i32({2}, {7, 10})));
  EXPECT_TRUE(product(matrix, vector, i32({2}, {5, 11})));
  EXPECT_TRUE(product(vector, vector, i32({}, {5})));
}

TEST_P(OnnxExports, RowsKeepTheirScalesInAProductWithAVector) {
  EXPECT_TRUE(
      gives(input("a", kUint8) + initializer("b", u8({2}, {1, 2})) + initializer("scales", f32({2}, {1, 3})) +
                initializer("unit", f32({}, {1})) + initializer("zero", u8({}, {0})) +
                node("QLinearMatMul", {"a", "scales", "zero", "b", "unit", "zero", "unit", "zero"}, {"q"}) +
                output("q"),
            {{"a", u8({2, 2}, {1, 2, 3, 4})}}, {u8({2}, {5, 33})}));
}

TEST_P(OnnxExports, ScalarsMayHaveRankOneAndTheReverse) {
  EXPECT_TRUE(gives(input("x") + initializer("low", f32({1}, {4})) + initializer("axis", i64({}, {0})) +
                        node("Clip", {"x", "low"}, {"clipped"}) +
                        node("Unsqueeze", {"x", "axis"}, {"vector"}) + output("clipped") + output("vector"),
                    {{"x", f32({}, {3})}}, {f32({}, {4}), f32({1}, {3})}));
}

TEST_P(OnnxExports, DeterminantsNeedPivotsAndMayBeZero) {
  const Tensor matrices =
      f32({3, 3, 3}, {0, 2, 0, 0, 0, 3, 4, 0, 0, 0, 1, 5, 2, 7, 1, 0, 0, 3, 1, 2, 3, 2, 4, 6, 0, 0, 1});
  EXPECT_TRUE(gives(input("x") + node("Det", {"x"}, {"y"}) + output("y"), {{"x", matrices}},
                    {f32({3}, {24, -6, 0})}));
}

TEST_P(OnnxExports, OpsThatLeftTheStandardStillRun) {
  const Fields scaling = real_attribute("scale", 2) + reals_attribute("bias", {1, -1});
  EXPECT_TRUE(
      gives(input("x") + node("ImageScaler", {"x"}, {"scaled"}, scaling) +
                node("Crop", {"scaled"}, {"cropped"}, attribute("border", Integers{1, 0, 0, 1})) +
                node("Affine", {"cropped"}, {"y"}, real_attribute("alpha", 10) + real_attribute("beta", 3)) +
                output("y"),
            {{"x", f32({1, 2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8})}}, {f32({1, 2, 1, 1}, {53, 113})}, 8));
}

TEST_P(OnnxExports, DeformedTapsAreInterpolatedAndMasked) {
  // The first tap moves half a pixel down, between 1 and 3. The second moves half a pixel past the right
  // edge.
  EXPECT_TRUE(
      gives(input("x") + input("offsets") + initializer("w", f32({1, 1, 1, 2}, {1, 10})) +
                initializer("b", f32({1}, {100})) + initializer("mask", f32({1, 2, 1, 1}, {1, 3})) +
                node("DeformConv", {"x", "w", "offsets", "b", "mask"}, {"y"},
                     attribute("strides", Integers{2, 1})) +
                output("y"),
            {{"x", f32({1, 1, 2, 2}, {1, 2, 3, 4})}, {"offsets", f32({1, 4, 1, 1}, {0.5, 0, 0, 0.5})}},
            {f32({1, 1, 1, 1}, {132})}));
}

TEST_P(OnnxExports, RoiAlignTakesTheLargestWeightedPixel) {
  EXPECT_TRUE(gives(input("x") + initializer("regions", f32({1, 4}, {0, 0, 2, 2})) +
                        initializer("images", ints({0})) +
                        node("RoiAlign", {"x", "regions", "images"}, {"y"},
                             text_attribute("mode", "max") + attribute("sampling_ratio", 1)) +
                        output("y"),
                    {{"x", f32({1, 1, 2, 2}, {1, 2, 12, 4})}}, {f32({1, 1, 1, 1}, {3})}));
}

TEST_P(OnnxExports, AVectorIsNormalizedAsOneChannel) {
  EXPECT_TRUE(gives(input("x") + initializer("one", f32({1}, {1})) + initializer("four", f32({1}, {4})) +
                        node("BatchNormalization", {"x", "four", "one", "one", "four"}, {"y"},
                             real_attribute("epsilon", 0)) +
                        output("y"),
                    {{"x", f32({2}, {2, 5})}}, {f32({2}, {3, 9})}));
}

TEST_P(OnnxExports, BoolsScatterByOrAndAnd) {
  const auto scatter = [](const char* reduction) {
    return node("ScatterElements", {"x", "at", "updates"}, {reduction},
                text_attribute("reduction", reduction)) +
           output(reduction);
  };
  EXPECT_TRUE(gives(input("x", kBool) + initializer("at", ints({0, 0, 1, 2})) +
                        initializer("updates", bools({4}, {1, 0, 1, 0})) + scatter("add") + scatter("mul"),
                    {{"x", bools({3}, {0, 1, 1})}}, {bools({3}, {1, 1, 1}), bools({3}, {0, 1, 0})}));
}

TEST_P(OnnxExports, TheRealBinsOfASpectrumHavePyTorchsPhase) {
  const Fields parts = input("signal") + initializer("re", i64({}, {0})) + initializer("im", i64({}, {1})) +
                       node("DFT", {"signal"}, {"bins"}, attribute("onesided", 1)) +
                       node("Gather", {"bins", "re"}, {"x"}, attribute("axis", 2)) +
                       node("Gather", {"bins", "im"}, {"y"}, attribute("axis", 2));
  constexpr float kPi = std::numbers::pi_v<float>;
  const Fields phase = initializer("zero", f32({}, {0})) + initializer("pi", f32({}, {kPi})) +
                       node("Div", {"y", "x"}, {"slope"}) + node("Atan", {"slope"}, {"angle"}) +
                       node("Greater", {"y", "zero"}, {"is_above"}) +
                       node("Add", {"angle", "pi"}, {"above"}) + node("Sub", {"angle", "pi"}, {"below"}) +
                       node("Where", {"is_above", "above", "below"}, {"phase"}) + output("phase");
  EXPECT_TRUE(gives(parts + phase, {{"signal", f32({1, 2, 1}, {-3, 1})}}, {f32({1, 2}, {kPi, kPi})}));
  EXPECT_TRUE(gives(parts + phase + output("angle"), {{"signal", f32({1, 2, 1}, {1, 1})}},
                    {f32({1, 2}, {kPi, kPi}), f32({1, 2}, {0, 0})}));
  EXPECT_TRUE(
      gives(input("x") + input("y") + phase, {{"x", f32({}, {-1})}, {"y", f32({}, {0})}}, {f32({}, {-kPi})}));
}

TEST_P(OnnxExports, MelBandsAreTriangles) {
  // From 0 to 2,100 Hz, the edges are 700·(4^(k/4) − 1) = 0, 290, 700 and 1,280 Hz: bins 0, 1, 2 and 5.
  EXPECT_TRUE(
      gives(initializer("bands", i64({}, {2})) + initializer("length", i64({}, {10})) +
                initializer("rate", i64({}, {2700})) + initializer("low", f32({}, {0})) + input("high") +
                node("MelWeightMatrix", {"bands", "length", "rate", "low", "high"}, {"y"}) + output("y"),
            {{"high", f32({}, {2100})}}, {f32({6, 2}, {0, 0, 1, 0, 0, 1, 0, 2.0F / 3, 0, 1.0F / 3, 0, 0})}));
}

TEST_P(OnnxExports, MultinomialFollowsItsChances) {
  constexpr int64_t kSamples = 4000;
  const Tensor samples =
      results(
          input("x") + node("Multinomial", {"x"}, {"y"}, attribute("sample_size", kSamples)) + output("y"),
          {{"x", f32({1, 4}, {-INFINITY, 500, -INFINITY, 500 + std::log(3.0F)})}})[0]
          .tensor;
  ASSERT_EQ(samples.type(), (TensorType{DType::I32, {1, kSamples}}));
  Integers counts(4);
  for (const int64_t sample : samples.to_integers()) ++counts.at(sample);
  EXPECT_EQ(counts[0] + counts[2], 0);
  EXPECT_NEAR(counts[1], kSamples / 4.0, 110);  // four standard deviations
}

TEST_P(OnnxExports, DropoutDropsOnlyInTraining) {
  const Fields graph = input("x") + input("training", kBool) + initializer("ratio", f32({}, {0.75})) +
                       node("Dropout", {"x", "ratio", "training"}, {"y", "kept"}) + output("y") +
                       output("kept");
  const Tensor ones = Tensor::full({DType::F32, {4000}}, 1);
  EXPECT_TRUE(gives(graph, {{"x", ones}, {"training", bools({}, {0})}}, {ones, ones.cast(DType::Bool)}));
  const Inputs dropped = results(graph, {{"x", ones}, {"training", bools({}, {1})}});
  int kept = 0;
  for (int64_t i = 0; i < ones.size(); ++i) {
    ASSERT_EQ(dropped[0].tensor.at(i).as<int>(), 4 * dropped[1].tensor.at(i).as<int>());
    kept += dropped[1].tensor.at(i).as<int>();
  }
  EXPECT_NEAR(kept, 1000, 110);
}

GRAPHRUN_ON_EACH_DEVICE(OnnxExports);

}  // namespace
}  // namespace graphrun::test::onnx
