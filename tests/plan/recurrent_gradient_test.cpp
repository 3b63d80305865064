// Planning the gradient of recurrent layers costs the same for any number of steps, and is done once.
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "codegen/cpu/target.h"
#include "codegen/cuda/target.h"
#include "runtime/execution/executor.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

/// An embedding, two LSTMs, and a loss on both the largest and the last of their outputs.
Graph gradients_of_two_lstms() {
  GraphBuilder g;
  Vars operands{Var{}};
  const auto weights = [&](const Shape& shape) {
    const std::string name = "w" + std::to_string(operands.size());
    return operands.emplace_back(g.variable(name, noise(shape, DType::F32, operands.size())));
  };
  Var y =
      g.op("gather", {weights({10, 4}), g.placeholder("ids", DType::I64, Shape{kUnknownDim, kUnknownDim})});
  for (int layer = 0; layer < 2; ++layer)
    y = g.op("lstm", {y, weights({4, 16}), weights({4, 16}), weights({16})});
  operands[0] = softmax(reduce_max(y, {0})) * g.op("gather", {y, g.integers({-1})});
  for (size_t i = 0; const Var gradient : g.op_with_outputs("gradient", operands.size() - 1, operands))
    g.output("gradient" + std::to_string(i++), gradient);
  return g.finish();
}

std::vector<NamedTensor> ids(int64_t steps) { return {{"ids", noise({steps, 3}, DType::I64)}}; }

TEST(RecurrentGradient, HasOnePlanForAllLengths) {
  const Graph graph = gradients_of_two_lstms();
  Executor executor(std::make_shared<Engine>(graph, open_device("cpu", {.threads = 1})));
  for (const int64_t steps : {7, 3, 4, 20, 45}) {
    const std::vector<NamedTensor> actual = executor.run(ids(steps));
    const std::vector<NamedTensor> expected = run_graph(graph, "reference", ids(steps));  // unrolled if short
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(find_difference(actual[i].tensor, expected[i].tensor, Tolerance::usual_for(DType::F32))
                    .value_or(""),
                "")
          << "gradient " << i << " of " << steps << " steps";
    }
  }
  executor.run(ids(20'000));
  EXPECT_EQ(executor.engine().planner().statistics().plans, 1);
}

TEST(RecurrentGradient, IsAForwardAndABackwardLoopForEachLayer) {
  const auto sizes_for = [](int64_t steps) {
    Integers sizes;
    for (const ir::Function& function : stages_of(gradients_of_two_lstms(), ids(steps)))
      sizes.push_back(function.size());
    return sizes;
  };
  EXPECT_EQ(sizes_for(40).size(), 9);  // four loops, with a function before each and one after
  EXPECT_EQ(sizes_for(40), sizes_for(200));
  EXPECT_EQ(sizes_for(4).size(), 1);
}

TEST(RecurrentGradient, TakesFewLaunchesForEachStep) {
  const std::vector<ir::Function> functions = stages_of(gradients_of_two_lstms(), ids(40));
  const auto launches_in_loops = [&](const codegen::Target& target) {
    Integers counts;
    for (size_t i = 1; i < functions.size(); i += 2)
      counts.push_back(std::ssize(make_plan(functions[i], target, {}).steps));
    return counts;
  };
  EXPECT_EQ(launches_in_loops(codegen::cpu::CpuTarget()), (Integers{2, 2, 3, 3}));
  EXPECT_EQ(launches_in_loops(codegen::cuda::CudaTarget(*codegen::cuda::typical_card(90))),
            (Integers{2, 2, 3, 3}));
}

}  // namespace
}  // namespace graphrun::test
