#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "serialization/atomic_file.h"
#include "tests/command/fixture.h"
#include "tests/training/fixture.h"

namespace graphrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

class TrainCommand : public Command {
 protected:
  /// At a rate of 0, a row's loss is the square of its label.
  TrainCommand() { write_file("model.zip", slope_network(sgd(0)).zip()); }

  static Words on_five_rows(const Words& more) {
    Words words{"train",  "model.zip", "out.zip",           "--device", "cpu",
                "--json", "--input",   "input=[0,0,0,0,0]", "--input",  "output.labels=[1,3,5,7,9]"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  static nlohmann::json summary_of(const Words& words) {
    const Finished done = graphrun(words);
    EXPECT_EQ(done.code, 0) << done.err;
    return nlohmann::json::parse(done.out);
  }

  static Reals losses_of(const Words& words) { return summary_of(words).at("losses").get<Reals>(); }
};

TEST_F(TrainCommand, TakesAShortLastBatchValidatesAndWritesTheCurve) {
  const nlohmann::json summary =
      summary_of(on_five_rows({"--batch", "2", "--epochs", "2", "--loss-curve", "curve.csv", "--val-input",
                               "input=[0,0,0]", "--val-input", "output.labels=[1,1,4]"}));
  EXPECT_EQ(summary.at("iterations"), 6);
  EXPECT_EQ(summary.at("epochs"), 2);
  EXPECT_EQ(contents_of("curve.csv"),
            "step,epoch,loss,validation_loss\n1,0,5,\n2,0,37,\n3,0,81,6\n4,1,5,\n5,1,37,\n6,1,81,6\n");
}

TEST_F(TrainCommand, ShufflesByTheSeed) {
  const auto shuffled = [](const char* seed) {
    return losses_of(on_five_rows({"--batch", "1", "--shuffle", "--seed", seed}));
  };
  const Reals first = shuffled("1");
  EXPECT_THAT(first, UnorderedElementsAre(1, 9, 25, 49, 81));
  EXPECT_EQ(shuffled("1"), first);
  EXPECT_NE(shuffled("2"), first);
}

TEST_F(TrainCommand, ReadsBothKindsOfSavedDataSet) {
  const std::string features = dl4j::nd4j_vector({0, 0});
  write_file("single.bin", "\x13" + features + dl4j::nd4j_vector({2, 9}) + dl4j::nd4j_vector({1, 0}));
  std::string counts;
  for (const int32_t count : {1, 1, 0, 1}) counts += dl4j::java_number(count);
  write_file("multi.bin", counts + features + dl4j::nd4j_vector({1, 3}) + dl4j::nd4j_vector({-1}));
  EXPECT_THAT(losses_of({"train", "model.zip", "out.zip", "--device", "cpu", "--json", "--dataset",
                         "single.bin", "--dataset", "multi.bin"}),
              ElementsAre(2, 5));
  write_file("short.bin", "\x03" + features);
  expect_refusal({"train", "model.zip", "out.zip", "--device", "cpu", "--dataset", "short.bin"}, 2,
                 "short.bin");
}

TEST_F(TrainCommand, CtrlCSavesTheLastFinishedStep) {
  Process process(command_line(on_five_rows({"--steps", "100000000", "--checkpoint", "3"})));
  for (int wait = 0; wait < 6000 && !std::filesystem::exists("out.zip"); ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  process.signal(SIGINT);
  const Finished done = process.wait();
  ASSERT_EQ(done.code, 130) << done.err;
  EXPECT_EQ(Trainee(contents_of("out.zip")).trainer().counts().iteration,
            std::ssize(nlohmann::json::parse(done.out).at("losses")));
}

TEST_F(TrainCommand, ALossThatIsNotFiniteStopsTheRunAndKeepsTheLastGoodState) {
  write_file("model.zip", slope_network(sgd(0.125)).zip());
  const Finished done = graphrun({"train", "model.zip", "out.zip", "--device", "cpu", "--batch", "1",
                                  "--input", "input=[2,NaN,1]", "--input", "output.labels=[3,0,0]"});
  EXPECT_EQ(done.code, 5);
  EXPECT_THAT(done.err, HasSubstr("the loss is NaN at iteration 1"));
  EXPECT_THAT(stored_state(contents_of("out.zip")), ElementsAre(1.5));
}

TEST_F(TrainCommand, RefusesBeforeItTouchesTheOutput) {
  write_file("out.zip", "earlier");
  const auto with = [](const std::string& model, const char* labels) {
    return Words{"train", model, "out.zip", "--device", "cpu", "--input", "input=[1,2]", "--input", labels};
  };
  expect_refusal(with("model.zip", "output.labels=[1]"), 2, "differ in their number of rows");
  expect_refusal(with("model.zip", "labels=[1,2]"), 2, "training takes: 'input', 'output.labels'");
  expect_refusal(with(triangles_, "labels=[1,2]"), 3, "only Deeplearning4j and SameDiff");
  EXPECT_EQ(contents_of("out.zip"), "earlier");
}

}  // namespace
}  // namespace graphrun::test
