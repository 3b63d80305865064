#include "graph/text.h"

#include "graph/format.h"

namespace graphrun {
namespace {

std::string value_label(const Graph& graph, ValueId id) {
  if (id == kNoValue) return "_";
  return graph.values[id].name.empty() ? format("%{}", id) : quote(graph.values[id].name);
}

std::string value_labels(const Graph& graph, const std::vector<ValueId>& ids) {
  Texts labels;
  for (const ValueId id : ids) labels.push_back(value_label(graph, id));
  return join(labels, ", ");
}

void print_region(const Graph& graph, const Region& region, const std::string& indent, std::string& text) {
  for (const Node& node : region.nodes) {
    text += format("{}{} = {} {}", indent, value_labels(graph, node.outputs), escape(node.op),
                   value_labels(graph, node.inputs));
    for (const Attribute& attribute : node.attributes) text += " " + to_string(attribute);
    text += node.name.empty() ? "\n" : "  // " + escape(node.name) + "\n";
    for (const Region& inner : node.regions) {
      text += format("{}  region({}):\n", indent, value_labels(graph, inner.parameters));
      print_region(graph, inner, indent + "    ", text);
    }
  }
  text += format("{}return {}\n", indent, value_labels(graph, region.results));
}

std::string dot_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : escape(text)) quoted.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
  return quoted + "\"";
}

}  // namespace

std::string declared_type(const ValueInfo& placeholder) {
  if (!placeholder.shape) return to_string(placeholder.dtype) + "[...]";
  return to_string(TensorType{placeholder.dtype, *placeholder.shape});
}

std::string to_text(const Graph& graph) {
  std::string text;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const ValueInfo& value = graph.values[id];
    if (value.kind == ValueKind::Placeholder) {
      text += format("{} = placeholder : {}\n", value_label(graph, id), declared_type(value));
    } else if (value.data) {
      text += format("{} = {} {} : {}\n", value_label(graph, id),
                     value.kind == ValueKind::Variable ? "variable" : "constant", preview(*value.data, 4),
                     value.data->type());
    }
  }
  print_region(graph, graph.body, "", text);
  return text;
}

std::string to_dot(const Graph& graph) {
  std::string text = "digraph model {\n  node [shape=box];\n";
  std::vector<std::string> source(graph.values.size());
  for (const ValueId id : graph.body.parameters) {
    source[id] = format("in{}", id);
    const ValueInfo& value = graph.values[id];
    text += format("  in{} [shape=ellipse, label={}];\n", id,
                   dot_string(value.name + ": " + declared_type(value)));
  }
  for (size_t i = 0; i < graph.body.nodes.size(); ++i) {
    const Node& node = graph.body.nodes[i];
    text += format("  n{} [label={}];\n", i,
                   dot_string(node.name.empty() ? node.op : node.name + ": " + node.op));
    for (const ValueId id : values_read(node)) {
      if (!source[id].empty()) text += format("  {} -> n{};\n", source[id], i);
    }
    for (const ValueId id : node.outputs) source[id] = format("n{}", i);
  }
  for (const ValueId id : graph.body.results) {
    text += format("  out{} [shape=ellipse, label={}];\n", id, dot_string(graph.values[id].name));
    if (!source[id].empty()) text += format("  {} -> out{};\n", source[id], id);
  }
  return text + "}\n";
}

}  // namespace graphrun
