// Any named value may be given as an input, in place of what the model has for it.
#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

class Feeding : public OnDevice {};
GRAPHRUN_ON_CPU_AND_CUDA(Feeding);

Floats y_for(Context& context, const Tensors& inputs) {
  return context.run(inputs, {"y"}).at("y").to_vector<float>();
}

TEST_P(Feeding, AnInnerValueStandsForAllThatComputesIt) {
  Context context(affine_model());
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 2})}}), (Floats{3, 5}));
  EXPECT_EQ(y_for(context, {{"doubled", pairs({1, 2})}}), (Floats{2, 3}));
  EXPECT_EQ(y_for(context, {{"doubled", pairs({1, 2, 3, 4})}, {"x", pairs({9, 9})}}), (Floats{2, 3, 4, 5}));
  EXPECT_EQ(y_for(context, {{"y", pairs({7, 8})}}), (Floats{7, 8}));
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 2})}}), (Floats{3, 5}));
}

TEST_P(Feeding, OneOutputOfANodeLeavesItsOthersComputed) {
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32);
  const Var is_positive = g.op("greater", {g.op("reduce_sum", {x}), g.scalar_like(x, 0)});
  const Vars both = g.if_else(is_positive, [&] { return Vars{x * 2, x * 3}; }, [&] { return Vars{x, x}; });
  g.name("first", both[0]);
  g.output("y", both[0] + both[1]);
  Context context(Model(g, options));
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 2})}, {"first", pairs({10, 20})}}), (Floats{13, 26}));
}

TEST_P(Feeding, AWeightIsReplacedForOneRunInsideBranchesToo) {
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32);
  const Var w = g.variable("w", pairs({2, 3}));
  const Var is_positive = g.op("greater", {g.op("reduce_sum", {x}), g.scalar_like(x, 0)});
  const auto scale = [&] {
    const Var scaled = x * w;
    g.name("scaled", scaled);
    return Vars{scaled};
  };
  g.output("y", g.if_else(is_positive, scale, [&] { return Vars{x}; })[0] + w);
  Context context(Model(g, options));
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 1})}, {"w", pairs({5, 6})}}), (Floats{10, 12}));
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 1})}, {"w", pairs({7, 8})}}), (Floats{14, 16}));
  EXPECT_EQ(y_for(context, {{"x", pairs({1, 1})}}), (Floats{4, 6}));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "input 'w': expected f32[1,2], found f32[2,2]",
                         [&] { y_for(context, {{"x", pairs({1, 1})}, {"w", pairs({1, 2, 3, 4})}}); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "'scaled' exists only inside a loop or a branch",
                         [&] { y_for(context, {{"x", pairs({1, 1})}, {"scaled", pairs({1, 2})}}); }));
}

}  // namespace
}  // namespace graphrun::api_test
