#include <string>
#include <utility>
#include <vector>

#include "graph/error.h"
#include "graph/limits.h"
#include "model_generated.h"
#include "serialization/flatbuffer.h"
#include "serialization/native/native.h"

namespace graphrun {
namespace {

/// The schema's enums list the same values as ours, in the same order.
template <class Ours, class Stored>
Ours from_stored(Stored value, const char* what) {
  if (value > Stored::MAX) fail_file("unknown {} {}", what, static_cast<int>(value));
  return static_cast<Ours>(value);
}

template <class T>
T only_element(std::vector<T> values) {
  if (values.size() != 1) fail_file("an attribute holds {} values instead of one", values.size());
  return std::move(values[0]);
}

class NativeReader {
 public:
  NativeReader(uint64_t structure_size, SharedBytes weights)
      : copy_(structure_size), weights_(std::move(weights)) {}

  Graph graph(const fb::Model& model) {
    return {copy_.each(model.values(), [&](const fb::Value* stored) { return value(*stored); }),
            region(*model.body()), copy_.texts(model.notes()), copy_.text(model.metadata())};
  }

 private:
  Tensor tensor(const fb::Tensor& stored) {
    const TensorType type{from_stored<DType>(stored.dtype(), "dtype"), copy_.numbers(stored.shape())};
    if (stored.offset() % size_of(type.dtype) != 0) fail_file("a tensor is not aligned");
    return weights_.slice(stored.offset(), type.byte_size()).tensor(type);
  }

  ValueInfo value(const fb::Value& stored) {
    ValueInfo info{.name = copy_.text(stored.name()),
                   .kind = from_stored<ValueKind>(stored.kind(), "kind of value"),
                   .dtype = from_stored<DType>(stored.dtype(), "dtype"),
                   .shape_is_hint = stored.shape_is_hint()};
    if (stored.shape() != nullptr) info.shape = copy_.numbers(stored.shape());
    if (stored.data() != nullptr) {
      info.data = with_context("weights " + quote(info.name), [&] { return tensor(*stored.data()); });
    }
    return info;
  }

  Attribute attribute(const fb::Attribute& stored) {
    const std::string name = copy_.text(stored.name());
    switch (stored.kind()) {
      case fb::AttributeKind::Integer: return {name, only_element(copy_.numbers(stored.integers()))};
      case fb::AttributeKind::Real: return {name, only_element(copy_.numbers(stored.reals()))};
      case fb::AttributeKind::Text: return {name, only_element(copy_.texts(stored.texts()))};
      case fb::AttributeKind::Integers: return {name, copy_.numbers(stored.integers())};
      case fb::AttributeKind::Reals: return {name, copy_.numbers(stored.reals())};
      case fb::AttributeKind::Texts: return {name, copy_.texts(stored.texts())};
      case fb::AttributeKind::Tensor:
        if (stored.tensor() != nullptr) return {name, tensor(*stored.tensor())};
    }
    fail_file("attribute {} has no value of a known kind", quote(name));
  }

  Node node(const fb::Node& stored) {
    constexpr size_t kMostAttributes = 256;  // they are searched linearly
    Node result{copy_.text(stored.op()), copy_.text(stored.name()), copy_.numbers(stored.inputs()),
                copy_.numbers(stored.outputs())};
    if (flatbuffers::VectorLength(stored.attributes()) > kMostAttributes) {
      fail_file("{} is over the limit of {} attributes", describe(result), kMostAttributes);
    }
    for (Attribute& each : copy_.each(stored.attributes(), [&](auto* inner) { return attribute(*inner); })) {
      result.attributes.set(std::move(each));
    }
    result.regions = copy_.each(stored.regions(), [&](const fb::Region* inner) { return region(*inner); });
    return result;
  }

  // The verifier has bounded the depth.
  Region region(const fb::Region& stored) {
    return {copy_.numbers(stored.parameters()),
            copy_.each(stored.nodes(), [&](const fb::Node* inner) { return node(*inner); }),
            copy_.numbers(stored.results())};
  }

  FieldCopier copy_;
  SharedBytes weights_;
};

}  // namespace

bool is_native_model(const SharedBytes& bytes) {
  return bytes.size() >= 12 && bytes.view().substr(8, 4) == fb::ModelIdentifier();
}

Graph read_native_model(const SharedBytes& bytes) {
  const int64_t structure_size = sizeof(uint32_t) + ByteReader(bytes, std::endian::little).read<uint32_t>();
  const SharedBytes structure = bytes.slice(0, structure_size).aligned();

  // Each level of nesting is a node and a region; a model, its body, an attribute and a tensor come on top.
  flatbuffers::Verifier verifier = make_verifier(structure, 2 * limits::kNesting + 5);
  if (!fb::VerifySizePrefixedModelBuffer(verifier))
    fail_file("the model is damaged: its structure is not sound");
  const fb::Model& model = *fb::GetSizePrefixedModel(structure.data());
  if (model.version() == 0) fail_file("the model is damaged: it has no version");
  if (model.version() > kNativeVersion) {
    fail_unsupported("the model has format version {}, but this graphrun reads up to version {}",
                     model.version(), kNativeVersion);
  }

  Graph graph =
      NativeReader(structure_size, bytes.from(round_up(structure_size, kWeightAlignment))).graph(model);
  validate(graph);
  return graph;
}

}  // namespace graphrun
