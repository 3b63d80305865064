#include <algorithm>
#include <optional>
#include <string_view>

#include "graph/builder.h"
#include "graph/limits.h"
#include "ir/ops/registry.h"
#include "runtime/api/boundary.h"
#include "runtime/api/handles.h"
#include "serialization/model_io.h"

using namespace graphrun;
using namespace graphrun::api;

struct graphrun_graph {
  GraphBuilder& open_builder() {
    if (finished) fail_argument("a graph cannot be changed once it has been saved or loaded");
    return builder;
  }

  const Graph& finish() {
    if (open_regions > 0) fail_argument("a graph cannot be saved or loaded from inside a branch or a loop");
    if (!finished) finished = builder.finish();
    return *finished;
  }

  /// A value on its way to the caller.
  graphrun_value publish(Var value) {
    value_count = std::max(value_count, value.id + 1);
    return value.id;
  }

  std::vector<graphrun_value> publish(const Vars& values) {
    std::vector<graphrun_value> ids;
    for (const Var value : values) ids.push_back(publish(value));
    return ids;
  }

  /// Values from the caller.
  Vars accept(graphrun_values given) {
    Vars values;
    for (const graphrun_value id : items_of(given.values, given.count, "the list of values")) {
      if (id < GRAPHRUN_NO_VALUE || id >= value_count) fail_argument("the graph has no value {}", id);
      values.push_back({&builder, id});
    }
    return values;
  }

  GraphBuilder builder;
  std::optional<Graph> finished;
  graphrun_value value_count = 0;
  int open_regions = 0;
  std::vector<graphrun_value> control_flow_outputs;
};

namespace graphrun::api {
namespace {

static_assert(kNoValue == GRAPHRUN_NO_VALUE);

Tensor copy_host_tensor(const graphrun_tensor& tensor) {
  if (tensor.memory != GRAPHRUN_HOST) fail_argument("the tensors of a graph must be in host memory");
  TensorType type;
  read_type(tensor, type);
  if (type.size() > 0) required(tensor.data, "the tensor's data");
  return Tensor::copy_of(std::move(type), tensor.data);
}

template <class T>
std::vector<T> attribute_items(const graphrun_attribute& attribute) {
  const std::span items = items_of(static_cast<const T*>(attribute.items), attribute.count, "its value");
  return {items.begin(), items.end()};
}

Texts attribute_texts(const graphrun_attribute& attribute) {
  Texts texts;
  for (const char* text : attribute_items<const char*>(attribute)) texts.push_back(required(text, "a text"));
  return texts;
}

template <class T>
T only_item(std::vector<T> items) {
  if (items.size() != 1) fail_argument("expected one item, found {}", items.size());
  return std::move(items[0]);
}

Attribute attribute_from(const graphrun_attribute& given) {
  const char* name = required(given.name, "the name of an attribute");
  return with_context("attribute " + quote(name), [&]() -> Attribute {
    switch (given.kind) {
      case GRAPHRUN_ATTRIBUTE_INTEGER: return {name, only_item(attribute_items<int64_t>(given))};
      case GRAPHRUN_ATTRIBUTE_REAL: return {name, only_item(attribute_items<double>(given))};
      case GRAPHRUN_ATTRIBUTE_TEXT: return {name, only_item(attribute_texts(given))};
      case GRAPHRUN_ATTRIBUTE_INTEGERS: return {name, attribute_items<int64_t>(given)};
      case GRAPHRUN_ATTRIBUTE_REALS: return {name, attribute_items<double>(given)};
      case GRAPHRUN_ATTRIBUTE_TEXTS: return {name, attribute_texts(given)};
      case GRAPHRUN_ATTRIBUTE_TENSOR:
        return {name, copy_host_tensor(only_item(attribute_items<graphrun_tensor>(given)))};
      default: fail_argument("{} is not a kind of attribute", given.kind);
    }
  });
}

/// Builds the regions of one control-flow op through the caller's callback.
struct RegionSource {
  graphrun_graph& graph;
  graphrun_region_callback callback;
  void* user;

  Vars build(int region, const Vars& parameters, std::optional<size_t> result_count) const {
    const std::vector<graphrun_value> ids = graph.publish(parameters);
    graphrun_values results{};
    ++graph.open_regions;
    const int failed = callback(user, region, {ids.data(), ids.size()}, &results);
    --graph.open_regions;
    if (failed != 0) fail(ErrorKind::Cancelled, "the callback for region {} failed", region);
    if (result_count && results.count != *result_count) {
      fail_argument("region {} must give {} values, but gives {}", region, *result_count, results.count);
    }
    return graph.accept(results);
  }
};

Vars add_control_flow(std::string_view op, const Vars& inputs, const RegionSource& regions) {
  GraphBuilder& builder = regions.graph.open_builder();
  if (op == "while") {
    return builder.while_loop(
        inputs, [&](const Vars& state) { return regions.build(0, state, 1)[0]; },
        [&](const Vars& state) { return regions.build(1, state, state.size()); });
  }
  if (op != "if") fail_argument("the ops with regions are 'if' and 'while', not {}", quote(op));
  if (inputs.size() != 1) fail_argument("'if' takes one condition, not {}", inputs.size());
  Vars first;
  return builder.if_else(
      inputs[0], [&] { return first = regions.build(0, {}, std::nullopt); },
      [&] { return regions.build(1, {}, first.size()); });
}

}  // namespace
}  // namespace graphrun::api

graphrun_status* graphrun_graph_create(graphrun_graph** graph) {
  return guarded([&] {
    graphrun_graph*& result = cleared(graph, "graph");
    result = new graphrun_graph;
  });
}

void graphrun_graph_release(graphrun_graph* graph) { delete graph; }

graphrun_status* graphrun_graph_placeholder(graphrun_graph* graph, const char* name, graphrun_dtype dtype,
                                            int32_t rank, const int64_t* shape, graphrun_value* value) {
  return guarded([&] {
    GraphBuilder& builder = required(graph, "graph")->open_builder();
    required(value, "value");
    if (*required(name, "name") == '\0') fail_argument("an input has no name");
    if (rank < GRAPHRUN_UNKNOWN_RANK || rank > limits::kRank) fail_argument("{} is not a rank", rank);
    std::optional<Shape> dims;
    if (rank != GRAPHRUN_UNKNOWN_RANK) dims.emplace(shape, items_of(shape, rank, "shape").data() + rank);
    if (dims && std::ranges::any_of(*dims, [](int64_t dim) { return dim < kUnknownDim; })) {
      fail_argument("input {}: {} is not a shape", quote(name), *dims);
    }
    *value = graph->publish(builder.placeholder(name, dtype_from(dtype), std::move(dims)));
  });
}

graphrun_status* graphrun_graph_constant(graphrun_graph* graph, const graphrun_tensor* tensor,
                                         graphrun_value* value) {
  return guarded([&] {
    GraphBuilder& builder = required(graph, "graph")->open_builder();
    required(value, "value");
    Tensor data = copy_host_tensor(*required(tensor, "tensor"));
    const bool named = tensor->name != nullptr && *tensor->name != '\0';
    *value = graph->publish(named ? builder.variable(tensor->name, data) : builder.constant(data));
  });
}

graphrun_status* graphrun_graph_op(graphrun_graph* graph, const char* op, graphrun_values inputs,
                                   const graphrun_attribute* attributes, size_t attribute_count,
                                   graphrun_value* outputs, size_t output_count) {
  return guarded([&] {
    GraphBuilder& builder = required(graph, "graph")->open_builder();
    const std::string name = required(op, "op");
    if (name == "if" || name == "while") fail_argument("{} is control flow, and needs regions", quote(name));
    items_of(outputs, output_count, "outputs");
    const Vars operands = graph->accept(inputs);
    Region alone{.nodes = {Node{.op = name, .inputs = graph->publish(operands)}}};
    Attributes& settings = alone.nodes[0].attributes;
    for (const graphrun_attribute& attribute : items_of(attributes, attribute_count, "attributes")) {
      settings.set(attribute_from(attribute));
    }
    ir::check_ops(alone);  // so that a misspelling is reported where it is made
    std::ranges::copy(graph->publish(builder.op_with_outputs(name, output_count, operands, settings)),
                      outputs);
  });
}

graphrun_status* graphrun_graph_control_flow(graphrun_graph* graph, const char* op, graphrun_values inputs,
                                             graphrun_region_callback build_region, void* user,
                                             graphrun_values* outputs) {
  return guarded([&] {
    const RegionSource regions{*required(graph, "graph"), required(build_region, "build_region"), user};
    required(outputs, "outputs");
    const Vars results = add_control_flow(required(op, "op"), graph->accept(inputs), regions);
    graph->control_flow_outputs = graph->publish(results);
    *outputs = {graph->control_flow_outputs.data(), results.size()};
  });
}

graphrun_status* graphrun_graph_name(graphrun_graph* graph, const char* name, graphrun_value value,
                                     int is_output) {
  return guarded([&] {
    GraphBuilder& builder = required(graph, "graph")->open_builder();
    if (*required(name, "name") == '\0') fail_argument("the name is empty");
    const Var named = builder.name(name, graph->accept({&value, 1})[0]);
    if (is_output != 0) builder.output(name, named);
  });
}

graphrun_status* graphrun_graph_save(graphrun_graph* graph, const char* path) {
  return guarded([&] {
    required(path, "path");
    write_model(required(graph, "graph")->finish(), path);
  });
}

graphrun_status* graphrun_load_graph(graphrun_graph* graph, const graphrun_options* options,
                                     graphrun_model** model) {
  return guarded([&] {
    graphrun_model*& result = cleared(model, "model");
    const Graph& finished = required(graph, "graph")->finish();
    result = new graphrun_model(finished, open_device_for(options));
  });
}
