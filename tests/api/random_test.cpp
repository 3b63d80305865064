#include <set>

#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

class Drawing : public OnDevice {
 protected:
  static Var draw(Graph& g) { return g.op("random_uniform", {g.constant(Tensor::of<int64_t>({1}, {3}))}); }

  Model one_draw(uint64_t seed) {
    Graph g;
    g.output("y", draw(g));
    options.seed = seed;
    return Model(g, options);
  }

  /// Enough for the last ones to be replays of a CUDA graph.
  static std::vector<Floats> some_runs(Context& context) {
    std::vector<Floats> runs;
    for (int run = 0; run < 6; ++run) runs.push_back(context.run({}).at("y").to_vector<float>());
    return runs;
  }
};

TEST_P(Drawing, RunsContextsAndSeedsAllDiffer) {
  std::set<Floats> distinct;
  for (const uint64_t seed : {0, 1}) {
    const Model model = one_draw(seed);
    for (int caller = 0; caller < 2; ++caller) {
      Context context(model);
      for (const Floats& run : some_runs(context)) distinct.insert(run);
    }
  }
  EXPECT_EQ(distinct.size(), 24);
}

TEST_P(Drawing, ASeedRepeatsItsSequenceOnEveryDeviceWhetherWarmedUpOrNot) {
  Context warmed(one_draw(7));
  warmed.warm_up({});
  options.device = "cpu";
  Context cold(one_draw(7));
  EXPECT_EQ(some_runs(warmed), some_runs(cold));
}

TEST_P(Drawing, EachTurnOfNestedLoopsDrawsAnew) {
  Graph g;
  const Var zero = g.constant(Tensor::of<int64_t>({}, {0}));
  const auto twice = [&](Var list, const std::function<Var(Var)>& step) {
    return g.while_loop(
        {zero, list}, [&](const Vars& state) { return g.op("less", {state[0], zero + 2}); },
        [&](const Vars& state) { return Vars{state[0] + 1, step(state[1])}; })[1];
  };
  const Var draws = twice(g.op("list_create", {}), [&](Var outer) {
    return twice(outer, [&](Var inner) { return g.op("list_append", {inner, draw(g)}); });
  });
  g.output("y", g.op("list_concat", {draws}));
  Context context(Model(g, options));
  std::set<float> distinct;
  for (const Floats& run : some_runs(context)) distinct.insert(run.begin(), run.end());
  EXPECT_EQ(distinct.size(), 6 * 4 * 3);
}

GRAPHRUN_ON_CPU_AND_CUDA(Drawing);

}  // namespace
}  // namespace graphrun::api_test
