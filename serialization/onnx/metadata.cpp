#include "serialization/onnx/metadata.h"

#include <iterator>
#include <string_view>

#include "serialization/json.h"

namespace graphrun::onnx {
namespace {

std::string element_name(int64_t element_type) {
  constexpr std::string_view kNames[] = {
      "undefined", "float",   "uint8",  "int8",   "uint16", "int16",     "int32",      "int64",   "string",
      "bool",      "float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16"};
  const bool is_known = element_type >= 0 && element_type < std::ssize(kNames);
  return is_known ? std::string(kNames[element_type]) : std::to_string(element_type);
}

/// "seq(map(int64,tensor(float)))"
std::string type_name(const ValueMessage& value) {
  const std::vector<TypeLevel> levels = decode_type_levels(value.type);
  std::string name;
  for (const auto& [kind, element_type] : levels) {
    name += std::string(kind) + "(";
    if (element_type) name += element_name(*element_type) + (kind == "map" ? "," : "");
  }
  return name + std::string(levels.size(), ')');
}

std::string declaration(const ValueMessage& value) {
  std::vector<std::string> dims;
  for (size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
    const int64_t size = (*value.shape)[axis];
    const std::string_view name = value.dim_names[axis];
    dims.push_back(size != kUnknownDim ? std::to_string(size) : name.empty() ? "null" : json::text(name));
  }
  return json::object({{"name", json::text(value.name)},
                       {"type", json::text(type_name(value))},
                       {"shape", value.shape ? json::array(dims) : "null"}});
}

std::string declarations(const std::vector<ValueMessage>& values) {
  std::vector<std::string> objects;
  for (const ValueMessage& value : values) objects.push_back(declaration(value));
  return json::array(objects);
}

}  // namespace

std::string metadata_of(const ModelMessage& model, const std::vector<ValueMessage>& inputs) {
  json::Members properties;
  for (const auto& [key, value] : model.properties) properties.emplace_back(key, json::text(value));
  return json::object({{"producer", json::text(model.producer)},
                       {"domain", json::text(model.domain)},
                       {"version", model.version ? std::to_string(*model.version) : "null"},
                       {"description", json::text(model.description)},
                       {"graph_name", json::text(model.graph.name)},
                       {"graph_description", json::text(model.graph.description)},
                       {"properties", json::object(properties)},
                       {"inputs", declarations(inputs)},
                       {"outputs", declarations(model.graph.outputs)}});
}

}  // namespace graphrun::onnx
