#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "runtime/cpu/cpu_device.h"
#include "runtime/execution/executor.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"

namespace graphrun::test {
namespace {

using codegen::cpu::host_isa;

OpCase convolution_case(std::string name, Tensor input, int64_t filters, const Integers& pads,
                        int64_t stride = 1) {
  const Tensor weights = noise({filters, input.shape().back(), 3, 3}, DType::F32, 2);
  return op_case(std::move(name), "conv", {std::move(input)}, {weights, noise({filters})},
                 {{"channels_last", true}, {"pads", pads}, {"strides", Integers{stride, stride}}}, {});
}

/// Large enough to be shared among threads, and cut into blocks.
OpCases large_cases() {
  const auto attend = [](GraphBuilder&, const Vars& x) {
    return Vars{matmul(softmax(matmul(x[0], transpose(x[1], {0, 2, 1}))), x[1])};
  };
  const auto reduce = [](GraphBuilder&, const Vars& x) {
    return Vars{softmax(x[0]), reduce_sum(x[0], {0}), reduce_sum(x[0] * x[0], {0, 1})};
  };
  return {
      op_case("matmul", "matmul", {noise({2, 29, 150}), noise({2, 150, 131}, DType::F32, 2)}, {}, {}, {}),
      op_case("matmul_constant", "matmul", {noise({61, 150})}, {noise({150, 131}, DType::F32, 2)}, {}, {}),
      convolution_case("conv", noise({2, 15, 13, 24}), 70, {1, 1, 1, 1}, 2),
      convolution_case("winograd_2", noise({2, 11, 9, 32}), 70, {1, 1, 1, 1}),
      convolution_case("winograd_4", noise({1, 19, 22, 32}), 33, {2, 0, 0, 1}),
      {"attention", {noise({2, 101, 8}), noise({2, 150, 8}, DType::F32, 2)}, attend},
      {"reductions", {noise({257, 301})}, reduce},
      op_case("scan", "cumsum", {noise({3, 20, 300})}, {ints({1})}, {}, {}),
  };
}

std::vector<NamedTensor> run_on(const OpCase& op, const std::shared_ptr<Device>& device) {
  return Executor(std::make_shared<Engine>(op.graph(), device)).run(op.named_inputs());
}

void expect_like_reference(const OpCase& op, const std::vector<NamedTensor>& actual) {
  const std::vector<NamedTensor> expected = run_graph(op.graph(), "reference", op.named_inputs());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(find_difference(actual[i].tensor, expected[i].tensor, {.of_largest = 1e-5}), std::nullopt)
        << op.name;
  }
}

TEST(CpuDevice, GivesTheSameBitsWhateverTheThreadsAndCaches) {
  for (const OpCase& op : large_cases()) {
    const std::vector<NamedTensor> alone = run_on(op, open_cpu_device({.threads = 1}));
    expect_like_reference(op, alone);
    for (const auto& [cache_bytes, threads] : {std::pair{1 << 15, 1}, {1 << 16, 3}, {1 << 20, 7}}) {
      const std::vector<NamedTensor> shared =
          run_on(op, open_cpu_device({}, {host_isa(), cache_bytes, threads}));
      for (size_t i = 0; i < alone.size(); ++i)
        EXPECT_TRUE(shared[i].tensor == alone[i].tensor) << op.name << " on " << threads;
    }
  }
}

TEST(CpuDevice, KeepsInfinitiesWhereTheyBelongInAWinogradConvolution) {
  Tensor input = noise({1, 10, 10, 32});
  input.set(33 * 32 + 5, INFINITY);
  input.set(99 * 32, NAN);
  const OpCase op = convolution_case("conv", input, 32, {1, 1, 1, 1});
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, KeepsSoftmaxOfHugeProductsFinite) {
  const OpCase op{
      "softmax", {noise({9, 40})}, [](GraphBuilder&, const Vars& x) { return Vars{softmax(x[0] * 3e30)}; }};
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, PacksWeightsOnceForAllPlans) {
  const Tensor weights = noise({256, 256});
  const std::shared_ptr<Device> device = open_cpu_device({.threads = 1});
  Executor executor(
      std::make_shared<Engine>(op_case("", "matmul", {weights}, {weights}, {}, {}).graph(), device));
  for (const int64_t rows : {1, 2, 6, 12}) executor.run({{"x0", noise({rows, 256})}});
  EXPECT_THAT(device->allocated_bytes(),
              ::testing::AllOf(::testing::Ge(weights.byte_size()), ::testing::Lt(2 * weights.byte_size())));
}

TEST(CpuDevice, ServesManyCallersOfOneModel) {
  const OpCase op = large_cases()[1];
  const auto engine = std::make_shared<Engine>(op.graph(), open_cpu_device({.threads = 3}));
  const Tensor expected = run_on(op, open_cpu_device({.threads = 1}))[0].tensor;
  std::vector<std::jthread> callers(16);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Executor executor(engine);
      for (int round = 0; round < 5; ++round)
        EXPECT_TRUE(executor.run(op.named_inputs())[0].tensor == expected);
    });
  }
}

}  // namespace
}  // namespace graphrun::test
