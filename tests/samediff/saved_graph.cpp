#include "tests/samediff/saved_graph.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "serialization/model_io.h"

namespace graphrun::test {
namespace {

using SavedOffset = flatbuffers::Offset<void>;

int8_t saved_dtype(DType dtype) {
  constexpr int8_t kCodes[] = {1, 7, 8, 9, 10, 11, 12, 13, 14, 3, 17, 5, 6};
  return kCodes[static_cast<size_t>(dtype)];
}

template <class T>
std::string big_endian(T value) {
  std::string bytes(reinterpret_cast<const char*>(&value), sizeof value);
  std::ranges::reverse(bytes);
  return bytes;
}

class FlatGraphWriter {
 public:
  std::string write(SavedGraph graph) {
    std::map<std::string, std::pair<int, int>> ids;
    int next_id = 0;
    for (const SavedVariable& variable : graph.variables) ids[variable.name] = {++next_id, 0};
    for (const SavedNode& node : graph.nodes) {
      ++next_id;
      for (int k = 0; const std::string& name : node.outputs) {
        ids[name] = {next_id, k++};
        graph.variables.push_back({.name = name, .dtype = node.dtype});
      }
    }
    const auto pairs = [&](const Texts& names) {
      std::vector<SavedOffset> offsets;
      for (const std::string& name : names) offsets.push_back(pair(ids.at(name)));
      return list(offsets);
    };
    std::vector<SavedOffset> variables;
    for (const SavedVariable& each : graph.variables) variables.push_back(variable(each, ids.at(each.name)));
    std::vector<SavedOffset> nodes;
    for (const SavedNode& each : graph.nodes)
      nodes.push_back(node(each, ids.at(each.outputs.at(0)).first, pairs(each.inputs)));
    std::ranges::reverse(nodes);
    builder_.Finish(table({{1, list(variables)},
                           {2, list(nodes)},
                           {3, pairs(graph.outputs)},
                           {6, texts(graph.losses)},
                           {7, graph.training_config.empty() ? 0 : text(graph.training_config)}},
                          [] {}));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  static flatbuffers::voffset_t field(int slot) { return 4 + 2 * slot; }

  template <class T>
  void scalar(int slot, T value) {
    builder_.AddElement<T>(field(slot), value, 0);
  }

  template <class T>
  SavedOffset list(const std::vector<T>& values) {
    return builder_.CreateVector(values).Union();
  }
  SavedOffset text(const std::string& value) { return builder_.CreateString(value).Union(); }
  SavedOffset texts(const Texts& values) { return builder_.CreateVectorOfStrings(values).Union(); }

  template <class AddScalars>
  SavedOffset table(const std::vector<std::pair<int, SavedOffset>>& references, AddScalars add_scalars) {
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (const auto& [slot, offset] : references) builder_.AddOffset(field(slot), offset);
    add_scalars();
    return builder_.EndTable(start);
  }

  SavedOffset pair(std::pair<int, int> id) {
    return table({}, [&] {
      scalar(0, id.first);
      scalar(1, id.second);
    });
  }

  SavedOffset array(const std::optional<SavedArray>& saved) {
    if (!saved) return 0;
    return table({{0, list(saved->shape)}, {1, text(saved->buffer)}}, [&] {
      scalar(2, saved_dtype(saved->dtype));
      scalar(3, saved->byte_order);
      scalar(8, saved->blob_offset);
      scalar(9, saved->blob_size);
    });
  }

  SavedOffset variable(const SavedVariable& saved, std::pair<int, int> id) {
    return table({{0, pair(id)},
                  {1, text(saved.name)},
                  {3, saved.shape ? list(*saved.shape) : 0},
                  {4, array(saved.array)},
                  {7, texts(saved.waits_for)}},
                 [&] {
                   scalar(2, saved_dtype(saved.dtype));
                   scalar<int8_t>(6, saved.kind);
                 });
  }

  SavedOffset node(const SavedNode& saved, int id, SavedOffset inputs) {
    const std::set<std::string> logic{"enter", "exit", "merge", "switch", "next_iteration", "loop_cond"};
    const SavedOffset operand =
        saved.scalar ? array(SavedArray::classic(Tensor::scalar(DType::F64, *saved.scalar))) : 0;
    std::vector<SavedOffset> properties;
    if (saved.shape) properties.push_back(table({{0, text("shape")}, {2, list(*saved.shape)}}, [] {}));
    return table({{1, text(saved.outputs[0])},
                  {4, list(properties)},
                  {6, inputs},
                  {8, list(saved.reals)},
                  {9, list(saved.integers)},
                  {15, texts(saved.outputs)},
                  {16, text(saved.op)},
                  {18, operand},
                  {19, texts(saved.waits_for)}},
                 [&] {
                   scalar(0, id);
                   scalar<int8_t>(2, logic.contains(saved.op) ? 119 : saved.legacy || saved.scalar ? 10 : 21);
                 });
  }

  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

SavedArray SavedArray::classic(const Tensor& tensor) {
  SavedArray array{{tensor.rank()}, std::string(bytes_of(tensor)), tensor.dtype(), 1};
  for (const Integers& part :
       {tensor.shape(), row_major_strides(tensor.shape()), Integers{tensor.size() == 0 ? 8 : 0, 1, 'c'}}) {
    array.shape.insert(array.shape.end(), part.begin(), part.end());
  }
  for (auto start = array.buffer.begin(); start != array.buffer.end(); start += size_of(array.dtype)) {
    std::reverse(start, start + size_of(array.dtype));
  }
  return array;
}

void SavedGraph::placeholder(const std::string& name, DType dtype) {
  variables.push_back({name, SavedVariable::kPlaceholder, dtype});
}

void SavedGraph::constant(const std::string& name, const Tensor& value, const Texts& waits_for) {
  variables.push_back(
      {name, SavedVariable::kConstant, value.dtype(), {}, SavedArray::classic(value), waits_for});
}

void SavedGraph::weights(const std::string& name, const Tensor& value) {
  variables.push_back({name, SavedVariable::kVariable, value.dtype(), {}, SavedArray::classic(value)});
}

void SavedGraph::loop_variable(int64_t frame, const std::string& name, const std::string& initial,
                               const std::string& predicate, const std::string& next, DType dtype) {
  add({"enter", {initial}, {name + "/enter"}, {frame}, {}, dtype});
  add({"merge", {name + "/enter", name + "/next"}, {name}, {}, {}, dtype});
  add({"switch", {name, predicate}, {name + ":0", name + ":1"}, {}, {}, dtype});
  add({"next_iteration", {next}, {name + "/next"}, {}, {}, dtype});
  add({"exit", {name + ":0"}, {name + "/exit"}, {}, {}, dtype});
}

std::string SavedGraph::bytes() const { return FlatGraphWriter().write(*this); }

std::string SavedGraph::sdnb(const std::string& blobs, size_t blobs_offset,
                             const std::string& manifest) const {
  constexpr uint64_t kHeaderSize = 32;
  std::string body = bytes();
  body.resize(std::max(body.size() + kHeaderSize, blobs_offset) - kHeaderSize);
  body += blobs;
  return "SDNB" + big_endian<uint32_t>(1) + big_endian<uint64_t>(kHeaderSize + body.size()) +
         big_endian<uint64_t>(manifest.size()) + big_endian(kHeaderSize) + body + manifest;
}

Graph SavedGraph::read() const { return parse_model(SharedBytes::copy_of(bytes())); }

}  // namespace graphrun::test
