#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "graph/random.h"
#include "serialization/atomic_file.h"
#include "serialization/model_io.h"
#include "serialization/samediff/samediff.h"
#include "serialization/zip.h"
#include "tests/ops/op_case.h"
#include "tests/samediff/saved_graph.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

const std::filesystem::path kSourceDir = GRAPHRUN_SOURCE_DIR;
const std::string kOddName = "b/é😀";
const std::string kTwoBlobs(bytes_of(f32({4}, {1, 2, 30, 40})));

Tensor stored_as(const SavedArray& array) {
  SavedGraph saved;
  saved.variables.push_back({"w", SavedVariable::kVariable, array.dtype, {}, array});
  return *saved.read().values.at(0).data;
}

/// w + b, where neither has a value yet.
SavedGraph sum_of_weights() {
  SavedGraph saved;
  for (const std::string& name : {std::string("w"), kOddName}) {
    saved.variables.push_back({name, SavedVariable::kVariable, DType::F32, Shape{2}});
  }
  saved.add({"add", {"w", kOddName}, {"y"}});
  return saved;
}

/// manifest.ser was serialized by OpenJDK 17 from ND4J's own Pair class. It puts "w" at (4097, 8) and
/// kOddName at (4105, 8); the second 8 is a back-reference to the first.
std::string sdnb_with_manifest(const SavedGraph& saved) {
  return saved.sdnb(
      kTwoBlobs, 4097,
      std::string(SharedBytes::map_file(kSourceDir / "tests/samediff/data/manifest.ser").view()));
}

void expect_the_sum(const Graph& graph) {
  EXPECT_EQ(run_graph(graph, "reference", {}).at(0).tensor, f32({2}, {31, 42}));
}

TEST(SameDiffArrays, ClassicOnesAreBigEndianInEveryDType) {
  for (const DType dtype : kAllDTypes) {
    for (const Shape& shape : {Shape{}, Shape{2, 3}, Shape{2, 0}}) {
      const Tensor tensor = random_tensor({dtype, shape}, 1, 0, 100);
      EXPECT_EQ(stored_as(SavedArray::classic(tensor)), tensor);
    }
  }
}

TEST(SameDiffArrays, BothDialectsCanBeColumnMajor) {
  const Tensor expected = Tensor::of<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(stored_as({{2, 2, 3, 1, 2, 0, 1, 'f'}, "\1\4\2\5\3\6", DType::U8, 1}), expected);
  EXPECT_EQ(stored_as({{2, 3}, "\1\4\2\5\3\6", DType::U8, 1}), expected);
  EXPECT_EQ(stored_as({{}, "\1\2", DType::I16, 0}), Tensor::scalar(DType::I16, 0x0201));
}

TEST(SameDiffArrays, AnEmptyArrayOfRankZeroIsNoScalar) {
  EXPECT_EQ(stored_as({{0, 131080, 1, 'c'}, "", DType::I32, 1}).shape(), Shape{0});
}

TEST(SameDiffArrays, SizesAndStridesAreChecked) {
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "variable 'w': u8[5] needs 5 bytes",
                         [] { stored_as({{5}, "123", DType::U8}); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "reaches outside",
                         [] { stored_as({{1, 3, 9, 0, 1, 'c'}, "123", DType::U8}); }));
}

TEST(Sdnb, FindsBlobsThroughTheManifest) {
  expect_the_sum(parse_model(SharedBytes::copy_of(sdnb_with_manifest(sum_of_weights()))));
}

TEST(Sdnb, FindsBlobsThroughTheirOwnOffsets) {
  SavedGraph saved = sum_of_weights();
  saved.variables[0].array = {.shape = {2}, .blob_offset = 0, .blob_size = 8};
  saved.variables[1].array = {.shape = {2}, .blob_offset = 8, .blob_size = 8};
  expect_the_sum(parse_model(SharedBytes::copy_of(saved.sdnb(kTwoBlobs, 1001))));
}

TEST(Sdnb, MergesShardsByNameInFilesAndArchives) {
  SavedGraph second;
  second.variables = {
      {kOddName, SavedVariable::kVariable, DType::F32, Shape{2}, SavedArray{{2}, kTwoBlobs.substr(8)}}};
  SavedGraph third;
  third.variables = {sum_of_weights().variables[0]};
  const std::string shards[] = {sum_of_weights().sdnb(), second.sdnb(), sdnb_with_manifest(third)};

  const TemporaryFolder folder;
  std::vector<ZipMember> members{{"META-INF/sdx-cache/compiled", {"SDNB"}}};
  for (int index = 2; index >= 0; --index) {
    members.push_back({format("model.shard{}-of-3.sdnb", index), {shards[index]}});
    write_file(folder / members.back().name, shards[index]);
  }
  expect_the_sum(read_model(folder / "model.shard1-of-3.sdnb"));
  write_zip(folder / "model.sdz", members, ZipMethod::Deflate);
  expect_the_sum(read_model(folder / "model.sdz"));

  std::filesystem::remove(folder / "model.shard2-of-3.sdnb");
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "shard 'model.shard2-of-3.sdnb': cannot be read",
                         [&] { read_model(folder / "model.shard0-of-3.sdnb"); }));
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "is a shard missing?",
                         [&] { expect_the_sum(parse_model(SharedBytes::copy_of(shards[0]))); }));
}

TEST(Sdz, KnowsItsEntryByItsBytes) {
  const TemporaryFolder folder;
  write_zip(folder / "a", {{"notes.txt", {"hi"}}, {"any name", {sdnb_with_manifest(sum_of_weights())}}});
  expect_the_sum(read_model(folder / "a"));
}

TEST(SameDiffFiles, DamageIsRefusedOrSurvived) {
  SavedGraph saved = sum_of_weights();
  saved.loop_variable(1, "i", "y", "more", "less");
  saved.add(
      {.op = "greaterthan_scalar", .inputs = {"i"}, .outputs = {"more"}, .dtype = DType::Bool, .scalar = 0});
  saved.add({.op = "sub_scalar", .inputs = {"i:1"}, .outputs = {"less"}, .scalar = 1});
  for (const std::string& sound : {saved.bytes(), sdnb_with_manifest(saved)}) {
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated",
                           [&] { parse_model(SharedBytes::copy_of(sound).slice(0, sound.size() - 9)); }));
    for (size_t i = 0; i < sound.size(); i += 5) {
      std::string damaged = sound;
      damaged[i] ^= static_cast<char>(1 << i % 8);
      try {
        validate(parse_model(SharedBytes::copy_of(damaged)));
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::Internal) << i << ": " << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace graphrun::test
