// Trains models that the real libraries saved, against the losses, outputs and files that those recorded.
//
// The cases are the folders <GRAPHRUN_TEST_DATA>/training/cases/<name>/, each with a trained.zip or
// trained.fb and a case.json:
//   {"model": "model.zip", "data": {"input": "x.npy", "output.labels": "y.npy"}, "steps": 2, "losses":
//   [1.4, 1.2],
//    "inputs": {"input": "x.npy"}, "expected": {"output": "z.npy"}}
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "graph/compare.h"
#include "serialization/model_io.h"
#include "serialization/tensor_io.h"
#include "serialization/zip.h"
#include "tests/support/devices.h"
#include "tests/training/fixture.h"

namespace graphrun::test {
namespace {

namespace fs = std::filesystem;

constexpr double kRecordedTolerance = 1e-4;
constexpr const char* kNoCases = "absent";

fs::path cases_folder() {
  const char* folder = std::getenv("GRAPHRUN_TEST_DATA");
  return folder == nullptr ? fs::path() : fs::path(folder) / "training/cases";
}

Texts case_names() {
  if (!fs::is_directory(cases_folder())) return {kNoCases};
  Texts names;
  for (const fs::path& path : fs::directory_iterator(cases_folder())) names.push_back(path.filename());
  std::ranges::sort(names);
  return names;
}

void expect_same_training_state(const SharedBytes& actual, const SharedBytes& expected) {
  const training::TrainableModel ours = training::parse_trainable_model(actual);
  const training::TrainableModel theirs = training::parse_trainable_model(expected);
  EXPECT_EQ(ours.counts.iteration, theirs.counts.iteration);
  EXPECT_EQ(ours.counts.epoch, theirs.counts.epoch);
  ASSERT_EQ(ours.state.size(), theirs.state.size());
  // A bias before a batch norm has a gradient of rounding errors alone, and so have its moments.
  constexpr Tolerance kTolerance{.absolute = 1e-6, .of_largest = kRecordedTolerance};
  const bool lacks_moments = is_zip(expected) && ZipReader(expected).find("updaterState.bin") == nullptr;
  for (size_t i = 0; i < (lacks_moments ? ours.evaluation.state.size() : ours.state.size()); ++i) {
    if (const auto difference = find_difference(ours.state[i], theirs.state[i], kTolerance))
      ADD_FAILURE() << "array " << i << " of the state: " << *difference;
  }
}

class RecordedTraining : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(RecordedTraining, Matches) {
  const auto& [device, name] = GetParam();
  if (name == kNoCases) GTEST_SKIP() << "GRAPHRUN_TEST_DATA does not name a folder that holds training/cases";
  GRAPHRUN_REQUIRE_DEVICE(device);
  const fs::path folder = cases_folder() / name;
  const auto index = nlohmann::json::parse(SharedBytes::map_file(folder / "case.json").view());
  const auto tensors = [&](const char* key) {
    Batch batch;
    for (const auto& entry : index.at(key).items())
      batch.push_back({entry.key(), read_tensor(folder / entry.value().get<std::string>())});
    return batch;
  };
  const fs::path model = folder / index.at("model").get<std::string>();

  Trainee trainee(std::string(SharedBytes::map_file(model).view()), device);
  for (const double loss : index.at("losses").get<Reals>())
    EXPECT_NEAR(trainee.fit(tensors("data")), loss, kRecordedTolerance * std::abs(loss));

  const SharedBytes trained = SharedBytes::copy_of(trainee.saved());
  expect_same_training_state(
      trained, SharedBytes::map_file((folder / "trained").replace_extension(model.extension())));
  for (const auto& [output, expected] : tensors("expected")) {
    const Tensor actual = run_graph(parse_model(trained), device, tensors("inputs"), {output})[0].tensor;
    if (const auto difference = find_difference(actual, expected, {.of_largest = kRecordedTolerance}))
      ADD_FAILURE() << quote(output) << ": " << *difference;
  }
}

INSTANTIATE_TEST_SUITE_P(, RecordedTraining,
                         ::testing::Combine(::testing::ValuesIn(kDeviceNames),
                                            ::testing::ValuesIn(case_names())),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

}  // namespace
}  // namespace graphrun::test
