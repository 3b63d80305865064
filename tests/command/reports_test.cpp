// What inspect and bench print, and every JSON form.
#include <nlohmann/json.hpp>

#include "graph/random.h"
#include "tests/command/fixture.h"

namespace graphrun::test {
namespace {

using Json = nlohmann::json;

class Reports : public Command {
 protected:
  Reports() {
    GraphBuilder g;
    const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 64});
    g.set_node_name("scale");
    const Var scaled = x * g.variable("gain", random_tensor({DType::F32, {64}}, 1));
    g.set_node_name("say \"squash\"");
    g.output("y", tanh(scaled));
    save(g, "m.fb");
  }

  static std::string output_of(const Words& words) {
    const Finished done = graphrun(words);
    EXPECT_EQ(done.code, 0) << done.err;
    return done.out;
  }

  static void expect_parts(const Words& words, const Words& parts) {
    const std::string text = output_of(words);
    for (const std::string& part : parts) EXPECT_THAT(text, ::testing::HasSubstr(part));
  }
};

TEST_F(Reports, InspectSummarises) {
  expect_parts({"inspect", "m.fb"}, {"x: f32[?,64]", "64 values, 256 B", "1  tanh", "unsupported: nothing"});
  const Json summary = Json::parse(output_of({"inspect", "m.fb", "--json"}));
  EXPECT_EQ(summary["inputs"]["x"]["shape"], Json::parse("[-1,64]"));
  EXPECT_EQ(summary["ops"], Json::parse(R"({"mul":1,"tanh":1})"));
}

TEST_F(Reports, InspectShowsEveryLevel) {
  expect_parts({"inspect", "m.fb", "--dot"}, {"digraph", "tanh"});
  expect_parts({"inspect", "m.fb", "--stage", "graph"}, {"f32[?,64]", "tanh"});
  expect_parts({"inspect", "m.fb", "--stage", "ir", "--shape", "x=7x64", "--exact-shapes"},
               {"parameter", "f32[7,64]", "// scale"});
  expect_parts({"inspect", "m.fb", "--stage", "kernels", "--device", "cpu"},
               {"kernel [", "store", "define "});
  expect_parts({"inspect", "m.fb", "--stage", "plan"}, {"scale"});
  expect_refusal({"inspect", "m.fb", "--stage", "code"}, 2, "graph|ir|kernels|plan");
}

TEST_F(Reports, RunGivesJsonThatKeepsEveryValue) {
  GraphBuilder g;
  g.output("a\"b", -g.placeholder("x", DType::F32));
  g.output("n", -g.placeholder("m", DType::I64));
  save(g, "m.fb");
  const Json outputs = Json::parse(output_of(
      {"m.fb", "--json", "--input", "x=[0.1,0,NaN,Infinity]", "--input", "m=9007199254740993"}))["outputs"];
  EXPECT_EQ(outputs["a\"b"].dump(), R"({"data":[-0.1,-0.0,"NaN","-Infinity"],"dtype":"f32","shape":[4]})");
  EXPECT_EQ(outputs["n"]["data"].dump(), "[-9007199254740993]");
}

TEST_F(Reports, BenchCountsRunsAndKernels) {
  const Json fused = Json::parse(output_of({"bench", "m.fb", "--json", "--runs", "5", "--callers", "3"}));
  EXPECT_EQ(fused["kernels"], 1);
  EXPECT_EQ(fused["runs"], 15);
  EXPECT_EQ(fused["plans"], 1);
  EXPECT_GE(fused["kernels_compiled"], 1);
  for (const char* field : {"load_ms", "compile_ms", "first_run_ms", "p50_us"})
    EXPECT_GT(fused[field], 0) << field;
  EXPECT_LE(fused["p50_us"], fused["p99_us"]);
  EXPECT_GE(Json::parse(output_of({"bench", "m.fb", "--json", "--runs", "1", "--no-fusion"}))["kernels"], 2);
  expect_parts({"bench", "m.fb", "--runs", "1", "--tune"}, {"load ", "compile ", "p99 ", "kernels     1\n"});
}

TEST_F(Reports, BenchTimesAStreamOverARange) {
  const Words stream = {"bench",  "m.fb", "--device", "cpu",        "--json",
                        "--runs", "20",   "--shape",  "x=2..300x64"};
  const Json report = Json::parse(output_of(stream));
  EXPECT_EQ(report["runs"], 20);
  EXPECT_EQ(report["plans"], 1);
  EXPECT_GE(report["kernels_compiled"], 1);
  for (const char* field : {"opening_ms", "first_pass_ms", "second_pass_ms"})
    EXPECT_GT(report[field], 0) << field;

  Words exact = stream;
  exact.emplace_back("--exact-shapes");
  EXPECT_GT(Json::parse(output_of(exact))["plans"], 20);
  expect_parts({"bench", "m.fb", "--runs", "1", "--shape", "x=2..9x64"}, {"second pass ", "plans       1\n"});
  expect_refusal({"bench", "m.fb", "--profile", "--shape", "x=2..9x64"}, 2, "not for a range");
  expect_refusal({"bench", "m.fb", "--shape", "x=2..x64"}, 2, "expected a shape such as");
}

TEST_F(Reports, InspectNamesTheOpsThatFixASize) {
  expect_parts({"inspect", "m.fb"}, {"needs a plan for each size: nothing"});
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32, Shape{1, kUnknownDim, 1});
  g.set_node_name("spectrum");
  g.output("y", g.op("dft", {x}));
  save(g, "m.fb");
  const Json culprits = Json::parse(output_of({"inspect", "m.fb", "--json"}))["fixing_sizes"];
  ASSERT_EQ(culprits.size(), 1);
  EXPECT_THAT(culprits[0].get<std::string>(), ::testing::HasSubstr("spectrum"));
}

TEST_F(Reports, InspectDoesNotGuessASizeThatFollowsFromAnother) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32, Shape{1, kUnknownDim});
  const Var twice = g.op("concat", {x, x}, {{"axis", 1}});
  const Var sixfold = g.op("concat", {twice, twice, twice}, {{"axis", 1}});
  g.output("y", g.op("resize", {sixfold, Var{}, g.constant(Tensor::of<float>({2}, {1, 1.0F / 3}))}) * twice);
  save(g, "m.fb");
  expect_parts({"inspect", "m.fb"}, {"needs a plan for each size: nothing"});
}

TEST_F(Reports, TheProfileAndTheTraceNameTheModelsNodes) {
  const Json report = Json::parse(output_of(
      {"bench", "m.fb", "--device", "cpu", "--json", "--runs", "1", "--profile", "--trace", "trace.json"}));
  const Json& kernel = report["profile"].at(0);
  EXPECT_EQ(kernel["nodes"], Json::parse(R"(["scale", "say \"squash\""])"));
  EXPECT_EQ(kernel["bytes"], 3 * 64 * 4);
  EXPECT_GT(kernel["roofline_share"], 0);
  const Json event = Json::parse(contents_of("trace.json"))["traceEvents"].at(1);
  EXPECT_EQ(event["ph"], "X");
  EXPECT_EQ(event["dur"], kernel["time_us"]);
}

}  // namespace
}  // namespace graphrun::test
