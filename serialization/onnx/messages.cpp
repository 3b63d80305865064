#include "serialization/onnx/messages.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>
#include <protozero/pbf_reader.hpp>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

/// Reads the field that a reader has come to, after checking how it is encoded.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader) {}

  uint32_t number() const { return reader_.tag(); }
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  void skip() { reader_.skip(); }

  int64_t integer() { return static_cast<int64_t>(word(Wire::varint)); }
  double real() { return real_of(word(Wire::fixed32)); }
  static double real_of(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

  std::string_view bytes() {
    expect(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  std::string_view domain() {
    const std::string_view name = bytes();
    return name == "ai.onnx" ? "" : name;
  }

  /// A repeated number comes either packed or as one field for each.
  template <class Word>
  void append_words(Wire wire, std::vector<Word>& words) {
    const auto append = [&](const auto& packed) { words.insert(words.end(), packed.begin(), packed.end()); };
    if (!is_packed()) return words.push_back(static_cast<Word>(word(wire)));
    if (wire == Wire::varint) return append(reader_.get_packed_uint64());
    const std::string_view packed = bytes();
    const size_t width = wire == Wire::fixed32 ? 4 : 8;
    if (packed.size() % width != 0) fail_file("a list of numbers ends in the middle of one");
    for (size_t offset = 0; offset < packed.size(); offset += width)
      packed.copy(reinterpret_cast<char*>(&words.emplace_back()), width, offset);
  }

 private:
  void expect(Wire wire) const {
    if (reader_.wire_type() != wire) fail_file("field {} of a message has the wrong type", number());
  }

  uint64_t word(Wire wire) {
    expect(wire);
    if (wire == Wire::varint) return reader_.get_uint64();
    return wire == Wire::fixed32 ? reader_.get_fixed32() : reader_.get_fixed64();
  }

  protozero::pbf_reader& reader_;
};

/// `visit` must read or skip each field.
void for_each_field(std::string_view message, const std::function<void(Field)>& visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (int64_t count = 0; reader.next(); ++count) {
      if (count == limits::kNodes) fail_file("a message is over the limit of {} fields", limits::kNodes);
      visit(Field(reader));
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail_file("truncated: an ONNX message reaches past its end");
  } catch (const protozero::exception& error) {
    fail_file("a damaged ONNX message: {}", error.what());
  }
}

void add_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: domain = field.domain(); break;
      case 2: version = field.integer(); break;
      default: field.skip();
    }
  });
  opsets[domain] = version;
}

std::pair<std::string_view, std::string_view> decode_entry(std::string_view bytes) {
  std::pair<std::string_view, std::string_view> entry;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: entry.first = field.bytes(); break;
      case 2: entry.second = field.bytes(); break;
      default: field.skip();
    }
  });
  return entry;
}

AttributeMessage decode_attribute(std::string_view bytes) {
  enum Kind : int64_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  AttributeMessage attribute;
  int64_t kind = 0;
  double real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::vector<uint64_t> real_bits;
  Integers integers;
  Texts texts;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: attribute.name = field.bytes(); break;
      case 2: real = field.real(); break;
      case 3: integer = field.integer(); break;
      case 4: text = field.bytes(); break;
      case 5: attribute.tensor = field.bytes(); break;
      case 6: attribute.graph = field.bytes(); break;
      case 7: field.append_words(Wire::fixed32, real_bits); break;
      case 8: field.append_words(Wire::varint, integers); break;
      case 9: texts.emplace_back(field.bytes()); break;
      case 20: kind = field.integer(); break;
      case 21: attribute.reference = field.bytes(); break;
      default: field.skip();
    }
  });
  Reals reals(real_bits.size());
  std::ranges::transform(real_bits, reals.begin(), Field::real_of);
  switch (kind) {
    case kFloat: attribute.data = real; break;
    case kInt: attribute.data = integer; break;
    case kString: attribute.data = std::string(text); break;
    case kFloats: attribute.data = std::move(reals); break;
    case kInts: attribute.data = std::move(integers); break;
    case kStrings: attribute.data = std::move(texts); break;
    default: break;
  }
  return attribute;
}

NodeMessage decode_node(std::string_view bytes) {
  NodeMessage node;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.bytes()); break;
      case 2: node.outputs.push_back(field.bytes()); break;
      case 3: node.name = field.bytes(); break;
      case 4: node.op = field.bytes(); break;
      case 5: node.attributes.push_back(decode_attribute(field.bytes())); break;
      case 7: node.domain = field.domain(); break;
      case 8: node.overload = field.bytes(); break;
      default: field.skip();
    }
  });
  if (node.op.empty()) fail_file("node {} has no op", quote(node.name));
  return node;
}

/// A symbolic dimension is an unknown one.
void decode_shape(std::string_view bytes, ValueMessage& value) {
  Shape& shape = value.shape.emplace();
  value.dim_names.clear();
  for_each_field(bytes, [&](Field dimension) {
    if (dimension.number() != 1) return dimension.skip();
    shape.push_back(kUnknownDim);
    value.dim_names.emplace_back();
    for_each_field(dimension.bytes(), [&](Field field) {
      switch (field.number()) {
        case 1: shape.back() = std::max(field.integer(), kUnknownDim); break;
        case 2: value.dim_names.back() = field.bytes(); break;
        default: field.skip();
      }
    });
  });
}

void decode_type(std::string_view bytes, ValueMessage& value) {
  value.type = bytes;
  for_each_field(bytes, [&](Field tensor_type) {
    if (tensor_type.number() != 1) return tensor_type.skip();
    for_each_field(tensor_type.bytes(), [&](Field field) {
      switch (field.number()) {
        case 1: value.element_type = field.integer(); break;
        case 2: decode_shape(field.bytes(), value); break;
        default: field.skip();
      }
    });
  });
}

ValueMessage decode_value(std::string_view bytes) {
  ValueMessage value;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: value.name = field.bytes(); break;
      case 2: decode_type(field.bytes(), value); break;
      default: field.skip();
    }
  });
  return value;
}

FunctionMessage decode_function(std::string_view bytes) {
  FunctionMessage function;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 4: function.inputs.push_back(field.bytes()); break;
      case 5: function.outputs.push_back(field.bytes()); break;
      case 7: function.nodes.push_back(decode_node(field.bytes())); break;
      case 9: add_opset(field.bytes(), function.opsets); break;
      case 10: function.domain = field.domain(); break;
      case 11: function.defaults.push_back(decode_attribute(field.bytes())); break;
      case 13: function.overload = field.bytes(); break;
      default: field.skip();
    }
  });
  return function;
}

/// Packed floats lie as raw elements do, so they need no copy.
void add_floats(Field field, Wire wire, TensorMessage& tensor) {
  if (!field.is_packed()) return field.append_words(wire, tensor.words);
  if (tensor.raw) fail_unsupported("a tensor stored in several pieces");
  tensor.raw = field.bytes();
}

}  // namespace

bool starts_like_model(std::string_view bytes) {
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    if (!reader.next() || reader.tag() != 1 || reader.wire_type() != Wire::varint || reader.get_uint64() == 0)
      return false;
    return reader.next(7, Wire::length_delimited);
  } catch (const protozero::exception&) {
    return false;
  }
}

ModelMessage decode_model(std::string_view bytes) {
  ModelMessage model;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: model.ir_version = field.integer(); break;
      case 2: model.producer = field.bytes(); break;
      case 3: model.producer_version = field.bytes(); break;
      case 4: model.domain = field.bytes(); break;
      case 5: model.version = field.integer(); break;
      case 6: model.description = field.bytes(); break;
      case 7: model.graph = decode_graph(field.bytes()); break;
      case 8: add_opset(field.bytes(), model.opsets); break;
      case 14: model.properties.insert(decode_entry(field.bytes())); break;
      case 25: model.functions.push_back(decode_function(field.bytes())); break;
      default: field.skip();
    }
  });
  return model;
}

GraphMessage decode_graph(std::string_view bytes) {
  GraphMessage graph;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(decode_node(field.bytes())); break;
      case 2: graph.name = field.bytes(); break;
      case 5: graph.initializers.push_back(field.bytes()); break;
      case 10: graph.description = field.bytes(); break;
      case 11: graph.inputs.push_back(decode_value(field.bytes())); break;
      case 12: graph.outputs.push_back(decode_value(field.bytes())); break;
      case 15: fail_unsupported("sparse initializers");
      default: field.skip();
    }
  });
  return graph;
}

TensorMessage decode_tensor(std::string_view bytes) {
  TensorMessage tensor;
  for_each_field(bytes, [&](Field field) {
    switch (field.number()) {
      case 1: field.append_words(Wire::varint, tensor.shape); break;
      case 2: tensor.element_type = field.integer(); break;
      case 3: fail_unsupported("a tensor stored in segments");
      case 4: add_floats(field, Wire::fixed32, tensor); break;
      case 5:
      case 7:
      case 11: field.append_words(Wire::varint, tensor.words); break;
      case 6: tensor.strings.push_back(field.bytes()); break;
      case 8: tensor.name = field.bytes(); break;
      case 9: tensor.raw = field.bytes(); break;
      case 10: add_floats(field, Wire::fixed64, tensor); break;
      case 13: tensor.external.insert(decode_entry(field.bytes())); break;
      case 14: tensor.is_external = field.integer() == 1; break;
      default: field.skip();
    }
  });
  return tensor;
}

std::vector<TypeLevel> decode_type_levels(std::string_view bytes) {
  struct Kind {
    uint32_t field;
    std::string_view name;
    uint32_t element_field;  // 0 for none
    uint32_t inner_field;
  };
  static constexpr Kind kKinds[] = {{1, "tensor", 1, 0},
                                    {4, "seq", 0, 1},
                                    {5, "map", 1, 2},
                                    {8, "sparse_tensor", 1, 0},
                                    {9, "optional", 0, 1}};
  std::vector<TypeLevel> levels;
  while (!bytes.empty() && std::ssize(levels) < limits::kNesting) {
    TypeLevel level;
    for_each_field(std::exchange(bytes, {}), [&](Field outer) {
      const Kind* kind = std::ranges::find(kKinds, outer.number(), &Kind::field);
      if (kind == std::end(kKinds)) return outer.skip();
      level.kind = kind->name;
      for_each_field(outer.bytes(), [&](Field field) {
        if (field.number() == kind->element_field) {
          level.element_type = field.integer();
        } else if (field.number() == kind->inner_field) {
          bytes = field.bytes();
        } else {
          field.skip();
        }
      });
    });
    if (!level.kind.empty()) levels.push_back(level);
  }
  return levels;
}

}  // namespace graphrun::onnx
