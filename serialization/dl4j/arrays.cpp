#include "serialization/dl4j/arrays.h"

#include <algorithm>
#include <utility>

#include "graph/limits.h"
#include "serialization/samediff/classic_layout.h"

namespace graphrun::dl4j {
namespace {

constexpr std::string_view kCurrentMode = "MIXED_DATA_TYPES";

struct JavaDType {
  std::string_view name;
  DType dtype;
};

constexpr JavaDType kJavaDTypes[] = {{"FLOAT", DType::F32},     {"DOUBLE", DType::F64}, {"HALF", DType::F16},
                                     {"BFLOAT16", DType::BF16}, {"LONG", DType::I64},   {"INT", DType::I32},
                                     {"SHORT", DType::I16},     {"BYTE", DType::I8},    {"UBYTE", DType::U8},
                                     {"BOOL", DType::Bool}};

TensorType read_buffer_type(ByteReader& reader) {
  const std::string_view mode = read_java_text(reader);
  const bool has_long_count = mode == kCurrentMode || mode == "LONG_SHAPE";
  if (!has_long_count && mode != "DIRECT" && mode != "HEAP" && mode != "JAVACPP")
    fail_file("it is not an ND4J array");
  const int64_t count = has_long_count ? reader.read<int64_t>() : reader.read<int32_t>();
  return {dtype_named(read_java_text(reader)), {count}};
}

std::string java_text_bytes(std::string_view text) {
  return bytes_in_order(Tensor::scalar(DType::U16, text.size()), std::endian::big) + std::string(text);
}

std::string buffer_bytes(const Tensor& elements) {
  return java_text_bytes(kCurrentMode) +
         bytes_in_order(Tensor::scalar(DType::I64, elements.size()), std::endian::big) +
         java_text_bytes(std::ranges::find(kJavaDTypes, elements.dtype(), &JavaDType::dtype)->name) +
         bytes_in_order(elements, std::endian::big);
}

}  // namespace

Tensor read_buffer(ByteReader& reader) { return reader.read_tensor(read_buffer_type(reader)); }

std::string_view read_java_text(ByteReader& reader) {
  return reader.read_bytes(reader.read<uint16_t>()).view();
}

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kJavaDTypes, name, &JavaDType::name);
  if (found == std::end(kJavaDTypes))
    fail_unsupported("arrays of type {} are not supported", quote(name.substr(0, 32)));
  return found->dtype;
}

ArrayBytes read_array_bytes(ByteReader& reader) {
  const Tensor description = read_buffer(reader);  // rank, dims, strides and more
  const int64_t rank = description.size() > 0 ? description.at(0).as<int64_t>() : -1;
  if (!is_integer(description.dtype()) || rank < 0 || rank > limits::kRank || 2 * rank >= description.size())
    fail_file("an array's shape is malformed");
  const Integers fields = description.to_integers();
  const auto dims = fields.begin() + 1;
  const TensorType stored = read_buffer_type(reader);
  return {{stored.dtype, {dims, dims + rank}},
          {dims + rank, dims + 2 * rank},
          reader.read_bytes(stored.byte_size())};
}

Tensor read_vector(ByteReader& reader) {
  const auto [type, strides, elements] = read_array_bytes(reader);
  const TensorType stored{type.dtype, {static_cast<int64_t>(elements.size()) / size_of(type.dtype)}};
  const bool is_vector = std::ranges::count(type.shape, 1) + 1 >= type.rank();
  if (!is_float(type.dtype) || !is_vector || type.size() != stored.size())
    fail_file("expected a vector of floats, found {} with the shape {}", stored, type.shape);
  return elements.tensor(stored, std::endian::big);
}

std::string vector_bytes(const Tensor& vector) {
  return buffer_bytes(Tensor::integers(samediff::ClassicLayout::fields_of(vector.type()))) +
         buffer_bytes(vector);
}

}  // namespace graphrun::dl4j
