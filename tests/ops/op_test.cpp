#include "tests/ops/op_case.h"
#include "tests/support/devices.h"

namespace graphrun::test {
namespace {

class Ops : public ::testing::TestWithParam<std::tuple<std::string, size_t>> {};

TEST_P(Ops, GiveTheExpectedValues) {
  const auto& [device, index] = GetParam();
  GRAPHRUN_REQUIRE_DEVICE(device);
  const OpCase& op = all_op_cases()[index];
  const Graph graph = op.graph();
  std::vector<Tensor> expected = op.expected;
  if (expected.empty()) {
    for (const NamedTensor& output : run_graph(graph, "reference", op.named_inputs()))
      expected.push_back(output.tensor);
  }
  const std::vector<NamedTensor> actual = run_graph(graph, device, op.named_inputs());
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(find_difference(actual[i].tensor, expected[i], Tolerance::usual_for(expected[i].dtype()))
                  .value_or(""),
              "")
        << "output " << i;
  }
}

/// The interpreter is left out where it would only be compared with itself.
std::vector<Ops::ParamType> devices_and_cases() {
  std::vector<Ops::ParamType> pairs;
  for (const std::string& device : kDeviceNames) {
    for (size_t index = 0; index < all_op_cases().size(); ++index) {
      if (device != "reference" || !all_op_cases()[index].expected.empty()) pairs.emplace_back(device, index);
    }
  }
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(, Ops, ::testing::ValuesIn(devices_and_cases()), [](const auto& info) {
  return std::get<0>(info.param) + "_" + all_op_cases()[std::get<1>(info.param)].name;
});

}  // namespace
}  // namespace graphrun::test
