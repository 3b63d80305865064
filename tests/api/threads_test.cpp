#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

class Threads : public OnDevice {};
GRAPHRUN_ON_CPU_AND_CUDA(Threads);

constexpr int64_t kWidth = 512;

/// Column j of the weights picks element j + 1 of a row, so that answers are exact. Two products make
/// a plan of several kernels, which a GPU records and replays.
Model rotating_model(const Options& options) {
  Floats weights(kWidth * kWidth);
  for (int64_t j = 0; j < kWidth; ++j) weights[(j + 1) % kWidth * kWidth + j] = 1;
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, kWidth});
  const Var w = g.variable("w", Tensor::of({kWidth, kWidth}, weights));
  g.output("y", matmul(g.op("relu", {matmul(x, w)}), w) + x);
  return Model(g, options);
}

bool answers_rightly(Context& context, int64_t rows, int seed) {
  Floats x(rows * kWidth);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>((i * 7 + seed * 13) % 1000);
  const Floats y = context.run({{"x", Tensor::view(x.data(), {rows, kWidth})}}).at("y").to_vector<float>();
  for (size_t i = 0; i < x.size(); ++i) {
    if (y.at(i) != x[i] + x[i / kWidth * kWidth + (i + 2) % kWidth]) return false;
  }
  return true;
}

TEST_P(Threads, SixteenGetTheirOwnAnswersWhileAnotherCompiles) {
  const Model model = rotating_model(options);
  std::atomic<bool> compiling = true;
  std::vector<std::future<bool>> callers;
  for (int thread = 0; thread < 16; ++thread) {
    callers.push_back(std::async(std::launch::async, [&, thread] {
      Context context(model);
      for (int turn = 0; turn < 12 || compiling; ++turn) {
        if (!answers_rightly(context, 1 + (thread + turn) % 3, thread * 1000 + turn)) return false;
        if (turn >= 12) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
      return true;
    }));
  }
  EXPECT_NO_THROW({
    Context compiler(model);
    for (int64_t rows = 4; rows < 9; ++rows) EXPECT_TRUE(answers_rightly(compiler, rows, 0));
  });
  compiling = false;
  for (std::future<bool>& caller : callers) EXPECT_TRUE(caller.get());
}

TEST_P(Threads, ContextsAndShapesShareOneCopyOfTheWeights) {
  options.memory_limit = 2 * kWidth * kWidth * sizeof(float) - 1;
  const Model model = rotating_model(options);
  std::vector<Context> contexts;
  for (int i = 0; i < 16; ++i) EXPECT_TRUE(answers_rightly(contexts.emplace_back(model), 1 + i % 3, i));
}

TEST_P(Threads, AnEndlessLoopCanBeCancelled) {
  Graph g;
  const auto is_positive = [&](const Vars& x) { return g.op("greater", {x[0], g.scalar_like(x[0], 0)}); };
  const auto increment = [](const Vars& x) { return Vars{x[0] + 1}; };
  g.output("y", g.while_loop({g.placeholder("x", GRAPHRUN_F32, Shape{})}, is_positive, increment)[0]);
  Context context{Model(g, options)};
  const auto run_from = [&](float x) { return context.run({{"x", Tensor::view(&x, {})}}); };

  std::future<Tensors> endless = std::async(std::launch::async, run_from, 1.0F);
  while (endless.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) context.cancel();
  EXPECT_TRUE(fails_with(GRAPHRUN_CANCELLED, "cancelled", [&] { endless.get(); }));

  context.cancel();  // with no run in progress, this means nothing
  EXPECT_EQ(run_from(-1).at("y").to_vector<float>(), Floats{-1});
}

}  // namespace
}  // namespace graphrun::api_test
