#include "serialization/samediff/flat_graph.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "flat_graph_generated.h"
#include "graph/error.h"
#include "graph/limits.h"
#include "serialization/flatbuffer.h"
#include "serialization/samediff/classic_layout.h"

namespace graphrun::samediff {
namespace {

constexpr int kFirstStringCode = 50;
constexpr int kCustomOpType = 21;
constexpr int kLogicOpType = 119;

constexpr std::pair<int, DType> kDTypeCodes[] = {
    {1, DType::Bool}, {3, DType::F16},  {5, DType::F32},  {6, DType::F64}, {7, DType::I8},
    {8, DType::I16},  {9, DType::I32},  {10, DType::I64}, {11, DType::U8}, {12, DType::U16},
    {13, DType::U32}, {14, DType::U64}, {17, DType::BF16}};

std::string describe_dtype_code(int code) {
  return code >= kFirstStringCode ? "strings" : format("elements of SameDiff dtype {}", code);
}

Role logic_role(std::string_view op) {
  constexpr std::pair<std::string_view, Role> kRoles[] = {
      {"enter", Role::Enter},   {"exit", Role::Exit},         {"merge", Role::Merge},
      {"switch", Role::Switch}, {"loop_cond", Role::Forward}, {"next_iteration", Role::NextIteration}};
  for (const auto& [name, role] : kRoles) {
    if (name == op) return role;
  }
  return Role::Custom;
}

void check_control_flow_arity(const SourceNode& node) {
  if (node.role == Role::Legacy || node.role == Role::Custom) return;
  const size_t inputs = node.role == Role::Switch || node.role == Role::Merge ? 2 : 1;
  const size_t outputs = node.role == Role::Switch ? 2 : 1;
  if (node.inputs.size() != inputs || node.outputs.size() != outputs) {
    fail_file("node {} ({}) must have {} inputs and {} outputs, not {} and {}", quote(node.name), node.op,
              inputs, outputs, node.inputs.size(), node.outputs.size());
  }
}

class FlatGraphParser {
 public:
  FlatGraphParser(const SharedBytes& bytes, const Blobs* blobs)
      : bytes_(bytes), blobs_(blobs), copy_(bytes.size()) {}

  SourceGraph parse(const flat::Graph& stored) {
    const auto variables = copy_.each(stored.variables(), [](const flat::Variable* each) { return each; });
    const auto nodes = copy_.each(stored.nodes(), [](const flat::Node* each) { return each; });
    if (variables.empty() && blobs_ == nullptr) fail_file("the SameDiff graph is empty");
    if (blobs_ != nullptr) locate_blobs(variables);

    for (const flat::Variable* variable : variables) add_variable(*variable);
    for (const flat::Node* node : nodes) add_node(*node);
    // Nodes are in no order, so references can only be followed now.
    for (size_t i = 0; i < nodes.size(); ++i) connect(graph_.nodes[i], *nodes[i]);
    for (size_t i = 0; i < variables.size(); ++i) gate(static_cast<VariableId>(i), *variables[i]);

    graph_.outputs = copy_.each(stored.outputs(), [&](const flat::Pair* id) { return variable_at(*id); });
    for (const std::string& name : copy_.texts(stored.losses())) {
      if (by_name_.contains(name)) graph_.losses.push_back(by_name_.at(name));  // removed ones stay listed
    }
    return std::move(graph_);
  }

 private:
  SharedBytes shared(const flatbuffers::Vector<uint8_t>* field) {
    if (field == nullptr) return {};
    copy_.charge(field->size());
    return bytes_.slice(field->data() - bytes_.data(), field->size());
  }

  SharedBytes buffer_of(const flat::Array& array) {
    if (flatbuffers::VectorLength(array.chunks()) == 0) return shared(array.buffer());
    std::string whole;
    for (const flat::Chunk* chunk : *array.chunks()) whole += shared(chunk->data()).view();
    return SharedBytes::copy_of(whole);
  }

  /// The newest writers count a blob's offset from the first blob, whose position they do not record.
  void locate_blobs(const std::vector<const flat::Variable*>& variables) {
    uint64_t total = 0;
    for (const flat::Variable* variable : variables) {
      const flat::Array* array = variable->array();
      if (array == nullptr || array->blob_size() <= 0) continue;
      blobs_->area.slice(array->blob_offset(), array->blob_size());  // bounds the sum below
      total = std::max<uint64_t>(total, array->blob_offset() + array->blob_size());
    }
    first_blob_ = blobs_->area.from(blobs_->area.size() - total);
  }

  static Tensor plain_tensor(const TensorType& type, const SharedBytes& elements) {
    if (type.byte_size() != static_cast<int64_t>(elements.size())) {
      fail_file("{} needs {} bytes, but there are {}", type, type.byte_size(), elements.size());
    }
    return elements.tensor(type);
  }

  /// Nothing if the array has extents but its elements are elsewhere.
  std::optional<Tensor> decode(const flat::Array& array) {
    if (array.is_external()) fail_unsupported("arrays in external files are not supported");
    const std::optional<DType> dtype = dtype_from_code(array.dtype());
    if (!dtype) fail_unsupported("{} are not supported", describe_dtype_code(array.dtype()));
    const Integers fields = copy_.numbers(array.shape());
    const bool is_blob = blobs_ != nullptr && array.blob_size() > 0;
    const SharedBytes buffer =
        is_blob ? first_blob_.slice(array.blob_offset(), array.blob_size()) : buffer_of(array);
    const int64_t count = static_cast<int64_t>(buffer.size()) / size_of(*dtype);

    // In the classic dialect byte_order means what it says. In the plain one it is the order of elements.
    if (const auto layout = ClassicLayout::parse(fields, count)) {
      const Tensor flat =
          buffer.tensor({*dtype, {count}}, array.byte_order() == 1 ? std::endian::big : std::endian::little);
      if (layout->strides == row_major_strides(layout->shape)) return flat.reshaped(layout->shape);
      return flat.strided(layout->shape, layout->strides);
    }
    if (buffer.size() == 0 && fields.empty()) return Tensor::uninitialized({*dtype, {0}});
    if (buffer.size() == 0 && element_count(fields) > 0) return std::nullopt;
    const Tensor stored = plain_tensor({*dtype, fields}, buffer);
    return array.byte_order() == 1 ? from_column_major(stored) : stored;
  }

  /// One string follows two offsets of eight bytes, and in the oldest files a count before those.
  std::string decode_text(const flat::Array& array) {
    const std::string_view bytes = shared(array.buffer()).view();
    const size_t start = bytes.starts_with(std::string(8, '\0')) ? 16 : 24;
    return std::string(bytes.substr(std::min(start, bytes.size())));
  }

  void read_data(SourceVariable& variable, const flat::Variable& stored) {
    if (stored.array() != nullptr) variable.data = decode(*stored.array());
    if (variable.data || blobs_ == nullptr || !blobs_->by_name.contains(variable.name)) return;
    variable.data =
        plain_tensor({variable.dtype, variable.shape.value_or(Shape{})}, blobs_->by_name.at(variable.name));
  }

  void add_variable(const flat::Variable& stored) {
    constexpr ValueKind kKinds[] = {ValueKind::Variable, ValueKind::Constant, ValueKind::Computed,
                                    ValueKind::Placeholder};
    SourceVariable variable{.name = copy_.text(stored.name())};
    if (stored.shape() != nullptr) variable.shape = copy_.numbers(stored.shape());
    const std::optional<DType> dtype = dtype_from_code(stored.dtype());
    variable.dtype = dtype.value_or(DType::F32);
    if (stored.kind() < 0 || stored.kind() >= std::ssize(kKinds)) {
      variable.kind = ValueKind::Constant;
      variable.problem = "SameDiff sequence variables";
    } else {
      variable.kind = kKinds[stored.kind()];
    }
    if (!dtype) variable.problem = "tensors of " + describe_dtype_code(stored.dtype());

    if (variable.kind != ValueKind::Computed && variable.problem.empty()) {
      with_context("variable " + quote(variable.name), [&] { read_data(variable, stored); });
    } else if (stored.dtype() == kFirstStringCode && stored.array() != nullptr) {
      variable.text = decode_text(*stored.array());
    }
    declare({stored.id()->producer(), stored.id()->index()}, std::move(variable));
  }

  void declare(std::pair<int32_t, int32_t> key, SourceVariable variable) {
    const std::string name = variable.name;
    const VariableId id = graph_.add(std::move(variable));
    if (!by_key_.emplace(key, id).second) fail_file("two variables have the id {}:{}", key.first, key.second);
    if (!by_name_.emplace(name, id).second) fail_file("two variables are named {}", quote(name));
  }

  void read_properties(SourceNode& node, const flat::Node& stored) {
    if (stored.properties() == nullptr) return;
    for (const flat::Property* property : *stored.properties()) {
      const std::string_view name = flatbuffers::GetStringView(property->name());
      if (flatbuffers::VectorLength(property->flags()) > 0) {
        if (name == "keepDims") node.keep_dims = property->flags()->Get(0) != 0;
        if (name == "biasCorrected") node.bias_corrected = property->flags()->Get(0) != 0;
      }
      if (name == "shape") node.shape = copy_.numbers(property->longs());
      if (name == "frameName") node.frame = join(copy_.texts(property->texts()), "/");
    }
  }

  void add_node(const flat::Node& stored) {
    SourceNode node{.name = copy_.text(stored.name()),
                    .op = copy_.text(stored.op_name()),
                    .role = stored.op_type() == kCustomOpType ? Role::Custom : Role::Legacy,
                    .integers = copy_.numbers(stored.integers()),
                    .reals = copy_.numbers(stored.reals()),
                    .flags = copy_.numbers(stored.flags())};
    if (node.op.empty())
      fail_file("node {} names no op: the file is damaged or older than late 2018", quote(node.name));
    if (stored.op_type() == kLogicOpType) node.role = logic_role(node.op);
    if (node.op == "identity") node.role = Role::Forward;
    for (const int32_t axis : copy_.numbers(stored.axes())) node.axes.push_back(axis);
    if (stored.scalar() != nullptr) {
      node.scalar = with_context("node " + quote(node.name), [&] { return decode(*stored.scalar()); });
    }
    read_properties(node, stored);
    if (node.frame.empty()) node.frame = join(copy_.texts(stored.texts()), "/");
    if (node.frame.empty() && node.role == Role::Enter) node.frame = to_string(node.integers);

    const Texts names = copy_.texts(stored.output_names());
    const std::vector<int8_t> dtypes = copy_.numbers(stored.output_dtypes());
    for (int32_t k = 0; k < std::ssize(names) || by_key_.contains({stored.id(), k}); ++k) {
      if (!by_key_.contains({stored.id(), k})) {
        const std::optional<DType> dtype = dtype_from_code(k < std::ssize(dtypes) ? dtypes[k] : 0);
        declare({stored.id(), k}, {.name = names[k], .dtype = dtype.value_or(DType::F32)});
      }
      node.outputs.push_back(by_key_.at({stored.id(), k}));
      graph_.variables[node.outputs.back()].kind = ValueKind::Computed;
    }
    if (!node_ids_.insert(stored.id()).second) fail_file("two nodes have the id {}", stored.id());
    if (!node.outputs.empty()) by_node_name_.emplace(node.name, node.outputs[0]);
    graph_.nodes.push_back(std::move(node));
  }

  VariableId variable_at(const flat::Pair& id) const {
    const auto found = by_key_.find({id.producer(), id.index()});
    if (found == by_key_.end())
      fail_file("there is no variable with the id {}:{}", id.producer(), id.index());
    return found->second;
  }

  /// A control dependency names a variable or a node.
  void add_waits(SourceNode& node, const Texts& names) const {
    for (const std::string& name : names) {
      const auto& table = by_name_.contains(name) ? by_name_ : by_node_name_;
      if (table.contains(name)) node.waits_for.push_back(table.at(name));
    }
  }

  void connect(SourceNode& node, const flat::Node& stored) {
    node.inputs = copy_.each(stored.inputs(), [&](const flat::Pair* id) {
      return with_context("node " + quote(node.name), [&] { return variable_at(*id); });
    });
    add_waits(node, copy_.texts(stored.control_dependencies()));
    add_waits(node, copy_.texts(stored.variable_control_dependencies()));
    check_control_flow_arity(node);
  }

  /// A constant with control dependencies becomes a node that forwards it, so that only nodes wait.
  void gate(VariableId id, const flat::Variable& stored) {
    if (graph_.variables[id].kind != ValueKind::Constant || !graph_.variables[id].data) return;
    SourceNode node{
        .name = graph_.variables[id].name, .op = "identity", .role = Role::Forward, .outputs = {id}};
    add_waits(node, copy_.texts(stored.control_dependencies()));
    if (node.waits_for.empty()) return;
    SourceVariable& gated = graph_.variables[id];
    gated.kind = ValueKind::Computed;
    node.inputs = {graph_.add({.kind = ValueKind::Constant, .dtype = gated.dtype, .data = gated.data})};
    graph_.nodes.push_back(std::move(node));
  }

  const SharedBytes& bytes_;
  const Blobs* blobs_;
  SharedBytes first_blob_;  // and all that follow it
  FieldCopier copy_;
  SourceGraph graph_;
  std::map<std::pair<int32_t, int32_t>, VariableId> by_key_;
  std::unordered_map<std::string, VariableId> by_name_;
  std::unordered_map<std::string, VariableId> by_node_name_;
  std::unordered_set<int32_t> node_ids_;
};

}  // namespace

std::optional<DType> dtype_from_code(int64_t code) {
  for (const auto& [known, dtype] : kDTypeCodes) {
    if (known == code) return dtype;
  }
  return std::nullopt;
}

int8_t code_of(DType dtype) {
  return static_cast<int8_t>(std::ranges::find(kDTypeCodes, dtype, &std::pair<int, DType>::second)->first);
}

SourceGraph parse_flat_graph(const SharedBytes& unaligned, const Blobs* blobs) {
  const SharedBytes bytes = unaligned.aligned();
  flatbuffers::Verifier verifier = make_verifier(bytes, /*most_depth=*/8);
  if (!flat::VerifyGraphBuffer(verifier)) {
    fail_file("the SameDiff graph is truncated or damaged, or older than late 2018");
  }
  return FlatGraphParser(bytes, blobs).parse(*flat::GetGraph(bytes.data()));
}

}  // namespace graphrun::samediff
