// Walks an ONNX model: resolves names through nested graphs, inlines local functions, and hands each node to
// its translation.
#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "graph/limits.h"
#include "graph/run_control.h"
#include "serialization/onnx/inlining.h"
#include "serialization/onnx/metadata.h"
#include "serialization/onnx/node.h"
#include "serialization/onnx/node_order.h"
#include "serialization/onnx/onnx.h"
#include "serialization/onnx/spectrum_phase.h"
#include "serialization/onnx/tensors.h"

namespace graphrun::onnx {
namespace {

/// Before this IR version every initializer had to be listed as an input, without being meant as one.
constexpr int64_t kFirstIrWithDefaults = 4;

/// Far more than any op has. Attributes are searched one by one.
constexpr size_t kMostAttributes = 256;

struct Scope;

/// An attribute, with the scope whose names its graph may use.
struct BoundAttribute {
  const AttributeMessage* message;
  const Scope* scope;
};

using BoundAttributes = std::map<std::string_view, BoundAttribute>;

/// The names of one graph, or of one call of a function.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const BoundAttributes* arguments = nullptr;  // of the function around it
  std::string prefix;                          // for the names of its nodes
  std::unordered_map<std::string_view, Var> values;

  const Var* look_up(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return &found->second;
    }
    return nullptr;
  }

  Var find(std::string_view name) const {
    const Var* value = look_up(name);
    if (value == nullptr) fail_file("{} is used but not defined", quote(name));
    return *value;
  }

  void define(std::string_view name, Var value) {
    if (!values.emplace(name, value).second) fail_file("{} is defined twice", quote(name));
  }
};

BoundAttributes bind_attributes(const NodeMessage& node, const Scope& scope) {
  if (node.attributes.size() > kMostAttributes) fail_file("it has more than {} attributes", kMostAttributes);
  BoundAttributes bound;
  for (const AttributeMessage& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bound[attribute.name] = {&attribute, &scope};
    } else if (scope.arguments == nullptr) {
      fail_file("attribute {} refers to another outside a function", quote(attribute.name));
    } else if (scope.arguments->contains(attribute.reference)) {
      bound[attribute.name] = scope.arguments->at(attribute.reference);
    }
  }
  return bound;
}

/// Of several with one name the last counts, as in ONNX Runtime.
std::vector<TensorMessage> distinct_initializers(const GraphMessage& graph) {
  std::vector<TensorMessage> tensors;
  std::unordered_map<std::string_view, size_t> positions;
  for (const std::string_view bytes : graph.initializers) {
    TensorMessage tensor = decode_tensor(bytes);
    const auto [position, is_new] = positions.emplace(tensor.name, tensors.size());
    (is_new ? tensors.emplace_back() : tensors[position->second]) = std::move(tensor);
  }
  return tensors;
}

class ModelTranslator {
 public:
  ModelTranslator(const SharedBytes& bytes, const std::filesystem::path& origin)
      : model_(decode_model(bytes.view())), tensors_(bytes, origin) {
    for (const FunctionMessage& function : model_.functions)
      functions_[{function.domain, function.name, function.overload}] = &function;
    main_.opsets = &model_.opsets;
    mend_phases_of_spectra(model_.graph);
  }

  Graph run() {
    if (model_.opsets.empty()) fail_file("truncated, or not a whole ONNX model: it names no opset");
    const int64_t inlined = count_inlined_nodes(model_);
    if (inlined > limits::kNodes)
      fail_file("its functions expand to more than the limit of {} nodes", limits::kNodes);
    const std::shared_ptr<void> reserved =
        reserve_for_run(inlined * int64_t{sizeof(Node) + sizeof(ValueInfo)});
    add_notes();
    add_inputs_and_initializers();
    add_nodes(model_.graph.nodes, main_);
    g_.set_node_name("");
    for (const ValueMessage& output : model_.graph.outputs) {
      if (const Texts* names = text_values_.names_of(main_.find(output.name)))
        g_.add_note(
            format("{} holds indices in place of the labels {}", quote(output.name), some_of(*names)));
      g_.output(std::string(output.name), g_.find(std::string(output.name)).value_or(Var{}));
    }
    Graph graph = g_.finish();
    graph.metadata = metadata_of(model_, inputs_);
    return graph;
  }

 private:
  void add_notes() {
    const auto opset = model_.opsets.find("");
    g_.add_note(opset == model_.opsets.end() ? "ONNX" : format("ONNX, opset {}", opset->second));
    if (!model_.producer.empty())
      g_.add_note(format("written by {} {}", escape(model_.producer), escape(model_.producer_version)));
  }

  /// The values of the main graph keep their names, so that any of them can be asked for.
  void define(Scope& scope, std::string_view name, Var value) {
    if (name.empty()) return;
    scope.define(name, value);
    if (&scope != &main_) return;
    const Texts* names = text_values_.names_of(value);
    const bool is_text_output =
        names != nullptr && std::ranges::count(model_.graph.outputs, name, &ValueMessage::name) > 0;
    g_.name(std::string(name), is_text_output ? apply("labelled", value, {{"names", *names}}) : value);
  }

  /// What `translate` gives, or stand-ins that fail only the runs which need them.
  Vars or_unsupported(const std::string& subject, size_t count, const Vars& inputs,
                      const std::function<Vars()>& translate) {
    try {
      return translate();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      return g_.unsupported(format("{} with {}", subject, error.what()), count, inputs);
    }
  }

  void add_initializer(const TensorMessage& tensor, Scope& scope) {
    const auto load = [&] {
      if (const std::optional<DType> dtype = four_bit_dtype(tensor.element_type)) {
        const Var codes = g_.op("unpack_nibbles",
                                {g_.variable("", tensors_.load_nibbles(tensor)), g_.integers(tensor.shape)},
                                {{"signed", is_signed(*dtype)}});
        four_bit_values_.emplace(codes.id, *dtype);
        return Vars{codes};
      }
      if (tensor.element_type != kStringType) return Vars{g_.variable("", tensors_.load_unaligned(tensor))};
      return Vars{text_values_.constant(g_, {tensor.strings.begin(), tensor.strings.end()}, tensor.shape)};
    };
    define(scope, tensor.name, or_unsupported("an initializer", 1, {}, load)[0]);
  }

  void add_input(const ValueMessage& input, const TensorMessage* initial) {
    const auto declare = [&] {
      if (!input.element_type) fail_unsupported("a type other than tensor");
      const std::optional<Tensor> data =
          initial != nullptr ? std::optional(tensors_.load(*initial)) : std::nullopt;
      const Var value =
          g_.placeholder(std::string(input.name), dtype_from_onnx(*input.element_type), input.shape);
      if (data && data->dtype() != g_.info(value).dtype)
        fail_file("input {} is not of its initializer's type, {}", quote(input.name), data->type());
      g_.info(value).data = data;
      return Vars{value};
    };
    inputs_.push_back(input);
    g_.set_node_name(std::string(input.name));
    define(main_, input.name, or_unsupported("an input", 1, {}, declare)[0]);
  }

  void add_inputs_and_initializers() {
    std::unordered_set<std::string_view> input_names;
    for (const ValueMessage& input : model_.graph.inputs) input_names.insert(input.name);
    std::unordered_map<std::string_view, TensorMessage> defaults;
    for (const TensorMessage& tensor : distinct_initializers(model_.graph)) {
      g_.set_node_name(std::string(tensor.name));
      if (model_.ir_version >= kFirstIrWithDefaults && input_names.contains(tensor.name)) {
        defaults.emplace(tensor.name, tensor);
      } else {
        add_initializer(tensor, main_);
      }
    }
    for (const ValueMessage& input : model_.graph.inputs) {
      const auto initial = defaults.find(input.name);
      if (!main_.values.contains(input.name))
        add_input(input, initial == defaults.end() ? nullptr : &initial->second);
    }
  }

  void add_nodes(const std::vector<NodeMessage>& nodes, Scope& scope) {
    const auto exists = [&](std::string_view name) { return scope.look_up(name) != nullptr; };
    for (const NodeMessage* node : in_running_order(nodes, exists)) add_node(*node, scope);
  }

  void add_node(const NodeMessage& node, Scope& scope) {
    if (++node_count_ > limits::kNodes) fail_file("the graph is over the limit of {} nodes", limits::kNodes);
    const std::string_view label = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    const std::string name = scope.prefix + std::string(label);
    try {
      Vars inputs;
      for (const std::string_view input : node.inputs)
        inputs.push_back(input.empty() ? Var{} : scope.find(input));
      g_.set_node_name(name);
      const auto function = functions_.find({node.domain, node.op, node.overload});
      const Vars results = function != functions_.end() ? inline_function(*function->second, inputs,
                                                                          bind_attributes(node, scope), name)
                                                        : translate_op(node, inputs, scope);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= results.size() || !results[i]) fail_file("its op has no output {}", i);
        define(scope, node.outputs[i], results[i]);
      }
    } catch (Error& error) {
      error.add_context(format("node {} ({})", quote(label), escape(node.op)));
      throw;
    }
  }

  Vars translate_op(const NodeMessage& node, const Vars& inputs, const Scope& scope) {
    const std::string subject =
        "ONNX op " +
        quote(node.domain.empty() ? std::string(node.op) : format("{}.{}", node.domain, node.op));
    const Translation* translation =
        node.translation != nullptr ? node.translation : find_translation(node.domain, node.op);
    if (translation == nullptr) return g_.unsupported(subject, node.outputs.size(), inputs);
    const Opsets& opsets = scope.opsets->contains(node.domain) ? *scope.opsets : model_.opsets;
    const int64_t latest = latest_opset(node.domain);
    // Like ONNX Runtime, take a domain that the model does not import to be at its latest.
    const int64_t opset = opsets.contains(node.domain) ? opsets.at(node.domain) : latest;

    return or_unsupported(subject, node.outputs.size(), inputs, [&]() -> Vars {
      if (opset > latest) fail_unsupported("opset {} (the latest known is {})", opset, latest);
      const bool moves_text = text_values_.is_moved_by(node, inputs);
      NodeContext context = make_context(node, opset, inputs, scope);
      const Vars results = translation->function != nullptr
                               ? translation->function(context)
                               : g_.op_with_outputs(translation->op, node.outputs.size(), inputs,
                                                    context.forwarded(translation->attributes));
      context.check_all_used();
      if (moves_text && !results.empty()) text_values_.inherit(results[0], inputs[0]);
      return results;
    });
  }

  NodeContext make_context(const NodeMessage& node, int64_t opset, const Vars& inputs, const Scope& scope) {
    Attributes attributes;
    Subgraphs subgraphs;
    for (const auto& [name, bound] : bind_attributes(node, scope)) {
      const AttributeMessage& message = *bound.message;
      if (message.graph) {
        subgraphs.emplace(name, make_subgraph(*message.graph, *bound.scope));
      } else if (message.tensor) {
        // Some exporters write all weights as Constant nodes, which then stay in the file as initializers do.
        const TensorMessage tensor = decode_tensor(*message.tensor);
        attributes.set({std::string(name),
                        node.op == "Constant" ? tensors_.load_unaligned(tensor) : tensors_.load(tensor)});
      } else if (message.data) {
        Attribute attribute(std::string(name), 0);
        attribute.data = *message.data;
        attributes.set(std::move(attribute));
      } else {
        fail_unsupported("attribute {}", quote(name));
      }
    }
    return {g_,
            text_values_,
            node,
            opset,
            node_count_,
            inputs,
            std::move(attributes),
            std::move(subgraphs),
            four_bit_values_};
  }

  void add_nested_nodes(const std::vector<NodeMessage>& nodes, Scope& scope) {
    if (depth_ == limits::kNesting)
      fail_file("graphs and functions nest deeper than the limit of {}", limits::kNesting);
    ++depth_;
    add_nodes(nodes, scope);
    --depth_;
  }

  Subgraph make_subgraph(std::string_view bytes, const Scope& outer) {
    const auto graph = std::make_shared<const GraphMessage>(decode_graph(bytes));
    const auto call = [this, graph, &outer](const Vars& arguments) {
      Scope scope{&outer, outer.opsets, outer.arguments, outer.prefix};
      // An input that is also an initializer is a weight, unless there are arguments for all inputs.
      const bool all_are_given = arguments.size() == graph->inputs.size();
      for (size_t i = 0; i < arguments.size() && all_are_given; ++i)
        define(scope, graph->inputs[i].name, arguments[i]);
      for (const TensorMessage& tensor : distinct_initializers(*graph)) {
        if (!scope.values.contains(tensor.name)) add_initializer(tensor, scope);
      }
      if (!all_are_given) define_inputs_left(*graph, arguments, scope);
      add_nested_nodes(graph->nodes, scope);
      Vars results;
      for (const ValueMessage& output : graph->outputs) {
        const Var result = scope.find(output.name);
        const bool is_text = text_values_.names_of(result) != nullptr;
        results.push_back(is_text ? g_.unsupported("a subgraph's output of element type string", 1, {})[0]
                                  : result);
      }
      return results;
    };
    return {graph->inputs, graph->outputs, call};
  }

  void define_inputs_left(const GraphMessage& graph, const Vars& arguments, Scope& scope) {
    Names left;
    for (const ValueMessage& input : graph.inputs) {
      if (!scope.values.contains(input.name)) left.push_back(input.name);
    }
    if (left.size() != arguments.size())
      fail_file("its graph takes {} inputs, not {}", left.size(), arguments.size());
    for (size_t i = 0; i < left.size(); ++i) define(scope, left[i], arguments[i]);
  }

  Vars inline_function(const FunctionMessage& function, Vars inputs, BoundAttributes arguments,
                       const std::string& name) {
    if (inputs.size() > function.inputs.size())
      fail_file("it has {} inputs, but the function takes {}", inputs.size(), function.inputs.size());
    inputs.resize(function.inputs.size());
    Scope scope{nullptr, &function.opsets, &arguments, name + "/"};
    for (const AttributeMessage& fallback : function.defaults)
      arguments.try_emplace(fallback.name, BoundAttribute{&fallback, &scope});
    for (size_t i = 0; i < inputs.size(); ++i) define(scope, function.inputs[i], inputs[i]);
    add_nested_nodes(function.nodes, scope);
    Vars results;
    for (const std::string_view output : function.outputs) results.push_back(scope.find(output));
    return results;
  }

  ModelMessage model_;
  TensorLoader tensors_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions_;
  GraphBuilder g_;
  TextValues text_values_;
  FourBitValues four_bit_values_;
  Scope main_;
  std::vector<ValueMessage> inputs_;  // of the main graph, without its weights
  int64_t node_count_ = 0;
  int64_t depth_ = 0;
};

}  // namespace
}  // namespace graphrun::onnx

namespace graphrun {

bool is_onnx_model(const SharedBytes& bytes) { return onnx::starts_like_model(bytes.view()); }

Graph read_onnx_model(const SharedBytes& bytes, const std::filesystem::path& origin) {
  return onnx::ModelTranslator(bytes, origin).run();
}

}  // namespace graphrun
