#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <thread>

#include "tests/api/fixture.h"

namespace graphrun::api_test {
namespace {

Floats evaluate(Graph& graph, Var value, const Tensors& inputs) {
  graph.output("y", value);
  return Context(Model(graph)).run(inputs).at("y").to_vector<float>();
}

TEST(Loading, AFileAndItsBytesGiveTheSameModel) {
  Graph g;
  g.placeholder("any", GRAPHRUN_U8);
  g.output("y", -g.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, 2}) *
                    g.variable("w", Tensor::of({2}, Floats{10, 100})));
  const std::string path = ::testing::TempDir() + "graphrun-api-" + std::to_string(::getpid());
  g.save(path);
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const Model models[] = {Model(path), Model(bytes.data(), bytes.size())};
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_FILE, "truncated", [&] { Model(bytes.data(), bytes.size() / 2); }));
  std::remove(path.c_str());
  std::ranges::fill(bytes, 0);

  for (const Model& model : models) {
    const std::vector<graphrun_input_info> inputs = model.inputs();
    ASSERT_EQ(inputs.size(), 2);
    EXPECT_EQ(inputs[0].dtype, GRAPHRUN_U8);
    EXPECT_EQ(inputs[0].rank, GRAPHRUN_UNKNOWN_RANK);
    EXPECT_STREQ(inputs[1].name, "x");
    EXPECT_EQ(Shape(inputs[1].shape, inputs[1].shape + inputs[1].rank), (Shape{GRAPHRUN_UNKNOWN_DIM, 2}));
    EXPECT_EQ(model.outputs(), Names{"y"});
    EXPECT_EQ(Context(model).run({{"x", pairs({1, 2})}}).at("y").to_vector<float>(), (Floats{-10, -200}));
  }
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_FILE, path, [&] { Model{path}; }));
}

TEST(Loading, OptionsMayComeFromAnOlderOrANewerHeader) {
  Graph g;
  struct {
    graphrun_options known{};
    int64_t later = 0;
  } options;
  const auto load = [&](size_t size) {
    options.known.size = size;
    graphrun_model* model = nullptr;
    check(graphrun_load_graph(g.get(), &options.known, &model));
    graphrun_model_release(model);
  };
  load(sizeof options);
  options.later = 1;
  EXPECT_TRUE(fails_with(GRAPHRUN_UNSUPPORTED, "an option is set", [&] { load(sizeof options); }));
  options.known.threads = -1;
  load(offsetof(graphrun_options, threads));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "threads", [&] { load(sizeof options.known); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "options.size", [&] { load(0); }));
}

TEST(Loading, NullArgumentsAreErrorsAndAFailureClearsTheHandle) {
  auto* model = reinterpret_cast<graphrun_model*>(1);
  graphrun_context* context = nullptr;
  for (graphrun_status* status :
       {graphrun_load(nullptr, nullptr, &model), graphrun_load("model.fb", nullptr, nullptr),
        graphrun_load_bytes(nullptr, 1, nullptr, &model), graphrun_context_create(nullptr, &context),
        graphrun_run(nullptr, nullptr, 0, nullptr, 0), graphrun_trim(nullptr),
        graphrun_graph_create(nullptr)}) {
    EXPECT_NE(std::string(graphrun_status_message(status)).find("is null"), std::string::npos);
    graphrun_status_release(status);
  }
  EXPECT_EQ(model, nullptr);
}

TEST(Building, AttributesOfSeveralKindsReachTheirOps) {
  Graph g;
  const Var leaky =
      g.op("leaky_relu", {g.op("clip", {g.placeholder("x", GRAPHRUN_F32), Var{}, Var{}})}, {{"alpha", 0.5}});
  const Var pooled =
      g.op("max_pool", {leaky}, {{"window", Shape{2}}, {"strides", Shape{2}}, {"padding", "explicit"}});
  const Vars halves = g.op_with_outputs("split", 2, {pooled}, {{"axis", -1}});
  EXPECT_EQ(evaluate(g, 1 - halves[0] / halves[1], {{"x", Tensor::of({1, 1, 4}, Floats{-4, -8, 1, 2})}}),
            Floats{2});
}

TEST(Building, AMistakeLeavesTheGraphUsable) {
  Graph g;
  const Var x = g.placeholder("x", GRAPHRUN_F32);
  const Var yes = g.op("equal", {x, x});
  const auto same = [&] { return Vars{x}; };
  EXPECT_TRUE(fails_with(GRAPHRUN_UNSUPPORTED, "op 'sofmax'", [&] { g.op("sofmax", {x}); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "no value 99", [&] { g.op("neg", {Var{&g, 99}}); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "needs regions", [&] { g.op("if", {x}); }));
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "inside a branch",
                         [&] { g.if_else(yes, same, [&] { return Model(g), Vars{x}; }); }));
  EXPECT_THROW(g.if_else(yes, same, []() -> Vars { throw std::logic_error("the caller's"); }),
               std::logic_error);
  const Var chosen = g.if_else(yes, [&] { return Vars{x * 3}; }, same)[0];
  EXPECT_EQ(evaluate(g, chosen, {{"x", Tensor::of({}, Floats{2})}}), Floats{6});
  EXPECT_TRUE(fails_with(GRAPHRUN_INVALID_ARGUMENT, "cannot be changed", [&] { g.op("neg", {x}); }));
}

TEST(Politeness, TheLibraryPrintsNothingAndHandlesNoSignal) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < SIGRTMIN; ++number) {
      struct sigaction action{};
      ::sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const std::vector<void (*)(int)> before = handlers();
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  Graph g;
  const Floats y = evaluate(g, g.op("sqrt", {g.placeholder("x", GRAPHRUN_F32)}), {{"x", pairs({4, 9})}});
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(y, (Floats{2, 3}));
  EXPECT_EQ(handlers(), before);
}

TEST(Politeness, AnIdleModelUsesNoProcessorTime) {
  Graph g;
  g.output("y", g.op("sqrt", {g.placeholder("x", GRAPHRUN_F32)}));
  Options options;
  options.device = "cpu";
  options.threads = 4;
  Context context{Model(g, options)};
  context.run({{"x", pairs(Floats(1 << 20, 4))}});  // large enough to wake the other threads

  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

}  // namespace
}  // namespace graphrun::api_test
