// What a model or its inputs may hold that could harm the process, or quietly spoil a result.
#include <gmock/gmock.h>
#include <pthread.h>

#include <limits>

#include "graph/limits.h"
#include "runtime/execution/executor.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

class Hazards : public DeviceTest {};

TEST_P(Hazards, AStrayIndexFailsTheRunAndTheNextOneWorks) {
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  for (const std::string op :
       {"gather", "gather_elements", "gather_nd", "scatter", "scatter_elements", "scatter_nd"}) {
    SCOPED_TRACE(op);
    const bool scatters = op.starts_with("scatter");
    const Shape shape = op.ends_with("_nd") ? Shape{2, 1} : Shape{2};
    std::vector<Tensor> operands{ints({10, 20, 30}), i64(shape, {0, -1})};
    if (scatters) operands.push_back(ints({7, 8}));
    const OpCase sound = op_case(op, op, operands, {}, {}, {});
    Executor executor(std::make_shared<Engine>(sound.graph(), open_device(GetParam())));
    for (const int64_t stray : {int64_t{3}, int64_t{-4}, int64_t{1} << 32, kFar, -kFar - 1}) {
      std::vector<NamedTensor> inputs = sound.named_inputs();
      inputs[1].tensor = i64(shape, {0, stray});
      EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "out of range", [&] { executor.run(inputs); })) << stray;
      EXPECT_EQ(executor.run(sound.named_inputs())[0].tensor, scatters ? ints({7, 20, 8}) : ints({10, 30}));
    }
  }
}

TEST_P(Hazards, AStrayIndexThatIsConstantFailsToo) {
  const OpCase op = op_case("gather", "gather", {ints({10, 20, 30})}, {ints({3})}, {}, {});
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "out of range",
                         [&] { run_graph(op.graph(), GetParam(), op.named_inputs()); }));
}

// The scores come from a product, so that there is something to run in f16.
TEST_P(Hazards, AHugeMaskSurvivesANarrowPrecision) {
  GraphBuilder g;
  const Var scores = g.placeholder("scores", DType::F32);
  const Var mask = g.placeholder("mask", DType::F32) * -1e12;
  const Var product = matmul(scores, g.constant(f32({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1})));
  g.output("plain", softmax(scores + mask));
  g.output("after_product", softmax(product + mask));
  g.output("known_mask", softmax(product + g.constant(f32({3}, {0, 0, 1})) * -1e12));
  const std::vector<NamedTensor> inputs{{"scores", f32({1, 3}, {1, 1, 1})}, {"mask", f32({3}, {0, 0, 1})}};
  for (const NamedTensor& output :
       run_graph(g.finish(), GetParam(), inputs, {}, {.precision = Precision::F16}))
    EXPECT_EQ(output.tensor, f32({1, 3}, {0.5, 0.5, 0})) << output.name;
}

// A width that a fused attention takes in f32, and not in f16.
TEST_P(Hazards, AttentionKeepsItsValuesAtANarrowPrecision) {
  const Shape shape{1, 2, 7, 24};
  const OpCase op = op_case(
      "attention", "attention",
      {noise(shape, DType::F32, 1), noise(shape, DType::F32, 2), noise(shape, DType::F32, 3)}, {}, {}, {});
  const Tensor expected = run_graph(op.graph(), "reference", op.named_inputs())[0].tensor;
  const Tensor actual =
      run_graph(op.graph(), GetParam(), op.named_inputs(), {}, {.precision = Precision::F16})[0].tensor;
  EXPECT_EQ(find_difference(actual, expected, Tolerance::usual_for(DType::F16)).value_or(""), "");
}

TEST_P(Hazards, NamesStayOutOfGeneratedCode) {
  const std::string name = "*/ \"\n#error injected\n\x1b[2J\\";
  GraphBuilder g;
  g.set_node_name(name);
  const Var x = g.placeholder(name + "x", DType::F32);
  g.output(name + "y", g.op("assert", {x, -x}, {{"message", name}}));
  const Graph graph = g.finish();
  const std::vector<NamedTensor> inputs{{name + "x", f32({2}, {1, 2})}};
  EXPECT_EQ(run_graph(graph, GetParam(), inputs)[0].tensor, f32({2}, {-1, -2}));
  const std::string source = open_device(GetParam())->compile(stages_of(graph, inputs).at(0))->source();
  for (const char* raw : {"\n#error", "\x1b", "\\\n"})
    EXPECT_THAT(source, ::testing::Not(::testing::HasSubstr(raw)));
}

GRAPHRUN_ON_EACH_DEVICE(Hazards);

void run_on_small_stack(std::function<void()> body) {
  constexpr size_t kStackBytes = 512 << 10;  // as a Java thread may have
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto start = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(::pthread_create(&thread, &attributes, start, &body), 0);
  ::pthread_join(thread, nullptr);
  ::pthread_attr_destroy(&attributes);
}

TEST(DeepGraphs, ALongChainNeedsNoDeepStack) {
  run_on_small_stack([] {
    constexpr int64_t kLength = 3000;
    GraphBuilder g;
    const Var x = g.placeholder("x", DType::I64);
    Var fed = x;
    Var folded = g.integers({0, 0});
    const Var step = g.integers({1, 2});
    for (int64_t i = 0; i < kLength; ++i) {
      fed = fed + x;
      folded = folded + step;
    }
    g.output("y", fed + folded);
    EXPECT_EQ(run_graph(g.finish(), "cpu", {{"x", ints({1, 0})}})[0].tensor,
              ints({2 * kLength + 1, 2 * kLength}));
  });
}

TEST(DeepGraphs, AnEndlessLoopIsRefusedBeforeItIsUnrolledForItsGradient) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32);
  const GraphBuilder::ForLoop loop{.count = g.constant(Tensor::scalar(DType::I64, limits::kTimeSteps + 1)),
                                   .state = {x}};
  const auto grow = [&](const Vars& state) { return Vars{g.op("concat", {state[0], x}, {{"axis", 0}})}; };
  g.output("slope", g.op("gradient", {g.for_loop(loop, grow)[0], x}));
  const Graph graph = g.finish();
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "over the limit of 200000",
                         [&] { run_graph(graph, "cpu", {{"x", noise({1})}}); }));
}

Var nested_branches(GraphBuilder& g, Var condition, Var x, int64_t depth) {
  if (depth == 0) return -x;
  return g.if_else(
      condition, [&] { return Vars{nested_branches(g, condition, x, depth - 1)}; },
      [&] { return Vars{x}; })[0];
}

TEST(DeepGraphs, RegionsNestUpToTheLimitAndNoFurther) {
  run_on_small_stack([] {
    GraphBuilder g;
    const Var condition = g.placeholder("condition", DType::Bool);
    const Var x = g.placeholder("x", DType::I64);
    EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "limit of 64",
                           [&] { nested_branches(g, condition, x, limits::kNesting + 1); }));
    g.output("y", nested_branches(g, condition, x, limits::kNesting));
    EXPECT_EQ(run_graph(g.finish(), "cpu", {{"condition", bools({}, {1})}, {"x", ints({4})}})[0].tensor,
              ints({-4}));
  });
}

}  // namespace
}  // namespace graphrun::test
