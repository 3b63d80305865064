// Runs models that other programs saved against the outputs that those programs recorded.
//
// The cases are the folders <GRAPHRUN_TEST_DATA>/<collection>/<release>/<name>/, each with a case.json:
//   {"model": "model.fb", "inputs": {"x": "x.npy"}, "expected": {"y": "y.npy"}}
#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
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
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCollections[] = {"samediff", "dl4j"};

fs::path test_data() {
  const char* folder = std::getenv("GRAPHRUN_TEST_DATA");
  return folder == nullptr ? "" : folder;
}

#define REQUIRE_TEST_DATA(relative)                                 \
  if (test_data().empty() || !fs::exists(test_data() / (relative))) \
  GTEST_SKIP() << "GRAPHRUN_TEST_DATA does not name a folder that holds " << (relative)

struct SavedCase {
  explicit SavedCase(const fs::path& relative) {
    const fs::path folder = test_data() / relative;
    const auto index = nlohmann::json::parse(SharedBytes::map_file(folder / "case.json").view());
    model = folder / index.at("model").get<std::string>();
    for (const auto& [name, file] : index.at("inputs").items())
      inputs.push_back({name, read_tensor(folder / file.get<std::string>())});
    for (const auto& [name, file] : index.at("expected").items())
      expected.push_back({name, read_tensor(folder / file.get<std::string>())});
  }

  fs::path model;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> expected;
};

/// A collection that is absent is listed itself, so that it shows as skipped.
std::vector<std::string> find_cases() {
  std::vector<std::string> cases;
  for (const char* collection : kCollections) {
    if (test_data().empty() || !fs::is_directory(test_data() / collection)) {
      cases.emplace_back(collection);
      continue;
    }
    for (const fs::path& path : fs::recursive_directory_iterator(test_data() / collection)) {
      if (path.filename() != "case.json" ||
          SharedBytes::map_file(path).view().find("\"expected\": {}") != std::string::npos)
        continue;
      cases.push_back(path.parent_path().lexically_relative(test_data()));
    }
  }
  std::ranges::sort(cases);
  return cases;
}

/// The cases' own rule: a share of the largest finite magnitude, which counts as at least 0.01.
Tolerance tolerance_for(const Tensor& expected) {
  double largest = 0.01;
  for (const double value : expected.to_reals()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return {.absolute = largest * (is_half(expected.dtype()) ? 1e-2 : 1e-4)};
}

void expect_recorded_outputs(const Graph& graph, const SavedCase& saved, const std::string& device) {
  std::vector<std::string> names;
  for (const NamedTensor& output : saved.expected) names.push_back(output.name);
  const std::vector<NamedTensor> actual = run_graph(graph, device, saved.inputs, names);
  ASSERT_EQ(actual.size(), names.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor& expected = saved.expected[i].tensor;
    if (const auto difference = find_difference(actual[i].tensor, expected, tolerance_for(expected))) {
      ADD_FAILURE() << quote(names[i]) << ": " << *difference;
    }
  }
}

class SavedModel : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(SavedModel, GivesTheRecordedOutputs) {
  const auto& [device, relative] = GetParam();
  REQUIRE_TEST_DATA(relative);
  GRAPHRUN_REQUIRE_DEVICE(device);
  const SavedCase saved(relative);
  const Graph graph = read_model(saved.model);
  expect_recorded_outputs(graph, saved, device);
  if (HasFailure()) return;

  SCOPED_TRACE("after conversion");
  const TemporaryFolder folder;
  write_model(graph, folder / "converted.fb");
  expect_recorded_outputs(read_model(folder / "converted.fb"), saved, device);
}

INSTANTIATE_TEST_SUITE_P(
    , SavedModel, ::testing::Combine(::testing::ValuesIn(kDeviceNames), ::testing::ValuesIn(find_cases())),
    [](const auto& info) {
      std::string name = std::get<0>(info.param) + "_" + std::get<1>(info.param);
      std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
      return name;
    });

TEST(PublishedSameDiffFiles, AnUndecidedConditionalIsRefusedWithItsCause) {
  REQUIRE_TEST_DATA("samediff/upstream");
  const Graph graph = read_model(SavedCase("samediff/upstream/cond_true").model);
  EXPECT_TRUE(
      fails_with(ErrorKind::Unsupported, "both inputs live", [&] { run_graph(graph, "reference", {}); }));
}

TEST(PublishedSameDiffFiles, TrainedModelsGiveTheirPredictionsByDefault) {
  REQUIRE_TEST_DATA("samediff/upstream");
  for (const char* name : {"upstream/lenet_mnist", "upstream/mlp_mnist", "upstream/mlp_moon",
                           "upstream/cnn3d_synthetic", "upstream/lstm_sequence", "m2.1/model_mlp_trained",
                           "m2.1/model_cnn_trained", "beta7/model_mlp_trained"}) {
    const SavedCase saved(fs::path("samediff") / name);
    const Graph graph = read_model(saved.model);
    ASSERT_EQ(graph.body.results.size(), 1) << name;
    EXPECT_EQ(graph.values[graph.body.results[0]].name, saved.expected[0].name) << name;
  }
}

}  // namespace
}  // namespace graphrun::test
