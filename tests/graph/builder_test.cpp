#include "graph/builder.h"

#include "graph/text.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

TEST(GraphBuilder, RecordsNodesInOrder) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 2});
  g.output("y", softmax(x + g.variable("b", Tensor::of<float>({2}, {1, 2}))));
  EXPECT_EQ(to_text(g.finish()), R"('x' = placeholder : f32[?,2]
'b' = variable [1, 2] : f32[2]
%2 = add 'x', 'b'
'y' = softmax %2 axis=-1
return 'y'
)");
}

TEST(GraphBuilder, RefusesAValueThatLeavesItsRegion) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::Bool);
  Var inner;
  g.if_else(x, [&] { return Vars{inner = -x}; }, [&] { return Vars{x}; });
  g.output("y", inner);
  EXPECT_TRUE(
      fails_with(ErrorKind::InvalidArgument, "'y' is used where it is not defined", [&] { g.finish(); }));
}

TEST(Graph, PruningKeepsWhatRegionsCapture) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32);
  const Var captured = exp(x);
  g.output("unwanted", tanh(x));
  const Var y = g.if_else(x, [&] { return Vars{captured}; }, [&] { return Vars{x}; })[0];
  const Region pruned = prune(g.finish().body, {y.id});
  ASSERT_EQ(pruned.nodes.size(), 2);
  EXPECT_EQ(pruned.nodes[0].op, "exp");
}

}  // namespace
}  // namespace graphrun::test
