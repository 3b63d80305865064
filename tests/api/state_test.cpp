#include <numeric>

#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

class State : public OnDevice {
 protected:
  static constexpr int64_t kOpen = GRAPHRUN_UNKNOWN_DIM;

  /// Appends x to a cache of [batch, 2, length, 1], and gives the cache's sum at the position `pick`.
  Model cache_model() const {
    Graph g;
    const Var x = g.placeholder("x", GRAPHRUN_F32, Shape{kOpen, 2, kOpen, 1});
    const Var past = g.placeholder("past_keys", GRAPHRUN_F32, Shape{kOpen, 2, kOpen, 1});
    const Var present = g.op("concat", {past, x}, {{"axis", 2}});
    const Var sums = g.op("reshape", {g.op("reduce_sum", {present, g.integers({2, 3})}), g.integers({-1})});
    g.output("sum", g.op("gather", {sums, g.placeholder("pick", GRAPHRUN_I64, Shape{})}));
    g.output("present_keys", present);
    return Model(g, options);
  }

  /// total_out = total_in + x
  Model counter_model() const {
    Graph g;
    const Var total = g.placeholder("total_in", GRAPHRUN_F32, Shape{kOpen, 2}) +
                      g.placeholder("x", GRAPHRUN_F32, Shape{kOpen, 2});
    g.output("doubled", total * 2);
    g.output("total_out", total);
    return Model(g, options);
  }

  static float append(Context& context, const Floats& values, int64_t pick = 0, int64_t batch = 1) {
    const Tensors results =
        context.run({{"x", Tensor::of({batch, 2, std::ssize(values) / 2 / batch, 1}, values)},
                     {"pick", Tensor::of<int64_t>({}, {pick})}});
    EXPECT_EQ(results.size(), 1);
    return results.at("sum").to_vector<float>().at(0);
  }

  static Floats keys_of(Context& context) { return context.read_state("past_keys").to_vector<float>(); }
};

TEST_P(State, FeedsAnOutputToTheNextRun) {
  Context context(counter_model());
  context.bind_state("total_in", "total_out");
  EXPECT_EQ(context.state(), Names{"total_in"});
  context.run({{"x", pairs({1, 2, 3, 4})}});
  const Tensors results = context.run({{"x", pairs({1, 1, 1, 1})}});
  EXPECT_EQ(results.size(), 1);
  EXPECT_EQ(results.at("doubled").to_vector<float>(), (Floats{4, 6, 8, 10}));
  context.reset();
  EXPECT_EQ(context.run({{"x", pairs({1, 2})}}).at("doubled").to_vector<float>(), (Floats{2, 4}));
}

TEST_P(State, IsNotSharedWithResultsOrOtherContexts) {
  const Model model = counter_model();
  Context context(model);
  context.bind_state("total_in", "total_out");
  Floats mine(2);
  std::vector<graphrun_output> into{{"total_out", GRAPHRUN_HOST, mine.data(), 2 * sizeof(float)}};
  context.run_into({{"x", pairs({1, 2})}}, into);
  EXPECT_EQ(mine, (Floats{1, 2}));
  mine = {-1, -1};
  Context other(model);
  other.bind_state("total_in", "total_out");
  other.run({{"x", pairs({7, 7})}});
  EXPECT_EQ(context.read_state("total_in").to_vector<float>(), (Floats{1, 2}));
}

TEST_P(State, GrowsWithoutAMaximum) {
  Context context(cache_model());
  context.bind_state();
  EXPECT_EQ(append(context, {1, 2, 3, 10, 20, 30, 0, 0, 0, 5, 5, 5}, 1, 2), 60);
  for (int token = 1; token <= 600; ++token)
    ASSERT_EQ(append(context, {1, 2, 3, 4}, 3, 2), static_cast<float>(15 + 4 * token));
  EXPECT_EQ(append(context, Floats(4 * 900, 1), 0, 2), 6 + 600 + 900);
  EXPECT_EQ(context.read_state("past_keys").shape, (Shape{2, 2, 1503, 1}));
}

TEST_P(State, IsTruncatedReadAndWritten) {
  Context context(cache_model());
  context.bind_state();
  append(context, {1, 2, 10, 20});
  append(context, {3, 30});
  context.truncate(1);
  EXPECT_EQ(keys_of(context), (Floats{1, 10}));
  EXPECT_EQ(append(context, {4, 40}, 1), 50);
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "length 2 cannot be truncated to 3",
                         [&] { context.truncate(3); }));
  context.write_state("past_keys", Tensor::of<float>({1, 2, 2, 1}, {5, 6, 7, 8}));
  EXPECT_EQ(append(context, {1, 1}), 12);
  EXPECT_EQ(keys_of(context), (Floats{5, 6, 1, 7, 8, 1}));
  context.truncate(0);
  EXPECT_EQ(append(context, {2, 3}), 2);
}

TEST_P(State, StaysAsItWasAfterAFailedRunOrAWarmUp) {
  Context context(cache_model());
  context.bind_state();
  append(context, {1, 2, 10, 20});
  append(context, {3, 30});
  EXPECT_TRUE(fails_with(GRAPHRUN_RUN_FAILED, "out of range", [&] { append(context, {9, 9}, 5); }));
  context.warm_up({{"x", {GRAPHRUN_F32, {1, 2, 4, 1}}}, {"pick", {GRAPHRUN_I64, {}}}});
  EXPECT_EQ(keys_of(context), (Floats{1, 2, 3, 10, 20, 30}));
  EXPECT_EQ(append(context, {4, 40}), 10);
}

TEST_P(State, IsRefusedWithItsCause) {
  Context context(counter_model());
  const auto is_refused = [](const char* cause, const std::function<void()>& call) {
    return fails_with(GRAPHRUN_INVALID_ARGUMENT, cause, call);
  };
  EXPECT_TRUE(is_refused("name the pairs", [&] { context.bind_state(); }));
  EXPECT_TRUE(is_refused("is not state", [&] { context.read_state("x"); }));
  context.bind_state("total_in", "total_out");
  EXPECT_TRUE(is_refused("state already", [&] { context.bind_state("total_in", "doubled"); }));
  EXPECT_TRUE(is_refused("before the first run", [&] { context.read_state("total_in"); }));
  EXPECT_TRUE(is_refused("nothing to truncate", [&] { context.truncate(0); }));
  EXPECT_TRUE(
      is_refused("expected f32[?,2]", [&] { context.write_state("total_in", Tensor::of<float>({1}, {1})); }));
}

GRAPHRUN_ON_CPU_AND_CUDA(State);

}  // namespace
}  // namespace graphrun::api_test
