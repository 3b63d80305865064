#include "serialization/native/native.h"

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "graph/builder.h"
#include "graph/limits.h"
#include "graph/text.h"
#include "serialization/model_io.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

const std::filesystem::path kVersion1 = std::filesystem::path(GRAPHRUN_SAMPLES) / "version1.fb";

/// Uses every field of the format. version1.fb holds this graph, and neither may change.
Graph every_feature() {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 20});
  const Var any = g.placeholder("any rank", DType::BF16);
  const Var flag = g.placeholder("flag", DType::Bool, Shape{});
  g.info(flag).data = Tensor::scalar(DType::Bool, true);
  g.info(x).shape_is_hint = true;
  const Var w = g.variable("w/é:0", Tensor::full({DType::F32, {20}}, 0.25));
  for (const DType dtype : kAllDTypes) g.variable(to_string(dtype), Tensor::full({dtype, {1, 2}}, 3));
  g.set_node_name("named");
  const Var odd = g.op("future_op", {any, Var{}, g.constant(Tensor())},
                       {{"integer", -7},
                        {"real", -0.0},
                        {"text", ""},
                        {"integers", Integers{1, int64_t{1} << 60}},
                        {"reals", Reals{}},
                        {"texts", Texts{"a", "b"}},
                        {"tensor", Tensor::integers({4, 5})}});
  g.name("odd", odd);
  const auto step = [&](const Vars& state) {
    return g.if_else(flag, [&] { return Vars{state[0] * w}; }, [&] { return state; });
  };
  g.output("y", g.while_loop({x}, [&](const Vars&) { return flag; }, step)[0]);
  g.add_note("a note");
  return g.finish();
}

void expect_same_graph(const Graph& actual, const Graph& expected) {
  EXPECT_EQ(to_text(actual), to_text(expected));
  EXPECT_EQ(actual.notes, expected.notes);
  ASSERT_EQ(actual.values.size(), expected.values.size());
  for (size_t id = 0; id < actual.values.size(); ++id) {
    EXPECT_EQ(actual.values[id].kind, expected.values[id].kind);
    EXPECT_EQ(actual.values[id].shape, expected.values[id].shape);
    EXPECT_EQ(actual.values[id].shape_is_hint, expected.values[id].shape_is_hint);
    EXPECT_EQ(actual.values[id].data, expected.values[id].data);
  }
}

TEST(NativeFormat, ReadsBackWhatItWrote) {
  const TemporaryFolder folder;
  write_model(every_feature(), folder / "model");
  expect_same_graph(read_model(folder / "model"), every_feature());
}

TEST(NativeFormat, StillReadsVersion1) { expect_same_graph(read_model(kVersion1), every_feature()); }

TEST(NativeFormat, MapsAlignedWeights) {
  const SharedBytes file = SharedBytes::map_file(kVersion1);
  const Graph graph = parse_model(file);
  const auto* weights = reinterpret_cast<const uint8_t*>(graph.values[*graph.find("w/é:0")].data->data());
  EXPECT_TRUE(weights > file.data() && weights < file.data() + file.size());
  EXPECT_EQ((weights - file.data()) % kWeightAlignment, 0);
}

TEST(NativeFormat, ReadsFromUnalignedMemory) {
  const std::string shifted = " " + std::string(SharedBytes::map_file(kVersion1).view());
  expect_same_graph(parse_model(SharedBytes::copy_of(shifted).from(1)), every_feature());
}

TEST(NativeFormat, StoresSharedWeightsOnce) {
  const TemporaryFolder folder;
  const Tensor tied = Tensor::full({DType::U8, {100, 100}}, 1);
  GraphBuilder g;
  g.output("y", g.variable("a", tied) + g.variable("b", tied));
  write_model(g.finish(), folder / "model");
  EXPECT_LT(std::filesystem::file_size(folder / "model"), 11'000);
}

TEST(NativeFormat, HoldsTheDeepestNesting) {
  const TemporaryFolder folder;
  GraphBuilder g;
  const Var flag = g.placeholder("flag", DType::Bool);
  const std::function<Vars(int)> nest = [&](int depth) {
    if (depth == 0) return Vars{g.op("leaf", {}, {{"tensor", Tensor()}})};
    return g.if_else(flag, [&] { return nest(depth - 1); }, [&] { return Vars{flag}; });
  };
  g.output("y", nest(limits::kNesting)[0]);
  const Graph graph = g.finish();
  write_model(graph, folder / "model");
  expect_same_graph(read_model(folder / "model"), graph);
}

TEST(NativeFormat, RefusesEveryTruncation) {
  const SharedBytes file = SharedBytes::map_file(kVersion1);
  for (uint64_t size = 0; size < file.size(); size += size + 300 < file.size() ? 37 : 1) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { parse_model(file.slice(0, size)); }))
        << size;
  }
}

TEST(NativeFormat, RefusesOrSurvivesDamagedBytes) {
  const std::string sound(SharedBytes::map_file(kVersion1).view());
  int newer_versions = 0;
  for (size_t i = 0; i < sound.size(); i += i < 64 ? 1 : 7) {
    std::string damaged = sound;
    damaged[i] ^= 0x42;
    try {
      validate(parse_model(SharedBytes::copy_of(damaged)));
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::Internal) << i;
      newer_versions += std::string(error.what()).starts_with("the model has format version 67,");
    }
  }
  EXPECT_EQ(newer_versions, 1);
}

TEST(ModelFile, NamesMissingAndForeignFiles) {
  const TemporaryFolder folder;
  const auto refuses = [&](const char* name, std::string_view why) {
    return fails_with(ErrorKind::InvalidFile, why, [&] { read_model(folder / name); });
  };
  write_file(folder / "empty", "");
  write_file(folder / "page", "<html>\x1b");
  EXPECT_TRUE(refuses("absent", "absent: cannot be read: No such file"));
  EXPECT_TRUE(refuses(".", "Is a directory"));
  EXPECT_TRUE(refuses("empty", "it is empty"));
  EXPECT_TRUE(refuses("page", "page: not a model in a known format"));
}

}  // namespace
}  // namespace graphrun::test
