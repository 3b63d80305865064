// What no recorded case can show: random draws, faults of Deeplearning4j, failures and refusals.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/training/fixture.h"

namespace graphrun::test {
namespace {

using dl4j::layer_stack;
using dl4j::object;
using dl4j::SavedNetwork;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

class NetworkTraining : public DeviceTest {};
GRAPHRUN_ON_EACH_DEVICE(NetworkTraining);

constexpr int kNoisyInputs = 4096;

/// From weights of 0, one step towards a label of 1 leaves in each weight what the layer saw of its input.
std::string noisy_network(const std::string& dropout) {
  return SavedNetwork{layer_stack({regression_layer(
                          kNoisyInputs, format("'iupdater': {}, 'idropout': {}", sgd(0.5), dropout))}),
                      std::vector<float>(kNoisyInputs)}
      .zip();
}

Batch row_of_ones() {
  return {{"input", Tensor::full({DType::F32, {1, kNoisyInputs}}, 1)}, {"output.labels", f32({1, 1}, {1})}};
}

TEST_P(NetworkTraining, AdamCorrectsItsBiasAndSavesItsMoments) {
  Trainee trainee(slope_network(adam()).zip(), GetParam());
  EXPECT_EQ(trainee.fit(point(2, 3)), 1);  // the gradient is -4
  EXPECT_THAT(stored_state(trainee.saved()), Pointwise(DoubleNear(1e-6), Reals{1.125, -2, 4}));
}

TEST_P(NetworkTraining, EachKindOfDropoutHasItsMeanAndVariance) {
  struct Kind {
    std::string json;
    double mean;
    double variance;
  };
  for (const auto& [json, mean, variance] :
       {Kind{object("Dropout", "'p': 0.8"), 1, 0.25}, Kind{object("GaussianNoise", "'stddev': 0.5"), 1, 0.25},
        Kind{object("GaussianDropout", "'rate': 0.2"), 1, 0.25},
        Kind{object("AlphaDropout", "'p': 0.5, 'alpha': 2, 'lambda': 1"), 0.5 / std::sqrt(1.5), 1.5}}) {
    Trainee trainee(noisy_network(json), GetParam());
    trainee.fit(row_of_ones());
    const Reals seen = stored_state(trainee.saved());
    const double average = std::reduce(seen.begin(), seen.end()) / kNoisyInputs;
    const double squares = std::inner_product(seen.begin(), seen.end(), seen.begin(), 0.0) / kNoisyInputs;
    EXPECT_NEAR(average, mean, 4 * std::sqrt(variance / kNoisyInputs)) << json;
    EXPECT_NEAR(squares - average * average, variance, 0.1 * variance) << json;
  }
}

TEST_P(NetworkTraining, DrawsFollowTheSeedAndTheIterationSoResumingChangesNoBit) {
  const auto after = [&](int steps, const std::string& file, uint64_t seed) {
    Trainee trainee(file, GetParam(), seed);
    for (int step = 0; step < steps; ++step) trainee.fit(row_of_ones());
    return trainee.saved();
  };
  const std::string start = noisy_network(object("Dropout", "'p': 0.5"));
  const std::string twice = after(2, start, 1);
  EXPECT_TRUE(twice == after(1, after(1, start, 1), 1));
  EXPECT_FALSE(twice == after(2, start, 2));
  EXPECT_NEAR(std::ranges::count(stored_state(twice), 0), kNoisyInputs / 4.0, kNoisyInputs / 32.0);
}

TEST_P(NetworkTraining, ScoringDropsNothingAndChangesNothing) {
  Trainee trainee(slope_network(sgd(1), "'idropout': " + object("Dropout", "'p': 0.5")).zip(), GetParam());
  EXPECT_EQ(trainee.score(point(2, 5)), 9);
  EXPECT_EQ(trainee.trainer().counts().iteration, 0);
}

// h = w x + r h, with w = r = 1 and x = 1. The first piece has h = 1 and changes nothing, its label being 1.
// The second has h = 2 and a label of 0, so the slope 4 reaches r through the state that was carried over.
TEST_P(NetworkTraining, TruncatedBpttDifferentiatesFromTheCarriedState) {
  const std::string stack =
      layer_stack({object("SimpleRnn", "'nin': 1, 'nout': 1, 'iupdater': " + sgd(0.125)),
                   object("RnnLossLayer", "'lossFn': " + nd4j_object("LossL2"))});
  const SavedNetwork saved{"{'backpropType': 'TruncatedBPTT', 'tbpttFwdLength': 1, " + stack.substr(1),
                           {1, 1, 0}};
  Trainee trainee(saved.zip(), GetParam());
  EXPECT_EQ(trainee.fit({{"input", f32({1, 1, 2}, {1, 1})}, {"output.labels", f32({1, 1, 2}, {1, 0})}}), 4);
  EXPECT_EQ(trainee.trainer().counts().iteration, 2);
  EXPECT_THAT(stored_state(trainee.saved()), ElementsAre(0.5, 0.5, -0.5));
  EXPECT_EQ(trainee.fit({{"input", f32({2, 1, 1}, {1, 1})}, {"output.labels", f32({2, 1, 1}, {3, 3})}}), 9);
}

std::string series_network(const std::string& more_members = "") {
  return layer_stack(
      {object("SimpleRnn", "'nin': 1, 'nout': 1, " + more_members + "'iupdater': " + sgd(0.125)),
       object("RnnLossLayer", "'lossFn': " + nd4j_object("LossL2"))});
}

TEST_P(NetworkTraining, AnRnnLossLayerHeedsTheFeaturesMaskUnlessTheLabelsHaveOne) {
  Trainee trainee(SavedNetwork{series_network(), {0, 0, 0}}.zip(), GetParam());
  Batch batch{{"input", f32({1, 1, 2}, {0, 0})}, {"output.labels", f32({1, 1, 2}, {2, 3})}};
  EXPECT_EQ(trainee.score(batch), 13);
  batch.push_back({"input_mask", f32({1, 2}, {1, 0})});
  EXPECT_EQ(trainee.score(batch), 4);
  batch.push_back({"output.labels_mask", f32({1, 2}, {0, 1})});
  EXPECT_EQ(trainee.score(batch), 9);
}

TEST_P(NetworkTraining, ClippingLeavesRunningStatisticsAlone) {
  const std::string norm =
      object("BatchNormalization",
             "'nin': 1, 'nout': 1, 'decay': 0.5, 'eps': 1e-5, 'gradientNormalizationThreshold': 1e-9,"
             "'gradientNormalization': 'ClipL2PerLayer', 'iupdater': " +
                 sgd(1));
  Trainee trainee(
      SavedNetwork{layer_stack({norm, regression_layer(1, "'iupdater': " + sgd(0))}), {1, 0, 0, 1, 1}}.zip(),
      GetParam());
  trainee.fit({{"input", f32({2, 1}, {1, 7})}, {"output.labels", f32({2, 1}, {5, 0})}});
  EXPECT_THAT(stored_state(trainee.saved()), Pointwise(DoubleNear(1e-6), Reals{1, 0, 2, 5, 1}));
}

TEST_P(NetworkTraining, DivergingGoesBackToTheLastGoodState) {
  Trainee trainee(slope_network(sgd(1e30)).zip(), GetParam());
  trainee.fit(point(1, 1));
  trainee.fit(point(1, 2));
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "infinite at iteration 2", [&] { trainee.fit(point(1, 2)); }));
  EXPECT_EQ(trainee.trainer().counts().iteration, 1);
  EXPECT_THAT(stored_state(trainee.saved()), ElementsAre(1));
}

TEST_P(NetworkTraining, ABadBatchLosesNoStep) {
  Trainee trainee(slope_network(sgd(0.125)).zip(), GetParam());
  trainee.fit(point(2, 3));
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "'input' is not finite", [&] { trainee.fit(point(NAN, 1)); }));
  EXPECT_THROW(trainee.fit({{"input", f32({2, 1}, {1, 2})}, {"output.labels", f32({1, 1}, {1})}}), Error);
  EXPECT_THAT(stored_state(trainee.saved()), ElementsAre(1.5));
}

TEST(NetworkRefusals, NameWhatCannotBeTrained) {
  const std::string frozen =
      object("FrozenLayer", "'layer': " + regression_layer(1, "'iupdater': " + sgd(1)));
  const std::pair<SavedNetwork, const char*> refusals[] = {
      {slope_network("{'@class': 'com.example.Lion'}"), "Lion"},
      {slope_network(sgd(1), "'idropout': " + object("Shake")), "Shake"},
      {slope_network(nd4j_object("Sgd", "'learningRateSchedule': {'@class': 'com.example.Warm'}")), "Warm"},
      {{layer_stack({object("LossLayer", "'lossFn': " + nd4j_object("LossFMeasure"))}), {}}, "LossFMeasure"},
      {{layer_stack({object("DenseLayer", "'nin': 1, 'nout': 1")}), {1, 0}}, "has no loss function"},
      {slope_network(nd4j_object("AdaGrad", "'learningRate': 'NaN', 'epsilon': 1")),
       "schedule was not saved"},
      {{layer_stack({frozen}), {1}}, "no parameters that are not frozen"},
      {{"{'confs': [{'optimizationAlgo': 'LBFGS', 'layer': " + frozen + "}]}", {1}}, "LBFGS"},
  };
  for (const auto& refusal : refusals)
    EXPECT_TRUE(fails_with(ErrorKind::Unsupported, refusal.second, [&] { Trainee(refusal.first.zip()); }));
}

}  // namespace
}  // namespace graphrun::test
