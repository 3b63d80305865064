// The messages of onnx.proto, as far as inference needs them. Their views point into the file. A tensor or a
// graph inside a message stays encoded until it is asked for, so decoding never recurses.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace graphrun::onnx {

struct Translation;

using Names = std::vector<std::string_view>;

/// The version of each domain. The default domain is "".
using Opsets = std::map<std::string_view, int64_t>;

struct TensorMessage {
  std::string_view name;
  Shape shape;
  int64_t element_type = 0;
  std::optional<std::string_view> raw;  // little-endian elements
  std::vector<uint64_t> words;          // or the bits of each
  Names strings;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

struct AttributeMessage {
  std::string_view name;
  std::string_view reference;           // to an attribute of the function around it
  std::optional<Attribute::Data> data;  // numbers and texts
  std::optional<std::string_view> tensor;
  std::optional<std::string_view> graph;
};

struct NodeMessage {
  std::string_view name;
  std::string_view op;
  std::string_view domain;
  std::string_view overload;
  Names inputs;  // an empty name is a left-out input or output
  Names outputs;
  std::vector<AttributeMessage> attributes;
  const Translation* translation = nullptr;  // in place of its op's, for a node of a known idiom
};

struct ValueMessage {
  std::string_view name;
  std::optional<int64_t> element_type;  // absent unless it is declared as a tensor
  std::optional<Shape> shape;
  Names dim_names;  // one for each dimension, which may be empty
  std::string_view type;
};

/// One level of a type such as seq(map(int64,tensor(float))).
struct TypeLevel {
  std::string_view kind;
  std::optional<int64_t> element_type;  // of a tensor, or of a map's keys
};

struct GraphMessage {
  std::string_view name;
  std::string_view description;
  std::vector<NodeMessage> nodes;
  std::vector<std::string_view> initializers;
  std::vector<ValueMessage> inputs;
  std::vector<ValueMessage> outputs;
};

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeMessage> defaults;
  std::vector<NodeMessage> nodes;
  Opsets opsets;
};

struct ModelMessage {
  int64_t ir_version = 0;
  std::string_view producer;
  std::string_view producer_version;
  std::string_view domain;
  std::optional<int64_t> version;
  std::string_view description;
  std::map<std::string_view, std::string_view> properties;
  Opsets opsets;
  GraphMessage graph;
  std::vector<FunctionMessage> functions;
};

/// Whether an IR version comes first and a graph follows, even a truncated one.
bool starts_like_model(std::string_view bytes);

ModelMessage decode_model(std::string_view bytes);
GraphMessage decode_graph(std::string_view bytes);
TensorMessage decode_tensor(std::string_view bytes);

/// From the outermost on.
std::vector<TypeLevel> decode_type_levels(std::string_view bytes);

}  // namespace graphrun::onnx
