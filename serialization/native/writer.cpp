#include <flatbuffers/flatbuffers.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "graph/error.h"
#include "model_generated.h"
#include "serialization/native/native.h"

namespace graphrun {
namespace {

static_assert(static_cast<int>(fb::DType::MAX) == static_cast<int>(DType::F64));
static_assert(static_cast<int>(fb::ValueKind::MAX) == static_cast<int>(ValueKind::Computed));
static_assert(static_cast<size_t>(fb::AttributeKind::MAX) + 1 == std::variant_size_v<Attribute::Data>);

/// An attribute's value as the lists that the schema stores.
struct AttributeLists {
  Integers integers;
  Reals reals;
  Texts texts;
  const Tensor* tensor = nullptr;

  void operator()(int64_t value) { integers = {value}; }
  void operator()(double value) { reals = {value}; }
  void operator()(const std::string& value) { texts = {value}; }
  void operator()(const Integers& values) { integers = values; }
  void operator()(const Reals& values) { reals = values; }
  void operator()(const Texts& values) { texts = values; }
  void operator()(const Tensor& value) { tensor = &value; }
};

// Each part is built in a statement of its own: the order of a call's arguments, and with it the bytes of the
// file, would depend on the compiler.
class NativeWriter {
 public:
  void write(const Graph& graph, AtomicFile& file) {
    const auto values = tables<fb::Value>(graph.values);
    const auto body = table(graph.body);
    const auto notes = texts(graph.notes);
    flatbuffers::Offset<flatbuffers::String> metadata;
    if (!graph.metadata.empty()) metadata = builder_.CreateString(graph.metadata);
    fb::FinishSizePrefixedModelBuffer(
        builder_, fb::CreateModel(builder_, kNativeVersion, values, body, notes, metadata));

    const auto pad_to = [&](uint64_t position) { file.write(std::string(position - file.position(), '\0')); };
    file.write({reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()});
    const int64_t weights_start = round_up(builder_.GetSize(), kWeightAlignment);
    pad_to(weights_start);
    for (const auto& [offset, bytes] : weights_) {
      pad_to(weights_start + offset);
      file.write(bytes);
    }
  }

 private:
  template <class T>
  using Offset = flatbuffers::Offset<T>;

  template <class T>
  Offset<flatbuffers::Vector<T>> list(const std::vector<T>& values) {
    return values.empty() ? 0 : builder_.CreateVector(values);
  }

  Offset<flatbuffers::String> text(const std::string& value) {
    return value.empty() ? 0 : builder_.CreateString(value);
  }

  Offset<flatbuffers::Vector<Offset<flatbuffers::String>>> texts(const Texts& values) {
    return values.empty() ? 0 : builder_.CreateVectorOfStrings(values);
  }

  /// Tensors that share their memory are stored once.
  int64_t place(const Tensor& tensor) {
    const std::string_view bytes = bytes_of(tensor);
    if (bytes.empty()) return 0;
    const int64_t offset =
        round_up(weights_size_, std::ssize(bytes) < kWeightAlignment ? 8 : kWeightAlignment);
    const auto [entry, is_new] = offsets_.try_emplace({bytes.data(), bytes.size()}, offset);
    if (is_new) {
      weights_.emplace_back(offset, bytes);
      weights_size_ = offset + std::ssize(bytes);
    }
    return entry->second;
  }

  Offset<fb::Tensor> table(const Tensor& tensor) {
    return fb::CreateTensor(builder_, static_cast<fb::DType>(tensor.dtype()), list(tensor.shape()),
                            place(tensor));
  }

  Offset<fb::Value> table(const ValueInfo& value) {
    const auto name = text(value.name);
    const auto shape = value.shape ? builder_.CreateVector(*value.shape) : 0;
    const auto data = value.data ? table(*value.data) : 0;
    return fb::CreateValue(builder_, name, static_cast<fb::ValueKind>(value.kind),
                           static_cast<fb::DType>(value.dtype), shape, value.shape_is_hint, data);
  }

  Offset<fb::Attribute> table(const Attribute& attribute) {
    AttributeLists lists;
    std::visit(lists, attribute.data);
    const auto name = text(attribute.name);
    // At most one of the four is present.
    return fb::CreateAttribute(builder_, name, static_cast<fb::AttributeKind>(attribute.data.index()),
                               list(lists.integers), list(lists.reals), texts(lists.texts),
                               lists.tensor != nullptr ? table(*lists.tensor) : 0);
  }

  Offset<fb::Node> table(const Node& node) {
    const auto op = text(node.op);
    const auto name = text(node.name);
    const auto inputs = list(node.inputs);
    const auto outputs = list(node.outputs);
    const auto attributes = tables<fb::Attribute>(node.attributes);
    const auto regions = tables<fb::Region>(node.regions);
    return fb::CreateNode(builder_, op, name, inputs, outputs, attributes, regions);
  }

  Offset<fb::Region> table(const Region& region) {
    const auto parameters = list(region.parameters);
    const auto nodes = tables<fb::Node>(region.nodes);
    const auto results = list(region.results);
    return fb::CreateRegion(builder_, parameters, nodes, results);
  }

  template <class Stored, class Items>
  Offset<flatbuffers::Vector<Offset<Stored>>> tables(const Items& items) {
    constexpr size_t kLargestStructure = size_t{1} << 30;  // the builder asserts at twice this
    std::vector<Offset<Stored>> offsets;
    for (const auto& item : items) {
      offsets.push_back(table(item));
      if (builder_.GetSize() > kLargestStructure) {
        fail_unsupported("the graph without its weights is over the limit of {} bytes", kLargestStructure);
      }
    }
    return list(offsets);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<std::pair<int64_t, std::string_view>> weights_;
  std::map<std::pair<const void*, size_t>, int64_t> offsets_;
  int64_t weights_size_ = 0;
};

}  // namespace

void write_native_model(const Graph& graph, AtomicFile& file) { NativeWriter().write(graph, file); }

}  // namespace graphrun
