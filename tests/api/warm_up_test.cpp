#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

class WarmingUp : public OnDevice {
 protected:
  /// Attention over a projection of x [batch, length, 24], and its mean over the length.
  Model encoder() const {
    Graph g;
    const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, GRAPHRUN_UNKNOWN_DIM, 24});
    const Var y = matmul(x, g.constant(Tensor::of({24, 40}, Floats(24 * 40, 0.125F))));
    const Var attended = g.op("attention", {y, y, y}, {{"heads", 2}, {"kv_heads", 2}});
    g.output("y", g.op("reduce_mean", {attended, g.integers({1})}));
    return Model(g, options);
  }
};

TEST_P(WarmingUp, LeavesNothingToCompileWithinTheRange) {
  Context context(encoder());
  const Tensors least{{"x", {GRAPHRUN_F32, {1, 1, 24}}}};
  const Tensors most{{"x", {GRAPHRUN_F32, {5, 90, 24}}}};
  EXPECT_GT(compilations_during([&] { context.warm_up_range(least, most); }), 4);
  const Floats ones(5 * 90 * 24, 1);
  const auto run_all = [&] {
    for (int64_t batch = 1; batch <= 5; ++batch) {
      for (int64_t length = 1; length <= 90; length += batch) {
        const Tensors results = context.run({{"x", Tensor::view(ones.data(), {batch, length, 24})}});
        ASSERT_NEAR(results.at("y").to_vector<float>().back(), 3, 1e-4);
      }
    }
  };
  EXPECT_EQ(compilations_during(run_all), 0);
}

// On a GPU the batch chooses among the kernels that take a whole loop.
TEST_P(WarmingUp, CompilesARecurrentLayerForEachBatch) {
  constexpr int64_t kWidth = 64;
  constexpr int64_t kSteps = 5;
  constexpr int64_t kMostRows = 300;
  const Floats ones(kSteps * kMostRows * kWidth, 1);
  Floats matrix(kWidth * kWidth, 1);
  matrix[0] = 2;
  Graph g;
  const Var weights = g.constant(Tensor::of({kWidth, kWidth}, matrix));
  g.output("y", g.op("rnn", {g.placeholder("x", GRAPHRUN_F32, Shape{kSteps, GRAPHRUN_UNKNOWN_DIM, kWidth}),
                             weights, weights}));
  Context context(Model(g, options));
  context.warm_up_range({{"x", {GRAPHRUN_F32, {kSteps, 2, kWidth}}}},
                        {{"x", {GRAPHRUN_F32, {kSteps, kMostRows, kWidth}}}});
  const auto run_all = [&] {
    for (int64_t batch = 2; batch <= kMostRows; batch *= 2) {
      const Tensors results = context.run({{"x", Tensor::view(ones.data(), {kSteps, batch, kWidth})}});
      ASSERT_NEAR(results.at("y").to_vector<float>().back(), 1, 1e-6);
    }
  };
  EXPECT_EQ(compilations_during(run_all), 0);
}

TEST_P(WarmingUp, RefusesARangeThatRunsBackwards) {
  Context context(encoder());
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "is no range of shapes", [&] {
    context.warm_up_range({{"x", {GRAPHRUN_F32, {2, 9, 24}}}}, {{"x", {GRAPHRUN_F32, {2, 3, 24}}}});
  }));
}

GRAPHRUN_ON_CPU_AND_CUDA(WarmingUp);

}  // namespace
}  // namespace graphrun::api_test
