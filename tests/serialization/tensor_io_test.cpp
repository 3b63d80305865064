#include "serialization/tensor_io.h"

#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "graph/random.h"
#include "serialization/atomic_file.h"
#include "serialization/json.h"
#include "tests/support/errors.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {
namespace {

const std::filesystem::path kTensorSamples = GRAPHRUN_SAMPLES;

Tensor npy_with(char version, const std::string& header, const std::string& elements) {
  std::string size(version == 1 ? 2 : 4, '\0');
  size[0] = static_cast<char>(header.size());
  return parse_tensor(SharedBytes::copy_of("\x93NUMPY" + std::string{version, 0} + size + header + elements));
}

TEST(Npy, ReadsBackEveryDTypeAndOddShapes) {
  const TemporaryFolder folder;
  for (const DType dtype : kAllDTypes) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 5}}) {
      const Tensor tensor = random_tensor({dtype, shape}, 1, 0, 100);
      write_npy(folder / "a.npy", tensor);
      EXPECT_EQ(read_tensor(folder / "a.npy"), dtype == DType::BF16 ? tensor.cast(DType::F32) : tensor);
    }
  }
}

TEST(Npy, ReadsEveryVersionAndLayout) {
  for (const char version : {1, 2, 3}) {
    EXPECT_EQ(
        npy_with(version, "{'descr': '|u1', 'fortran_order': True, 'shape': (2L, 3L), }\n", "\1\4\2\5\3\6"),
        Tensor::of<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6}));
  }
  EXPECT_EQ(npy_with(1, R"({"shape": (), "descr": ">i2", "fortran_order": False})", "\1\2"),
            Tensor::scalar(DType::I16, 0x0102));
  EXPECT_EQ(npy_with(1, "{'descr': '<V2', 'fortran_order': False, 'shape': ()}", "\xc0\x3f"),
            Tensor::scalar(DType::BF16, 1.5));
}

TEST(Npy, SaysWhatIsWrong) {
  const auto refuses = [](const std::string& dtype, const std::string& shape, std::string_view why) {
    const std::string header = "{'descr': " + dtype + ", 'fortran_order': False, 'shape': " + shape + "}";
    return fails_with(ErrorKind::InvalidFile, why, [&] { npy_with(1, header, "1234"); });
  };
  EXPECT_TRUE(refuses("'<f4'", "(1000000000,)", "truncated"));
  EXPECT_TRUE(refuses("'|O'", "(1,)", "dtype 'O'"));
  EXPECT_TRUE(refuses("[('a', '<f4')]", "(1,)", "structured"));
  EXPECT_TRUE(refuses("'<f4'", "(x,)", "expected a shape"));
}

TEST(Npz, KeepsOrderAndOddNames) {
  const TemporaryFolder folder;
  const std::vector<NamedTensor> tensors{
      {"z/out:0", Tensor::integers({1, 2})}, {"é a.npy", Tensor::scalar(DType::F16, 2)}, {"", Tensor()}};
  write_npz(folder / "a.npz", tensors);
  const std::vector<NamedTensor> read = read_npz(folder / "a.npz");
  ASSERT_EQ(read.size(), tensors.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].name, tensors[i].name);
    EXPECT_EQ(read[i].tensor, tensors[i].tensor);
  }
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "holds 3", [&] { read_tensor(folder / "a.npz"); }));
  write_npz(folder / "a.npz", {});
  EXPECT_TRUE(read_npz(folder / "a.npz").empty());
}

// Saved by numpy.savez_compressed with zipfile.ZIP64_LIMIT set to 0, so that every size is in zip64 form.
TEST(Npz, ReadsCompressedZip64FromNumPy) {
  const std::vector<NamedTensor> read = read_npz(kTensorSamples / "zip64.npz");
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(read[0].name, "fortran/é:0");
  EXPECT_EQ(read[0].tensor, Tensor::of<double>({2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(read[1].tensor, Tensor::of<bool>({2}, {true, false}));
}

TEST(JsonTensor, InfersShapeAndDType) {
  EXPECT_EQ(parse_json_tensor("[[1, 2], [3, 9007199254740993]]"),
            Tensor::of<int64_t>({2, 2}, {1, 2, 3, 9007199254740993}));
  EXPECT_EQ(parse_json_tensor("[18446744073709551615]"), Tensor::of<uint64_t>({1}, {~0ULL}));
  EXPECT_EQ(parse_json_tensor("[-0, 2.5, -Infinity, \"inf\"]"),
            Tensor::of<double>({4}, {-0.0, 2.5, -INFINITY, INFINITY}));
  EXPECT_EQ(parse_json_tensor("[1e-400]"), Tensor::of<double>({1}, {0}));
  EXPECT_EQ(parse_json_tensor("true"), Tensor::scalar(DType::Bool, true));
  EXPECT_EQ(parse_json_tensor("[[], []]").shape(), (Shape{2, 0}));
  EXPECT_TRUE(std::isnan(parse_json_tensor("NaN").at(0).as<double>()));
  EXPECT_EQ(parse_json_tensor(R"({"data": [1, 2], "shape": [2, 1], "dtype": "u8"})"),
            Tensor::of<uint8_t>({2, 1}, {1, 2}));
}

TEST(JsonTensor, SaysWhatIsWrong) {
  const auto refuses = [](const std::string& text, std::string_view why) {
    return fails_with(ErrorKind::InvalidArgument, why, [&] { parse_json_tensor(text); });
  };
  EXPECT_TRUE(refuses("[[1, 2], [3]]", "rows differ in length: 2 and 1"));
  EXPECT_TRUE(refuses("[1, [2]]", "mixed"));
  EXPECT_TRUE(refuses("[[], 2]", "mixed"));
  EXPECT_TRUE(refuses("[1, 2", "not valid JSON"));
  EXPECT_TRUE(refuses("[null]", "found null"));
  EXPECT_TRUE(refuses(R"({"data": [1], "shape": [2]})", "needs 2 elements"));
  EXPECT_TRUE(refuses(std::string(100'000, '['), "nest deeper"));
  EXPECT_TRUE(refuses(R"({"data": [[1, 2, 3], [4, 5, 6]], "shape": [3, 2]})", "but nest as [2,3]"));
  EXPECT_TRUE(refuses(R"({"data": [1], "data": [2]})", "given twice"));
  EXPECT_TRUE(refuses(R"({"data": [1, 256], "dtype": "u8"})", "element 1 is 256, which u8 cannot hold"));
  EXPECT_TRUE(refuses(R"({"data": ["a"]})", "expected a number"));
  EXPECT_TRUE(refuses(R"({"data": [1], "dtype": ")" + std::string(300'000, 'f') + "\"}", "over the limit"));
}

TEST(JsonTensor, ReadsBackWhatIsWritten) {
  const Tensor reals = Tensor::of<double>({6}, {0.1, -0.0, 1e-40, 65504, -INFINITY, 3});
  for (const Tensor& tensor : {reals, reals.cast(DType::F32), reals.cast(DType::F16), reals.cast(DType::BF16),
                               reals.cast(DType::Bool), Tensor::integers({INT64_MIN, INT64_MAX})}) {
    const std::string text =
        json::object({{"dtype", json::text(to_string(tensor.dtype()))}, {"data", json::elements(tensor)}});
    EXPECT_EQ(parse_json_tensor(text), tensor) << text;
  }
  EXPECT_EQ(json::elements(Tensor::of<float>({3}, {0.1F, 5, NAN})), R"([0.1,5.0,"NaN"])");
}

TEST(TensorFile, AcceptsWindowsTextAndNamesTheFile) {
  const TemporaryFolder folder;
  write_file(folder / "a.txt", "\xEF\xBB\xBF[1,\r\n2]\r\n");
  EXPECT_EQ(read_tensor(folder / "a.txt"), Tensor::integers({1, 2}));
  write_file(folder / "a.txt", std::string_view("\xFF\xFE[\0"
                                                "7\0]\0\r\0\n\0",
                                                12));
  EXPECT_EQ(read_tensor(folder / "a.txt"), Tensor::integers({7}));
  write_file(folder / "a.txt", "hello");
  EXPECT_TRUE(
      fails_with(ErrorKind::InvalidFile, "a.txt: not a tensor", [&] { read_tensor(folder / "a.txt"); }));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "b.npy: cannot be read: No such file",
                         [&] { read_tensor(folder / "b.npy"); }));
}

TEST(ConvertTensor, RoundsFloatsAndRefusesOtherChanges) {
  EXPECT_EQ(convert_tensor(parse_json_tensor("0.1"), DType::F32), Tensor::scalar(DType::F32, 0.1F));
  EXPECT_EQ(convert_tensor(parse_json_tensor("-3.0"), DType::I32), Tensor::scalar(DType::I32, -3));
  const auto refuses = [](const char* text, DType dtype) {
    return fails_with(ErrorKind::InvalidArgument, "cannot hold",
                      [&] { convert_tensor(parse_json_tensor(text), dtype); });
  };
  EXPECT_TRUE(refuses("2147483648", DType::I32));
  EXPECT_TRUE(refuses("-1", DType::U64));
  EXPECT_TRUE(refuses("1.5", DType::I64));
  EXPECT_TRUE(refuses("NaN", DType::I64));
  EXPECT_TRUE(refuses("2", DType::Bool));
  EXPECT_TRUE(refuses("1e39", DType::F32));
  EXPECT_TRUE(refuses("16777217", DType::F32));
  EXPECT_TRUE(refuses("9007199254740993", DType::F64));
}

}  // namespace
}  // namespace graphrun::test
