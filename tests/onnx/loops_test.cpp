// Scan and Loop: unrolled, repeated by the plan, and driven by the host.
#include <algorithm>
#include <memory>
#include <set>

#include "runtime/execution/executor.h"
#include "tests/onnx/fixture.h"

namespace graphrun::test::onnx {
namespace {

class OnnxLoops : public OnnxTest {
 protected:
  static Executor executor_for(const Fields& graph) {
    return Executor(std::make_shared<Engine>(read(graph), open_device(GetParam(), {})));
  }

  static Tensor counting(int64_t count, int64_t (*element)(int64_t)) {
    Integers values;
    for (int64_t i = 0; i < count; ++i) values.push_back(element(i));
    return i64({count}, values);
  }

  static int64_t itself(int64_t i) { return i; }
  static int64_t sum_up_to(int64_t i) { return i * (i + 1) / 2; }

  /// From "x", with `body` in a loop of "n" turns.
  static Fields looped(const Fields& body, const Texts& outputs) {
    Fields graph =
        input("x", kInt64) + node("Loop", {"n", "", "x"}, outputs,
                                  graph_attribute("body", input("i") + input("go") + input("a") + body));
    for (const std::string& name : outputs) graph += output(name);
    return graph;
  }
};

Fields running_sums() {
  const Fields body = input("sum") + input("term") + node("Add", {"sum", "term"}, {"next"}) + output("next") +
                      output("next", kInt64);
  return initializer("zero", i64({}, {0})) + input("x", kInt64, Shape{kUnknownDim}) +
         node("Scan", {"zero", "x"}, {"last", "all"},
              graph_attribute("body", body) + attribute("num_scan_inputs", 1)) +
         output("all");
}

TEST_P(OnnxLoops, AScanOfAnyLengthIsPlannedOnceAndNeverWaits) {
  if (GetParam() == "reference") GTEST_SKIP() << "the interpreter takes one shape at a time";
  Executor executor = executor_for(running_sums());
  const auto check = [&](int64_t steps) {
    EXPECT_EQ(executor.run({{"x", counting(steps, itself)}})[0].tensor, counting(steps, sum_up_to)) << steps;
  };
  for (const int64_t steps : {0, 1, 2}) check(steps);
  const int64_t plans = executor.engine().planner().statistics().plans;
  for (const int64_t steps : {3, 40, 301}) check(steps);
  EXPECT_EQ(executor.engine().planner().statistics().plans, plans);

  const Input x{executor.engine().find_input("x"), {DType::I64, {1'000'000}}};
  const Output all{executor.engine().find_output("all")};
  EXPECT_TRUE(executor.prepare({&x, 1}, {&all, 1}));
}

TEST_P(OnnxLoops, ACountMayBeAConstantOrAnInput) {
  const Fields graph = looped(node("Identity", {"go"}, {"again"}) + node("Add", {"a", "i"}, {"b"}) +
                                  output("again") + output("b") + output("b", kInt64),
                              {"last", "all"});
  for (const int64_t turns : {-1, 0, 1, 5, 50}) {
    const Inputs x{{"x", i64({}, {0})}};
    const std::vector<Tensor> expected{i64({}, {turns > 0 ? sum_up_to(turns - 1) : 0}),
                                       counting(std::max<int64_t>(turns, 0), sum_up_to)};
    EXPECT_TRUE(gives(initializer("n", i64({}, {turns})) + graph, x, expected)) << turns;
    EXPECT_TRUE(gives(input("n", kInt64) + graph, {x[0], {"n", i64({}, {turns})}}, expected)) << turns;
  }
}

TEST_P(OnnxLoops, ResultsMayBeParametersOrComeFromOutside) {
  const Fields graph =
      input("n", kInt64) + node("Neg", {"x"}, {"outer"}) +
      looped(output("go") + output("a") + output("i") + output("outer"), {"last", "turns", "copies"});
  EXPECT_TRUE(gives(graph, {{"x", i64({}, {7})}, {"n", i64({}, {3})}},
                    {i64({}, {7}), i64({3}, {0, 1, 2}), i64({3}, {-7, -7, -7})}));
}

TEST_P(OnnxLoops, TheHostTakesOverIfShapesChangeOrDependOnTheTurn) {
  const Inputs inputs{{"x", ints({4, 5, 6})}, {"n", i64({}, {3})}};
  const Fields growing = node("Concat", {"a", "x"}, {"b"}, attribute("axis", 0)) + output("go") + output("b");
  EXPECT_TRUE(gives(input("n", kInt64) + looped(growing, {"y"}), inputs,
                    {ints({4, 5, 6, 4, 5, 6, 4, 5, 6, 4, 5, 6})}));

  // The shape of what follows the loop depends on data too.
  const Fields tails = initializer("axes", ints({0})) + initializer("end", ints({3})) +
                       node("Unsqueeze", {"i", "axes"}, {"start"}) +
                       node("Slice", {"a", "start", "end"}, {"tail"}) +
                       node("ReduceSum", {"tail"}, {"sum"}, attribute("keepdims", 0)) + output("go") +
                       output("a") + output("sum");
  EXPECT_TRUE(gives(input("n", kInt64) + looped(tails, {"y", "sums"}) +
                        node("NonZero", {"sums"}, {"places"}) + output("places"),
                    inputs, {ints({4, 5, 6}), ints({15, 11, 6}), i64({1, 3}, {0, 1, 2})}));
}

TEST_P(OnnxLoops, LoopsNest) {
  const Fields inner =
      input("j") + input("on") + input("c") + node("Add", {"c", "j"}, {"d"}) + output("on") + output("d");
  const Fields outer =
      node("Loop", {"i", "", "a"}, {"b"}, graph_attribute("body", inner)) + output("go") + output("b");
  EXPECT_TRUE(gives(input("n", kInt64) + looped(outer, {"y"}), {{"x", i64({}, {0})}, {"n", i64({}, {6})}},
                    {i64({}, {20})}));
}

TEST_P(OnnxLoops, AnIndexOutOfRangeIsReportedFromAnyTurn) {
  const Fields graph =
      input("n", kInt64) +
      looped(node("Gather", {"x", "i"}, {"b"}) + output("go") + output("a") + output("b"), {"y", "all"});
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "out of range",
                         [&] { results(graph, {{"x", ints({1, 2})}, {"n", i64({}, {3})}}); }));
}

TEST_P(OnnxLoops, EachTurnOfAPlansLoopDrawsAnew) {
  const Fields graph =
      input("n", kInt64) + looped(node("RandomUniform", {}, {"r"}, attribute("shape", Integers{1})) +
                                      output("go") + output("a") + output("r"),
                                  {"y", "draws"});
  const Tensor draws = results(graph, {{"x", i64({}, {0})}, {"n", i64({}, {40})}})[1].tensor;
  EXPECT_EQ(std::set<float>(draws.values<float>().begin(), draws.values<float>().end()).size(), 40);
}

TEST_P(OnnxLoops, ALoopWhosePartsDoNotMatchIsRefused) {
  const auto is_refused = [](void (*damage)(Node&)) {
    Graph graph = read(running_sums());
    damage(*std::ranges::find(graph.body.nodes, "for", &Node::op));
    return fails_with(ErrorKind::InvalidArgument, "regions do not match", [&] { validate(graph); });
  };
  EXPECT_TRUE(is_refused([](Node& loop) { loop.regions.clear(); }));
  EXPECT_TRUE(is_refused([](Node& loop) { loop.inputs.resize(2); }));
  EXPECT_TRUE(is_refused([](Node& loop) { loop.inputs[0] = kNoValue; }));
  EXPECT_TRUE(is_refused([](Node& loop) { loop.regions[0].parameters.clear(); }));
  EXPECT_TRUE(is_refused([](Node& loop) { loop.regions[0].results.pop_back(); }));
}

GRAPHRUN_ON_EACH_DEVICE(OnnxLoops);

}  // namespace
}  // namespace graphrun::test::onnx
