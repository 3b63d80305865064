#include <deque>

#include "serialization/atomic_file.h"
#include "serialization/tensor_io.h"
#include "tests/command/fixture.h"

namespace graphrun::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr char kLegs[] = "legs=[[3,4],[5,12]]";
constexpr char kTriangles[] = "hypotenuse: f32[2] [5, 13]\nperimeter: f32[2] [12, 30]\n";

TEST_F(Command, RunsWithOptionsInAnyPlace) {
  for (const Words& words : {Words{triangles_, "--input", kLegs, "--device", "cpu"},
                             Words{"--device=cpu", "--input", kLegs, triangles_},
                             Words{"--input", kLegs, "run", "--device", "cpu", triangles_, "--no-fusion"}}) {
    const Finished done = graphrun(words);
    EXPECT_EQ(done.code, 0) << done.err;
    EXPECT_EQ(done.out, kTriangles);
    EXPECT_THAT(done.err, StartsWith("cpu"));
  }
}

TEST_F(Command, TheDeviceIsNamedFirstEvenWhenItIsChosen) {
  EXPECT_THAT(graphrun({triangles_}).err, ::testing::AnyOf(StartsWith("cpu"), StartsWith("cuda:")));
}

TEST_F(Command, GeneratesTheSameValidInputsEachTime) {
  GraphBuilder g;
  const Var table = g.variable("table", Tensor::of<float>({2}, {10, 20}));
  g.output("rows", g.op("gather", {table, g.placeholder("tokens", DType::I64, Shape{kUnknownDim, 64})}));
  g.output("root", sqrt(g.placeholder("x", DType::F32, Shape{kUnknownDim, 9})));
  g.placeholder("labels", DType::F32);
  save(g, "m.fb");
  const Finished done = graphrun({"m.fb", "--shape", "x=3x9"});
  EXPECT_EQ(done.code, 0);
  EXPECT_THAT(done.err, HasSubstr("input 'tokens': i64[1,64] of seeded random values"));
  EXPECT_THAT(done.err, Not(HasSubstr("labels")));
  EXPECT_THAT(done.out, ::testing::AllOf(HasSubstr("root: f32[3,9]"), Not(HasSubstr("nan"))));
  EXPECT_EQ(graphrun({"m.fb", "--shape", "x=3x9"}).out, done.out);

  expect_refusal({"m.fb", "--input", "x=[[1,2,3,4,5,6,7,8,9]]"}, 2, "input 'tokens' (i64[?,64]) is missing");
  EXPECT_EQ(graphrun({"m.fb", "--input", "x=[[1,4,9,0,0,0,0,0,0]]", "--output", "root"}).out,
            "root: f32[1,9] [1, 2, 3, 0, 0, 0, 0, 0, 0]\n");
}

TEST_F(Command, ConvertsWideInputsUnlessValuesWouldChange) {
  write_npy("legs.npy", Tensor::of<double>({2, 2}, {3, 4, 5, 12}));
  write_npz("all.npz", {{"legs", read_tensor("legs.npy")}});
  write_file("legs.json", "[[3.0, 4], [5, 12]]");
  for (const char* option : {"--input=legs=legs.npy", "--inputs=all.npz", "--input=legs=legs.json"}) {
    const Finished done = graphrun({triangles_, option});
    EXPECT_EQ(done.out, kTriangles);
    EXPECT_THAT(done.err, HasSubstr("input 'legs': converted from f64 to f32"));
  }
  GraphBuilder g;
  g.output("y", -g.placeholder("a=b", DType::I32));
  save(g, "m.fb");
  EXPECT_EQ(graphrun({"m.fb", "--input", "a=b=-7"}).out, "y: i32[] [7]\n");
  write_npy("big.npy", Tensor::integers({1, int64_t{1} << 40}));
  expect_refusal({"m.fb", "--input", "a=b=big.npy"}, 2, "1099511627776");
  expect_refusal({"m.fb", "--input", "a=b=0.5"}, 2, "input 'a=b'");
}

TEST_F(Command, SavesAndComparesOutputs) {
  ASSERT_EQ(graphrun({triangles_, "--input", kLegs, "--save", "out.npz"}).code, 0);
  EXPECT_EQ(read_npz("out.npz").at(1).tensor, Tensor::of<float>({2}, {12, 30}));
  EXPECT_EQ(
      graphrun({triangles_, "--input", kLegs, "--expect", "out.npz", "--rtol", "0", "--atol", "0"}).code, 0);

  write_npz("off.npz", {{"perimeter", Tensor::of<double>({2}, {12, 30.5})}});
  const Finished done = graphrun({triangles_, "--input", kLegs, "--expect", "off.npz"});
  EXPECT_EQ(done.code, 1);
  EXPECT_THAT(done.out, ::testing::AllOf(HasSubstr("differs"), HasSubstr("[1]"), HasSubstr("30.5")));
  EXPECT_EQ(graphrun({triangles_, "--input", kLegs, "--expect", "off.npz", "--atol", "0.6"}).code, 0);
  EXPECT_EQ(graphrun({triangles_, "--input", kLegs, "--expect", "off.npz", "--rtol", "0.02"}).code, 0);
  expect_refusal({triangles_, "--expect", "off.npz", "--output", "hypotenuse"}, 2, "none of the outputs");
}

TEST_F(Command, RefusesBadUsage) {
  expect_refusal({}, 2, "usage: graphrun run MODEL");
  expect_refusal({"bnech", triangles_}, 2, "found 'bnech'");
  expect_refusal({"convert", triangles_}, 2, "graphrun convert MODEL OUT");
  expect_refusal({triangles_, "--frobnicate"}, 2, "--frobnicate");
  expect_refusal({triangles_, "--profile"}, 2, "--profile");
  expect_refusal({triangles_, "--precision", "f8"}, 2, "expected model|tf32|f16|bf16, found 'f8'");
  expect_refusal({triangles_, "--threads", "-1"}, 2, "threads");
  expect_refusal({triangles_, "--device", "abacus"}, 2, "'abacus'");
  expect_refusal({"bench", triangles_, "--callers", "0"}, 2, "--callers");
  EXPECT_THAT(graphrun({"--help"}).out, HasSubstr("graphrun convert MODEL OUT"));
  EXPECT_THAT(graphrun({"bench", "--help"}).out,
              ::testing::AllOf(HasSubstr("--trace"), Not(HasSubstr("--save"))));
  EXPECT_THAT(graphrun({"--version"}).out, StartsWith("graphrun 0."));
}

TEST_F(Command, RefusesBadFiles) {
  const std::string whole = contents_of(triangles_);
  write_file("cut.fb", whole.substr(0, whole.size() / 2));
  write_file("empty.fb", "");
  write_file("foreign.fb", "<html>Not Found</html>");
  for (const char* command : {"run", "inspect", "bench"}) {
    for (const std::string file : {"absent.fb", "cut.fb", "empty.fb", "foreign.fb", "."}) {
      expect_refusal({command, file}, 2, file + ": ");
    }
  }
  expect_refusal({triangles_, "--input", "legs=1.npy"}, 2, "input 'legs': 1.npy: ");
  expect_refusal({triangles_, "--save", "absent/out.npz"}, 2, "absent/out.npz: cannot be written");
  EXPECT_EQ(Process({"sh", "-c", "\"$0\" \"$1\" >/dev/full", command_line({})[0], triangles_}).wait().code,
            2);
}

TEST_F(Command, RefusesBadInputs) {
  write_npy("short.npy", Tensor::of<int16_t>({1, 2}, {3, 4}));
  const std::pair<const char*, const char*> cases[] = {
      {"--input=leg=[[3,4]]", "pythagoras.fb: there is no input 'leg'; the model's inputs are: 'legs'"},
      {"--input=legs=[3,4]", "pythagoras.fb: input 'legs': expected f32[?,2], found f32[2]"},
      {"--input=legs=[[3,4,5]]", "expected f32[?,2], found f32[1,3]"},
      {"--input=legs=short.npy", "expected f32[?,2], found i16[1,2]"},
      {"--input=legs=[[3,4]", "input 'legs': "},
      {"--input=legs=", "input 'legs': "},
      {"--input=legs", "expected NAME=VALUE"},
      {"--shape=legs=2x", "expected a shape such as"},
      {"--shape=legs=-1x2", "expected a shape such as"},
      {"--shape=legs=99999999999x99999999999", "--shape: "},
      {"--output=area", "there is no value 'area'; the model's outputs are: 'hypotenuse', 'perimeter'"},
  };
  for (const auto& [option, message] : cases) expect_refusal({triangles_, option}, 2, message);
  expect_refusal({triangles_, "--input", kLegs, "--input", kLegs}, 2, "input 'legs' is given twice");
}

TEST_F(Command, ListsEveryUnsupportedOpThatTheOutputsNeed) {
  GraphBuilder g;
  const Var x = g.name("negated", -g.placeholder("x", DType::F32, Shape{}));
  g.output("y", apply("frobnicate", apply("quux", x)));
  save(g, "m.fb");
  expect_refusal({"m.fb"}, 3, "m.fb: not supported: op 'frobnicate'; op 'quux'");
  EXPECT_EQ(graphrun({"m.fb", "--output", "negated"}).code, 0);
  EXPECT_THAT(graphrun({"inspect", "m.fb"}).out, HasSubstr("unsupported:\n  op 'frobnicate'\n  op 'quux'\n"));
  EXPECT_THAT(graphrun({"convert", "m.fb", "copy.fb"}).err, HasSubstr("keep the original"));
}

TEST_F(Command, AnAbsentDeviceAndAFailedRunHaveTheirOwnCodes) {
  expect_refusal({triangles_, "--device", "cuda:99"}, 4, "");
  GraphBuilder g;
  g.output("y", g.op("assert", {g.placeholder("ok", DType::Bool, Shape{})}, {{"message", "not ok"}}));
  save(g, "m.fb");
  expect_refusal({"m.fb", "--input", "ok=false"}, 5, "not ok");
}

TEST_F(Command, ConvertsInPlaceOrToACopy) {
  ASSERT_EQ(graphrun({"convert", triangles_, "copy.fb"}).code, 0);
  ASSERT_EQ(graphrun({"convert", "copy.fb", "copy.fb"}).code, 0);
  EXPECT_EQ(graphrun({"copy.fb", "--input", kLegs}).out, kTriangles);
}

TEST_F(Command, EightProcessesRaceOnAnEmptyCacheAndThenOnATruncatedOne) {
  for (int round = 0; round < 2; ++round) {
    std::deque<Process> racers;
    for (int i = 0; i < 8; ++i) racers.emplace_back(command_line({triangles_, "--input", kLegs}));
    for (Process& racer : racers) EXPECT_EQ(racer.wait().out, kTriangles);
    int entries = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator("cache")) {
      if (!entry.is_regular_file()) continue;
      std::filesystem::resize_file(entry, entry.file_size() / 2);
      ++entries;
    }
    EXPECT_GT(entries, 0);
  }
}

TEST_F(Command, TheExamplesRun) {
  for (const std::string example : {"run_from_c", "run_from_cpp"}) {
    const Finished done = Process({GRAPHRUN_BUILD_FOLDER "/bin/" + example, triangles_}).wait();
    EXPECT_EQ(done.out + done.err, "0.7071\n");
  }
}

TEST_F(Command, TheLibraryExportsOnlyItsOwnSymbols) {
  const std::string library = GRAPHRUN_BUILD_FOLDER "/lib/libgraphrun.so";
  const std::string symbols =
      Process({"nm", "--dynamic", "--defined-only", "--format=posix", library}).wait().out;
  EXPECT_THAT(symbols, HasSubstr("graphrun_run"));
  for (size_t line = 0; line < symbols.size(); line = symbols.find('\n', line) + 1) {
    EXPECT_THAT(symbols.substr(line, 60),
                ::testing::AnyOf(StartsWith("graphrun_"), StartsWith("GRAPHRUN_0 ")));
  }
}

// A key that held an address would differ from process to process.
TEST_F(Command, FindsItsKernelsInTheDiskCacheAgain) {
  const auto entries = [] {
    return std::ranges::distance(std::filesystem::recursive_directory_iterator("cache"));
  };
  const Finished first = graphrun({triangles_, "--device=cpu"});
  const auto stored = entries();
  EXPECT_GT(stored, 0);
  EXPECT_EQ(graphrun({triangles_, "--device=cpu"}).out, first.out);
  EXPECT_EQ(entries(), stored);
}

}  // namespace
}  // namespace graphrun::test
