#include "serialization/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "serialization/onnx/onnx.h"

namespace graphrun::onnx {
namespace {

namespace fs = std::filesystem;

uint64_t external_number(const TensorMessage& message, std::string_view key, uint64_t fallback) {
  const auto entry = message.external.find(key);
  if (entry == message.external.end()) return fallback;
  const std::string_view text = entry->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) fail_file("its {} is {}", key, quote(text));
  return number;
}

bool lies_below(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Each word holds one element in its low bytes.
Tensor tensor_from_words(const TensorType& type, const std::vector<uint64_t>& words) {
  if (std::ssize(words) != type.size()) fail_file("{} values do not fit {}", words.size(), type);
  if (type.dtype == DType::Bool) return Tensor::of(type.shape, words).cast(DType::Bool);
  Tensor tensor = Tensor::uninitialized(type);
  const int64_t width = size_of(type.dtype);
  for (int64_t i = 0; i < tensor.size(); ++i)
    std::memcpy(tensor.mutable_data() + i * width, &words[i], width);
  return tensor;
}

}  // namespace

DType dtype_from_onnx(int64_t element_type) {
  constexpr std::string_view kNames[] = {"undefined",
                                         "f32",
                                         "u8",
                                         "i8",
                                         "u16",
                                         "i16",
                                         "i32",
                                         "i64",
                                         "string",
                                         "bool",
                                         "f16",
                                         "f64",
                                         "u32",
                                         "u64",
                                         "complex64",
                                         "complex128",
                                         "bf16",
                                         "float8e4m3fn",
                                         "float8e4m3fnuz",
                                         "float8e5m2",
                                         "float8e5m2fnuz",
                                         "uint4",
                                         "int4",
                                         "float4e2m1",
                                         "float8e8m0",
                                         "uint2",
                                         "int2",
                                         "float6e2m3",
                                         "float6e3m2"};
  if (element_type < 0 || element_type >= std::ssize(kNames))
    fail_unsupported("element type {}", element_type);
  const std::optional<DType> dtype = parse_dtype(kNames[element_type]);
  if (!dtype) fail_unsupported("element type {}", kNames[element_type]);
  return *dtype;
}

std::optional<DType> four_bit_dtype(int64_t element_type) {
  constexpr int64_t kUint4 = 21;
  constexpr int64_t kInt4 = 22;
  if (element_type != kUint4 && element_type != kInt4) return std::nullopt;
  return element_type == kInt4 ? DType::I8 : DType::U8;
}

Tensor TensorLoader::load_nibbles(TensorMessage message) {
  constexpr int64_t kUint8 = 2;
  const int64_t count = element_count(message.shape);
  if (message.shape.empty() || message.shape.back() % 2 != 0) message.shape = {count};
  message.shape.back() = ceil_div(message.shape.back(), 2);
  message.element_type = kUint8;
  return load_unaligned(message);
}

Tensor TensorLoader::load(const TensorMessage& message) {
  const Tensor stored = load_unaligned(message);
  return stored.is_aligned() ? stored : stored.copy();
}

Tensor TensorLoader::load_unaligned(const TensorMessage& message) {
  const TensorType type{dtype_from_onnx(message.element_type), message.shape};
  return with_context("tensor " + quote(message.name), [&] {
    if (message.is_external) return external_bytes(message, type.byte_size()).unaligned_tensor(type);
    if (!message.raw) return tensor_from_words(type, message.words);
    if (std::ssize(*message.raw) != type.byte_size())
      fail_file("{} bytes do not fit {}", message.raw->size(), type);
    return model_.from(message.raw->data() - model_.view().data()).unaligned_tensor(type);
  });
}

SharedBytes TensorLoader::external_bytes(const TensorMessage& message, uint64_t size) {
  const auto entry = message.external.find("location");
  if (entry == message.external.end()) fail_file("its external data has no location");
  const std::string_view location = entry->second;
  return with_context("external data " + quote(location), [&] {
    const uint64_t length = external_number(message, "length", size);
    if (length != size) fail_file("its length is {}, but the tensor has {} bytes", length, size);
    if (!files_.contains(location)) files_.emplace(location, map_beside_model(location));
    return files_.at(location).slice(external_number(message, "offset", 0), size);
  });
}

SharedBytes TensorLoader::map_beside_model(std::string_view location) const {
  if (origin_.empty()) fail_file("it cannot be found, since the model was not read from a file");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..")
    fail_file("it lies outside the model's folder");
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(origin_, error).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) fail_file("cannot be read: {}", error.message());
  // A model hub's cache links both the model and its data into one other folder.
  if (!lies_below(file, folder) && file.parent_path() != fs::canonical(origin_, error).parent_path())
    fail_file("it links to a file outside the model's folder");
  if (!fs::is_regular_file(file, error)) fail_file("it is not a regular file");
  return model_.map_companion(file);
}

}  // namespace graphrun::onnx

namespace graphrun {

bool is_onnx_tensor(const SharedBytes& bytes) {
  try {
    return onnx::decode_tensor(bytes.view()).element_type > 0;
  } catch (const Error&) {
    return false;
  }
}

Tensor parse_onnx_tensor(const SharedBytes& bytes) {
  return onnx::TensorLoader(bytes, {}).load(onnx::decode_tensor(bytes.view()));
}

}  // namespace graphrun
