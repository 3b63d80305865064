// What a run asks of the driver, which only the simulator's can tell.
#include <dlfcn.h>

#include "tests/api/fixture.h"
#include "tests/cuda_simulator/launch_counts.h"

namespace graphrun::api_test {
namespace {

using simulator::LaunchCounts;

class Replays : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD))
      counts_ = reinterpret_cast<decltype(counts_)>(dlsym(driver, "simulated_launch_counts"));
    if (counts_ == nullptr) GTEST_SKIP() << "the driver is not the simulator's";
  }

  LaunchCounts counts() const { return *counts_(); }

 private:
  const LaunchCounts* (*counts_)() = nullptr;
};

/// Keeps the running sums of each x in a cache, and gives their total.
Context growing_cache(const Options& options) {
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{1, 1, 2});
  const Var past = g.placeholder("past_keys", GRAPHRUN_F32, Shape{1, GRAPHRUN_UNKNOWN_DIM, 2});
  const Var present = g.op("concat", {past, g.op("cumsum", {x, g.integers({2})})}, {{"axis", 1}});
  g.output("sums", g.op("reduce_sum", {present, g.integers({1})}));
  g.output("present_keys", present);
  Context context(Model(g, options));
  context.bind_state();
  return context;
}

TEST_P(Replays, OfOneGraphServeAGrowingCache) {
  Context context = growing_cache(options);
  float tokens = 0;
  const auto step = [&] {
    const Tensors results = context.run({{"x", Tensor::of<float>({1, 1, 2}, {1, 2})}});
    ++tokens;
    EXPECT_EQ(results.at("sums").to_vector<float>(), (Floats{tokens, 3 * tokens}));
  };
  for (int token = 0; token < 8; ++token) step();
  const LaunchCounts before = counts();
  for (int token = 0; token < 20; ++token) step();
  EXPECT_EQ(counts().graphs - before.graphs, 20);
  EXPECT_EQ(counts().kernels, before.kernels);
  EXPECT_LE(counts().edits - before.edits, 2 * 20);  // the append and the sum
}

TEST_P(Replays, AreEditedOnceForACallerThatHoldsItsLastResult) {
  Context context = growing_cache(options);
  const Tensors token{{"x", Tensor::of<float>({1, 1, 2}, {1, 2})}};
  Tensors held;
  for (int i = 0; i < 10; ++i) held = context.run(token, {}, GRAPHRUN_DEVICE);
  const LaunchCounts before = counts();
  for (int i = 0; i < 20; ++i) held = context.run(token, {}, GRAPHRUN_DEVICE);
  EXPECT_EQ(counts().kernels, before.kernels);
  EXPECT_LE(counts().edits - before.edits, 2 * 20);
  EXPECT_EQ(context.run(token).at("sums").to_vector<float>(), (Floats{31, 93}));
}

TEST_P(Replays, RunBranchesSideBySide) {
  Graph g;
  const Var axis = g.integers({0});
  const auto summed = [&](const Var& x, int times) {
    Var sums = x;
    for (int i = 0; i < times; ++i) sums = g.op("cumsum", {sums, axis});
    return sums;
  };
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{3});
  const Var both = g.op("add", {summed(x, 3), summed(g.op("neg", {x}), 2)});
  g.output("y", g.op("concat", {summed(both, 2), summed(g.op("abs", {both}), 3)}, {{"axis", 0}}));
  Context context(Model(g, options));
  const LaunchCounts before = counts();
  for (const float k : {1.0F, 2.0F, 3.0F, 4.0F}) {
    EXPECT_EQ(context.run({{"x", Tensor::of<float>({3}, {k, 0, 0})}}).at("y").to_vector<float>(),
              (Floats{0, k, 5 * k, 0, k, 6 * k}));
  }
  EXPECT_GT(counts().graphs, before.graphs);
  EXPECT_GE(counts().branches - before.branches, 2);
}

TEST_P(Replays, AreCapturedSoonOnlyForSizesThatStay) {
  Graph g;
  g.output("y", g.op("exp", {g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM})}));
  Context context(Model(g, options));
  const Floats zeros(100);
  const auto graphs_in = [&](const std::vector<int64_t>& lengths, int passes) {
    const LaunchCounts before = counts();
    for (int pass = 0; pass < passes; ++pass) {
      for (const int64_t length : lengths) context.run({{"x", Tensor::view(zeros.data(), {length})}});
    }
    return counts().graphs - before.graphs;
  };
  EXPECT_EQ(graphs_in({100, 90, 80}, 3), 0);
  graphs_in({100, 90, 80}, 10);
  EXPECT_EQ(graphs_in({100, 90, 80}, 1), 3);
  EXPECT_GE(graphs_in({70}, 4), 2);
}

TEST_P(Replays, OfFewRowsShareOneKernelBesideTheLibrarys) {
  constexpr int64_t kDepth = 128;
  constexpr int64_t kColumns = 512;
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{1, GRAPHRUN_UNKNOWN_DIM, kDepth});
  g.output("y", matmul(x, g.constant(Tensor::of({kDepth, kColumns}, Floats(kDepth * kColumns, 0.5F)))));
  Context context(Model(g, options));
  const Floats ones(200 * kDepth, 1);
  const auto run = [&](int64_t rows) {
    EXPECT_EQ(context.run({{"x", Tensor::view(ones.data(), {1, rows, kDepth})}}).at("y").to_vector<float>(),
              Floats(rows * kColumns, 0.5F * kDepth));
  };
  run(200);
  EXPECT_EQ(compilations_during([&] {
              for (const int64_t rows : {3, 17, 70, 128}) run(rows);
            }),
            0);
}

INSTANTIATE_TEST_SUITE_P(, Replays, ::testing::Values("cuda"), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace graphrun::api_test
