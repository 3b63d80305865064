// Writes small ONNX files. Each function gives encoded fields, which join by `+`.
#pragma once

#include <string>
#include <vector>

#include "graph/attributes.h"

namespace graphrun::test::onnx {

using Fields = std::string;

enum ElementType {
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kHalf = 10,
  kDouble = 11
};

Fields field(uint32_t number, int64_t value);
Fields field(uint32_t number, const std::string& bytes);

/// A TensorProto without its elements, and one with them.
Fields tensor_header(const std::string& name, ElementType type, const Shape& shape);
Fields tensor(const std::string& name, const Tensor& value);

/// Fields of a NodeProto.
Fields attribute(const std::string& name, int64_t value);
Fields attribute(const std::string& name, const Integers& values);
Fields real_attribute(const std::string& name, float value);
Fields reals_attribute(const std::string& name, const std::vector<float>& values);
Fields text_attribute(const std::string& name, const std::string& value);
Fields texts_attribute(const std::string& name, const Texts& values);
Fields tensor_attribute(const std::string& name, const Tensor& value);
Fields graph_attribute(const std::string& name, const Fields& graph);
Fields referring_attribute(const std::string& name, const std::string& reference);
Fields node_fields(const std::string& op, const Texts& inputs, const Texts& outputs);

/// Fields of a GraphProto. An unknown dimension is written as a symbolic one.
Fields node(const std::string& op, const Texts& inputs, const Texts& outputs, const Fields& more = "");
Fields initializer(const std::string& name, const Tensor& value);
Fields input(const std::string& name, ElementType type = kFloat, const std::optional<Shape>& shape = {});
Fields output(const std::string& name, ElementType type = kFloat, const std::optional<Shape>& shape = {});

Fields model(const Fields& graph, int64_t opset = 21, int64_t ir_version = 10);

}  // namespace graphrun::test::onnx
