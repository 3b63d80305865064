// The structure of ONNX files. What each op computes is the business of conformance.py.
#include <gmock/gmock.h>

#include <fstream>

#include "ir/text.h"
#include "serialization/model_io.h"
#include "serialization/tensor_io.h"
#include "tests/onnx/messages.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/recording.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test::onnx {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Graph parse(const Fields& file) { return parse_model(SharedBytes::copy_of(file)); }

std::vector<Tensor> run(const Graph& graph, const std::vector<NamedTensor>& inputs = {},
                        const Texts& outputs = {}) {
  std::vector<Tensor> results;
  for (const NamedTensor& result : run_graph(graph, "reference", inputs, outputs))
    results.push_back(result.tensor);
  return results;
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

Fields scaling() {
  return input("x", kFloat, Shape{kUnknownDim, 2}) + initializer("w", f32({2}, {10, 100})) +
         node("Mul", {"x", "w"}, {"scaled"}) + node("Neg", {"scaled"}, {"y"}) + output("y");
}

TEST(OnnxReader, SymbolicDimensionsAreFreeAndEveryValueHasItsName) {
  const Graph graph = parse(model(scaling()));
  EXPECT_EQ(graph.values[*graph.find("x")].shape, (Shape{kUnknownDim, 2}));
  EXPECT_THAT(run(graph, {{"x", f32({1, 2}, {1, 2})}}), ElementsAre(f32({1, 2}, {-10, -200})));
  EXPECT_THAT(run(graph, {{"x", f32({2, 2}, {1, 2, 3, 4})}}, {"scaled"}),
              ElementsAre(f32({2, 2}, {10, 200, 30, 400})));
}

TEST(OnnxReader, AnInitializerThatIsAnInputIsItsDefault) {
  const NamedTensor x{"x", f32({1, 2}, {1, 2})};
  const Graph graph = parse(model(scaling() + input("w")));
  EXPECT_THAT(run(graph, {x}), ElementsAre(f32({1, 2}, {-10, -200})));
  EXPECT_THAT(run(graph, {x, {"w", f32({2}, {3, 3})}}), ElementsAre(f32({1, 2}, {-3, -6})));
  EXPECT_EQ(parse(model(scaling() + input("w"), 8, 3)).body.parameters.size(),
            1);  // where all had to be listed
}

TEST(OnnxReader, AnOutputMayBeAnInputOrAnInitializer) {
  const Graph graph = parse(model(input("x") + initializer("w", ints({7})) + node("Identity", {"x"}, {"y"}) +
                                  output("x") + output("w") + output("y")));
  EXPECT_THAT(run(graph, {{"x", f32({}, {1})}}), ElementsAre(f32({}, {1}), ints({7}), f32({}, {1})));
}

TEST(OnnxReader, AHalfPrecisionGeluAsksForNoMoreAccuracyThanItsDtype) {
  const Graph graph = parse(model(input("x", kHalf) + node("Gelu", {"x"}, {"y"}) + output("y", kHalf)));
  EXPECT_THAT(to_text(stages_of(graph, {{"x", noise({4}, DType::F16)}}).at(0)), HasSubstr("accuracy=f16"));
}

TEST(OnnxReader, WhatIsUnsupportedIsListedAtOnceAndOnlyIfNeeded) {
  const Graph graph = parse(model(input("x") + input("text", kString) + node("Relu", {"x"}, {"fine"}) +
                                  node("Strange", {"x", "text"}, {"a"}) +
                                  node("Relu", {"a"}, {"y"}, attribute("odd", 1)) + output("y")));
  const NamedTensor x{"x", f32({}, {1})};
  EXPECT_THAT(run(graph, {x}, {"fine"}), ElementsAre(x.tensor));
  for (const char* part : {"ONNX op 'Strange'", "'Relu' with attribute 'odd'", "element type string"})
    EXPECT_TRUE(fails_with(ErrorKind::Unsupported, part, [&] { run(graph, {x}); }));
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "opset 1000", [] { run(parse(model(scaling(), 1000))); }));
}

TEST(OnnxReader, EarlierOpsetsKeepTheirMeaning) {
  const Fields graph = input("x") + node("Softmax", {"x"}, {"y"}) + output("y");
  const NamedTensor x{"x", f32({1, 2, 2}, {0, 0, 0, 0})};
  EXPECT_EQ(run(parse(model(graph, 11)), {x})[0].at(0).as<float>(), 0.25);
  EXPECT_EQ(run(parse(model(graph, 13)), {x})[0].at(0).as<float>(), 0.5);
}

Fields function(const std::string& name, const Fields& only_node, const Fields& more = "") {
  return field(
      25, field(1, name) + field(4, "a") + field(5, "b") + field(7, only_node) + field(10, "local") + more);
}

TEST(OnnxReader, FunctionsPassAttributesOnAndHaveDefaults) {
  const Fields local = field(7, "local");
  const Fields axis_one = field(11, field(1, "along") + field(3, 1) + field(20, 2));
  const Graph graph = parse(
      model(input("x", kInt64) + node("Outer", {"x"}, {"given"}, local + attribute("k", 0)) +
            node("Outer", {"x"}, {"left_out"}, local) + output("given") + output("left_out")) +
      function("Outer", node_fields("Twice", {"a"}, {"b"}) + local + referring_attribute("along", "k")) +
      function("Twice", node_fields("Concat", {"a", "a"}, {"b"}) + referring_attribute("axis", "along"),
               axis_one));
  EXPECT_THAT(run(graph, {{"x", i64({1, 1}, {5})}}), ElementsAre(i64({2, 1}, {5, 5}), i64({1, 2}, {5, 5})));
}

TEST(OnnxReader, AFunctionCannotCallItself) {
  const Fields file = model(input("x") + node("F", {"x"}, {"y"}, field(7, "local")) + output("y")) +
                      function("F", node_fields("F", {"a"}, {"b"}) + field(7, "local"));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "nest deeper", [&] { parse(file); }));
}

TEST(OnnxReader, InliningIsCountedBeforeItIsDone) {
  const Fields local = field(7, "local");
  Fields file = model(input("x") + node("F0", {"x"}, {"y"}, local) + output("y"));
  for (int level = 0; level < 40; ++level) {
    const std::string next = format("F{}", level + 1);
    file += function(format("F{}", level), node_fields(next, {"a"}, {"m"}) + local,
                     field(7, node_fields(next, {"m"}, {"b"}) + local));
  }
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "its functions expand to more than", [&] { parse(file); }));
}

TEST(OnnxReader, ALoopSeesOuterValuesAndMayNotRunAtAll) {
  const Fields body = input("i") + input("go") + input("sum") + node("Add", {"sum", "step"}, {"next"}) +
                      node("Less", {"next", "limit"}, {"again"}) + output("again") + output("next") +
                      output("sum", kInt64, Shape{1});
  const Graph graph =
      parse(model(input("most", kInt64) + input("start", kBool) + initializer("step", ints({2})) +
                  initializer("limit", ints({7})) +
                  node("Loop", {"most", "start", "step"}, {"last", "all"}, graph_attribute("body", body)) +
                  output("last") + output("all")));
  const auto loop = [&](int64_t most, bool start) {
    return run(graph, {{"most", i64({}, {most})}, {"start", bools({}, {start})}});
  };
  EXPECT_THAT(loop(9, true), ElementsAre(ints({8}), i64({3, 1}, {2, 4, 6})));
  EXPECT_THAT(loop(1, true), ElementsAre(ints({4}), i64({1, 1}, {2})));
  EXPECT_THAT(loop(9, false), ElementsAre(ints({2}), i64({0, 1}, {})));
}

TEST(OnnxReader, AScanHasAxesAndDirections) {
  const Fields body = input("sum") + input("column") + node("Add", {"sum", "column"}, {"next"}) +
                      output("next") + output("next");
  const Fields settings = attribute("num_scan_inputs", 1) + attribute("scan_input_axes", Integers{1}) +
                          attribute("scan_input_directions", Integers{1}) +
                          attribute("scan_output_axes", Integers{-1}) +
                          attribute("scan_output_directions", Integers{1});
  const Graph graph =
      parse(model(input("x", kInt64) + initializer("zero", ints({0, 0})) +
                  node("Scan", {"zero", "x"}, {"last", "all"}, graph_attribute("body", body) + settings) +
                  output("all")));
  EXPECT_THAT(run(graph, {{"x", i64({2, 3}, {1, 2, 3, 4, 5, 6})}}),
              ElementsAre(i64({2, 3}, {6, 5, 3, 15, 11, 6})));
}

TEST(OnnxReader, SequencesWorkInsideAModel) {
  const Graph graph = parse(model(
      input("x", kInt64) + initializer("two", i64({}, {2})) + initializer("first", i64({}, {0})) +
      initializer("last", i64({}, {-1})) +
      node("SplitToSequence", {"x", "two"}, {"pieces"}, attribute("axis", 1)) +
      node("SequenceAt", {"pieces", "last"}, {"tail"}) + node("SequenceErase", {"pieces"}, {"shorter"}) +
      node("SequenceInsert", {"shorter", "tail", "first"}, {"turned"}) +
      node("ConcatFromSequence", {"turned"}, {"y"}, attribute("axis", -1)) + output("y")));
  EXPECT_THAT(run(graph, {{"x", i64({1, 5}, {1, 2, 3, 4, 5})}}), ElementsAre(i64({1, 5}, {5, 1, 2, 3, 4})));
}

TEST(OnnxReader, RandomNodesRepeatButDifferFromEachOther) {
  const Fields shape = attribute("shape", Integers{4});
  const Fields file = model(node("RandomNormal", {}, {"a"}, shape) + node("RandomNormal", {}, {"b"}, shape) +
                            output("a") + output("b"));
  const std::vector<Tensor> results = run(parse(file));
  EXPECT_NE(results[0], results[1]);
  EXPECT_EQ(run(parse(file)), results);
}

TEST(OnnxReader, ASignalMayLackItsLastAxis) {
  const Fields graph = initializer("x", f32({1, 4}, {1, 2, 4, 8})) + initializer("two", i64({}, {2})) +
                       node("STFT", {"x", "two", "", "two"}, {"y"}) + output("y");
  EXPECT_EQ(find_difference(run(parse(model(graph)))[0], f32({1, 2, 2, 2}, {3, 0, -1, 0, 12, 0, -4, 0}),
                            {.absolute = 1e-6}),
            std::nullopt);
}

TEST(OnnxReader, AnEmptySequenceLeavesAStateOfZeros) {
  const Fields graph = initializer("x", f32({1, 2, 1}, {50, 50})) + initializer("w", f32({1, 1, 1}, {1})) +
                       initializer("lengths", ints({0, 1})) +
                       node("RNN", {"x", "w", "w", "", "lengths", "x"}, {"", "h"}) + output("h");
  EXPECT_THAT(run(parse(model(graph))), ElementsAre(f32({1, 2, 1}, {0, 1})));
}

TEST(OnnxReader, WeightsStayInTheFileWhereverTheyLie) {
  const TemporaryFolder folder;
  const Tensor weights = noise({5000});
  for (const char* name : {"w", "ww", "www", "wwww"}) {
    write_file(folder / name,
               model(initializer(name, weights) + node("Identity", {name}, {"y"}) + output("y")));
    const SharedBytes file = SharedBytes::map_file(folder / name);
    const Graph graph = parse_model(file);
    EXPECT_LT(reinterpret_cast<uintptr_t>(graph.values[*graph.find(name)].data->data()) -
                  reinterpret_cast<uintptr_t>(file.data()),
              file.size());
    for (const char* device : {"reference", "cpu"})
      EXPECT_EQ(run_graph(graph, device, {})[0].tensor, weights);
    write_model(graph, folder / "converted.fb");
    EXPECT_THAT(run(read_model(folder / "converted.fb")), ElementsAre(weights));
  }
}

TEST(OnnxReader, DamagedFilesFailCleanly) {
  const Fields branch = node("Transpose", {"y"}, {"t"}, attribute("perm", Integers{1, 0})) + output("t");
  const Fields file =
      model(scaling() + input("c", kBool) +
            node("If", {"c"}, {"z"},
                 graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch)) +
            output("z"));
  const std::vector<NamedTensor> inputs{{"x", f32({1, 2}, {1, 2})}, {"c", bools({}, {1})}};
  EXPECT_EQ(run(parse(file), inputs)[1], f32({2, 1}, {-10, -200}));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { parse(file.substr(0, size)); }))
        << size;
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    Fields damaged = file;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    try {
      run(parse(damaged), inputs);
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::Internal) << error.what();
    }
  }
}

class OnnxExternalData : public ::testing::Test {
 protected:
  OnnxExternalData() {
    fs::create_directory(folder_ / "model");
    for (const char* name : {"model/weights", "outside"})
      write_file(folder_ / name, bytes_of(f32({3}, {1, 2, 3})));
  }

  static Fields file(const std::string& location, const std::string& offset = "4") {
    const auto entry = [](const char* key, const std::string& value) {
      return field(13, field(1, key) + field(2, value));
    };
    return model(field(5, tensor_header("w", kFloat, {2}) + entry("location", location) +
                              entry("offset", offset) + field(14, 1)) +
                 output("w"));
  }

  std::vector<Tensor> load(const Fields& contents) {
    write_file(folder_ / "model/model.onnx", contents);
    return run(read_model(folder_ / "model/model.onnx"));
  }

  TemporaryFolder folder_;
};

TEST_F(OnnxExternalData, IsReadFromBesideTheModel) {
  EXPECT_THAT(load(file("weights")), ElementsAre(f32({2}, {2, 3})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { load(file("weights", "8")); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "its offset is '-1'", [&] { load(file("weights", "-1")); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "'absent': cannot be read", [&] { load(file("absent")); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "not read from a file", [&] { parse(file("weights")); }));
}

TEST_F(OnnxExternalData, MayBeOverwrittenOrCutShortOnceItIsLoaded) {
  write_file(folder_ / "model/model.onnx", file("weights"));
  for (const Tensor& replacement : {f32({3}, {7, 8, 9}), f32({0}, {})}) {
    write_file(folder_ / "model/weights", bytes_of(f32({3}, {1, 2, 3})));
    const Graph graph = read_model(folder_ / "model/model.onnx");
    std::ofstream(folder_ / "model/weights", std::ios::binary) << bytes_of(replacement);
    EXPECT_THAT(run(graph), ElementsAre(f32({2}, {2, 3})));
  }
}

TEST_F(OnnxExternalData, StaysInsideTheFolder) {
  fs::create_symlink(folder_ / "outside", folder_ / "model/link");
  for (const std::string& location : Texts{"../outside", "a/../../outside", folder_ / "outside", "link"})
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "outside the model's folder", [&] {
      load(file(location));
    })) << location;
}

TEST_F(OnnxExternalData, MayBeLinkedToWhereTheModelIsLinked) {
  write_file(folder_ / "model/blob", file("data"));
  fs::create_directory(folder_ / "snapshot");
  fs::create_symlink("../model/blob", folder_ / "snapshot/model.onnx");
  fs::create_symlink("../model/weights", folder_ / "snapshot/data");
  EXPECT_THAT(run(read_model(folder_ / "snapshot/model.onnx")), ElementsAre(f32({2}, {2, 3})));
}

TEST(OnnxTensor, IsReadFromRawBytesOrFromTypedFields) {
  const auto parse_pb = [](const Fields& bytes) { return parse_tensor(SharedBytes::copy_of(bytes)); };
  const Tensor matrix = f32({1, 2}, {1.5, -2});
  EXPECT_EQ(parse_pb(tensor("x", matrix)), matrix);
  EXPECT_EQ(parse_pb(tensor_header("x", kFloat, {1, 2}) + field(4, std::string(bytes_of(matrix)))), matrix);
  EXPECT_EQ(parse_pb(tensor_header("x", kHalf, {1, 2}) + field(5, 0x3e00) + field(5, 0xc000)),
            matrix.cast(DType::F16));
  EXPECT_EQ(parse_pb(tensor_header("x", kInt8, {}) + field(5, -3)), Tensor::scalar(DType::I8, -3));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "1 values do not fit",
                         [&] { parse_pb(tensor_header("x", kInt64, {1 << 30}) + field(7, 1)); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "4 bytes do not fit",
                         [&] { parse_pb(tensor_header("x", kFloat, {3}) + field(9, "abcd")); }));
}

}  // namespace
}  // namespace graphrun::test::onnx
