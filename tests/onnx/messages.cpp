#include "tests/onnx/messages.h"

#include <map>
#include <protozero/pbf_writer.hpp>

#include "serialization/bytes.h"

namespace graphrun::test::onnx {
namespace {

Fields value_info(const std::string& name, ElementType type, const std::optional<Shape>& shape) {
  Fields dims;
  for (const int64_t dim : shape.value_or(Shape{}))
    dims += field(1, dim == kUnknownDim ? field(2, "n") : field(1, dim));
  return field(1, name) + field(2, field(1, field(1, type) + (shape ? field(2, dims) : "")));
}

}  // namespace

Fields field(uint32_t number, int64_t value) {
  Fields encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

Fields field(uint32_t number, const std::string& bytes) {
  Fields encoded;
  protozero::pbf_writer(encoded).add_bytes(number, bytes);
  return encoded;
}

Fields tensor_header(const std::string& name, ElementType type, const Shape& shape) {
  Fields dims;
  for (const int64_t dim : shape) dims += field(1, dim);
  return dims + field(2, type) + field(8, name);
}

Fields tensor(const std::string& name, const Tensor& value) {
  static const std::map<DType, ElementType> kTypes{{DType::F32, kFloat}, {DType::U8, kUint8},
                                                   {DType::I32, kInt32}, {DType::I64, kInt64},
                                                   {DType::Bool, kBool}, {DType::F64, kDouble}};
  return tensor_header(name, kTypes.at(value.dtype()), value.shape()) +
         field(9, std::string(bytes_of(value)));
}

Fields attribute(const std::string& name, int64_t value) {
  return field(5, field(1, name) + field(3, value) + field(20, 2));
}

Fields attribute(const std::string& name, const Integers& values) {
  Fields list;
  for (const int64_t value : values) list += field(8, value);
  return field(5, field(1, name) + list + field(20, 7));
}

Fields real_attribute(const std::string& name, float value) {
  Fields number;
  protozero::pbf_writer(number).add_float(2, value);
  return field(5, field(1, name) + number + field(20, 1));
}

Fields reals_attribute(const std::string& name, const std::vector<float>& values) {
  Fields list;
  protozero::pbf_writer(list).add_packed_float(7, values.begin(), values.end());
  return field(5, field(1, name) + list + field(20, 6));
}

Fields text_attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + field(4, value) + field(20, 3));
}

Fields texts_attribute(const std::string& name, const Texts& values) {
  Fields list;
  for (const std::string& value : values) list += field(9, value);
  return field(5, field(1, name) + list + field(20, 8));
}

Fields tensor_attribute(const std::string& name, const Tensor& value) {
  return field(5, field(1, name) + field(5, tensor("", value)) + field(20, 4));
}

Fields graph_attribute(const std::string& name, const Fields& graph) {
  return field(5, field(1, name) + field(6, graph) + field(20, 5));
}

Fields referring_attribute(const std::string& name, const std::string& reference) {
  return field(5, field(1, name) + field(21, reference));
}

Fields node_fields(const std::string& op, const Texts& inputs, const Texts& outputs) {
  Fields fields = field(4, op);
  for (const std::string& name : inputs) fields += field(1, name);
  for (const std::string& name : outputs) fields += field(2, name);
  return fields;
}

Fields node(const std::string& op, const Texts& inputs, const Texts& outputs, const Fields& more) {
  return field(1, node_fields(op, inputs, outputs) + more);
}

Fields initializer(const std::string& name, const Tensor& value) { return field(5, tensor(name, value)); }

Fields input(const std::string& name, ElementType type, const std::optional<Shape>& shape) {
  return field(11, value_info(name, type, shape));
}

Fields output(const std::string& name, ElementType type, const std::optional<Shape>& shape) {
  return field(12, value_info(name, type, shape));
}

Fields model(const Fields& graph, int64_t opset, int64_t ir_version) {
  return field(1, ir_version) + field(7, graph) + field(8, field(2, opset));
}

}  // namespace graphrun::test::onnx
