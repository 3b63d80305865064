#include "serialization/dl4j/arrays.h"

#include <algorithm>
#include <utility>

#include "graph/limits.h"

namespace graphrun::dl4j {
Tensor read_buffer(ByteReader& reader) {
  const std::string_view mode = read_java_text(reader);
  const bool has_long_count = mode == "MIXED_DATA_TYPES" || mode == "LONG_SHAPE";
  if (!has_long_count && mode != "DIRECT" && mode != "HEAP" && mode != "JAVACPP")
    fail_file("it is not an ND4J array");
  const int64_t count = has_long_count ? reader.read<int64_t>() : reader.read<int32_t>();
  return reader.read_tensor({dtype_named(read_java_text(reader)), {count}});
}

std::string_view read_java_text(ByteReader& reader) {
  return reader.read_bytes(reader.read<uint16_t>()).view();
}

DType dtype_named(std::string_view name) {
  constexpr std::pair<std::string_view, DType> kDTypes[] = {{"FLOAT", DType::F32}, {"DOUBLE", DType::F64},
                                                            {"HALF", DType::F16},  {"BFLOAT16", DType::BF16},
                                                            {"LONG", DType::I64},  {"INT", DType::I32}};
  for (const auto& [known, dtype] : kDTypes) {
    if (name == known) return dtype;
  }
  fail_unsupported("arrays of type {} are not supported", quote(name.substr(0, 32)));
}

Tensor read_vector(ByteReader& reader) {
  const Tensor description = read_buffer(reader);  // rank, dims, strides and more
  const int64_t rank = description.size() > 0 ? description.at(0).as<int64_t>() : -1;
  if (!is_integer(description.dtype()) || rank < 0 || rank > limits::kRank || rank >= description.size())
    fail_file("an array's shape is malformed");
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(description.at(axis + 1).as<int64_t>());
  Tensor data = read_buffer(reader);
  const bool is_vector = std::ranges::count(shape, 1) + 1 >= rank;
  if (!is_float(data.dtype()) || !is_vector || element_count(shape) != data.size())
    fail_file("expected a vector of floats, found {} with the shape {}", data.type(), shape);
  return data;
}

}  // namespace graphrun::dl4j
