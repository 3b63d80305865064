#include <algorithm>
#include <iterator>
#include <set>

#include "graph/error.h"
#include "runtime/execution/executor.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"

namespace graphrun::test {
namespace {

void expect_outputs(const std::vector<NamedTensor>& actual, const std::vector<Tensor>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(find_difference(actual[i].tensor, expected[i], Tolerance::usual_for(expected[i].dtype()))
                  .value_or(""),
              "")
        << "output " << i;
  }
}

std::vector<Tensor> interpreted(const OpCase& op) {
  std::vector<Tensor> outputs;
  for (const NamedTensor& output : run_graph(op.graph(), "reference", op.named_inputs()))
    outputs.push_back(output.tensor);
  return outputs;
}

/// Each axis of that size gets the other one, and repeats what it held.
OpCase resized(OpCase op, int64_t from, int64_t to) {
  for (Tensor& input : op.inputs) {
    Shape shape = input.shape();
    std::ranges::replace(shape, from, to);
    Tensor other = Tensor::uninitialized({input.dtype(), shape});
    for (int64_t i = 0; i < other.size(); ++i) other.set(i, input.at(i % input.size()));
    input = other;
  }
  return op;
}

/// Those sizes of the inputs that a plan may take as symbols, if the interpreter can afford others.
std::set<int64_t> varying_sizes(const OpCase& op) {
  constexpr int64_t kMostElements = 5'000;
  std::set<int64_t> sizes;
  for (const Tensor& input : op.inputs) {
    if (input.size() == 0 || input.size() > kMostElements) return {};
    std::ranges::copy_if(input.shape(), std::inserter(sizes, sizes.end()),
                         [](int64_t size) { return size > 1; });
  }
  return sizes;
}

class Ops : public ::testing::TestWithParam<std::tuple<std::string, size_t>> {
 protected:
  void SetUp() override { GRAPHRUN_REQUIRE_DEVICE(device()); }
  static const std::string& device() { return std::get<0>(GetParam()); }
  static const OpCase& op() { return all_op_cases()[std::get<1>(GetParam())]; }
  static std::vector<Tensor> expected() { return op().expected.empty() ? interpreted(op()) : op().expected; }
};

TEST_P(Ops, GiveTheExpectedValues) {
  expect_outputs(run_graph(op().graph(), device(), op().named_inputs(), {}, {.exact_shapes = true}),
                 expected());
}

class OpsOfAnySize : public Ops {};

TEST_P(OpsOfAnySize, AgreeWithTheInterpreter) {
  Executor executor(std::make_shared<Engine>(op().graph(), open_device(device())));
  expect_outputs(executor.run(op().named_inputs()), expected());
  const std::set<int64_t> sizes = varying_sizes(op());
  for (const int64_t from : sizes) {
    Integers others{from + 1, 2 * from + 3};
    if (from == *sizes.begin()) others.insert(others.end(), {0, 1});
    for (const int64_t to : others) {
      SCOPED_TRACE(format("with {} for {}", to, from));
      const OpCase other = resized(op(), from, to);
      std::vector<Tensor> outputs;
      try {
        outputs = interpreted(other);
      } catch (const Error&) {
        EXPECT_THROW(executor.run(other.named_inputs()), Error);
        continue;
      }
      expect_outputs(executor.run(other.named_inputs()), outputs);
    }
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

std::vector<Ops::ParamType> compiling_devices_and_cases() {
  std::vector<Ops::ParamType> pairs = devices_and_cases();
  std::erase_if(pairs, [](const Ops::ParamType& pair) { return std::get<0>(pair) == "reference"; });
  return pairs;
}

std::string name_of_case(const ::testing::TestParamInfo<Ops::ParamType>& info) {
  return std::get<0>(info.param) + "_" + all_op_cases()[std::get<1>(info.param)].name;
}

INSTANTIATE_TEST_SUITE_P(, Ops, ::testing::ValuesIn(devices_and_cases()), name_of_case);
INSTANTIATE_TEST_SUITE_P(, OpsOfAnySize, ::testing::ValuesIn(compiling_devices_and_cases()), name_of_case);

}  // namespace
}  // namespace graphrun::test
