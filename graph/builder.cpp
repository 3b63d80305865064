#include "graph/builder.h"

#include <utility>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {
namespace {

GraphBuilder& builder_of(Var value) {
  if (!value) fail_argument("a required operand is missing");
  return *value.builder;
}

Var binary_op(const char* op, Var a, Var b) { return builder_of(a).op(op, {a, b}); }

Var reduce_op(const char* op, Var x, const Integers& axes, bool keep_dims) {
  return builder_of(x).op(op, {x, x.builder->integers(axes)}, {{"keep_dims", keep_dims}});
}

std::vector<ValueId> unread_named_values(const Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.body.nodes) {
    for (const ValueId id : values_read(node)) read[id] = true;
  }
  std::vector<ValueId> unread;
  for (const Node& node : graph.body.nodes) {
    for (const ValueId id : node.outputs) {
      if (!read[id] && !graph.values[id].name.empty()) unread.push_back(id);
    }
  }
  return unread;
}

}  // namespace

GraphBuilder::GraphBuilder(Graph graph) : graph_(std::move(graph)) {
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (!graph_.values[id].name.empty()) names_.emplace(graph_.values[id].name, id);
  }
}

Var GraphBuilder::add_value(ValueInfo info) {
  const auto id = static_cast<ValueId>(graph_.values.size());
  if (id >= 4 * limits::kNodes) fail_argument("the graph is over the limit of {} nodes", limits::kNodes);
  if (!info.name.empty() && !names_.emplace(info.name, id).second) {
    fail_argument("two values are named {}", quote(info.name));
  }
  graph_.values.push_back(std::move(info));
  return {this, id};
}

Vars GraphBuilder::add_node(Node node, size_t output_count) {
  Vars outputs;
  for (size_t i = 0; i < output_count; ++i) outputs.push_back(add_value({}));
  node.outputs = ids_of(outputs);
  (open_regions_.empty() ? graph_.body : open_regions_.back()).nodes.push_back(std::move(node));
  return outputs;
}

std::vector<ValueId> GraphBuilder::ids_of(const Vars& values) const {
  std::vector<ValueId> ids;
  for (const Var value : values) {
    if (value && value.builder != this) fail_argument("a value belongs to another graph");
    ids.push_back(value.id);
  }
  return ids;
}

Region GraphBuilder::build_region(size_t parameter_count, const std::function<Vars(const Vars&)>& body) {
  if (open_regions_.size() >= limits::kNesting) {
    fail_argument("regions nest deeper than the limit of {}", limits::kNesting);
  }
  Vars parameters;
  for (size_t i = 0; i < parameter_count; ++i) parameters.push_back(add_value({}));
  const std::string outer_name = node_name_;
  open_regions_.push_back({.parameters = ids_of(parameters)});
  const auto close = [&] {
    Region region = std::move(open_regions_.back());
    open_regions_.pop_back();
    node_name_ = outer_name;
    return region;
  };
  try {
    std::vector<ValueId> results = ids_of(body(parameters));
    open_regions_.back().results = std::move(results);
  } catch (...) {
    close();
    throw;
  }
  return close();
}

Var GraphBuilder::placeholder(std::string name, DType dtype, std::optional<Shape> shape) {
  const Var value = add_value({std::move(name), ValueKind::Placeholder, dtype, std::move(shape)});
  graph_.body.parameters.push_back(value.id);
  return value;
}

Var GraphBuilder::variable(std::string name, Tensor data) {
  return add_value({.name = std::move(name), .kind = ValueKind::Variable, .data = std::move(data)});
}

Var GraphBuilder::constant(Tensor data) {
  return add_value({.kind = ValueKind::Constant, .data = std::move(data)});
}

Var GraphBuilder::scalar_like(Var like, double value) {
  return op("scalar_like", {like}, {{"value", value}});
}

Var GraphBuilder::op(std::string op, const Vars& inputs, Attributes attributes) {
  return op_with_outputs(std::move(op), 1, inputs, std::move(attributes))[0];
}

Vars GraphBuilder::op_with_outputs(std::string op, size_t output_count, const Vars& inputs,
                                   Attributes attributes) {
  return add_node({std::move(op), node_name_, ids_of(inputs), {}, std::move(attributes)}, output_count);
}

Vars GraphBuilder::unsupported(std::string what, size_t output_count, const Vars& inputs) {
  return op_with_outputs(std::string(kUnsupportedOp), output_count, inputs, {{"what", std::move(what)}});
}

Vars GraphBuilder::if_else(Var condition, const std::function<Vars()>& then_branch,
                           const std::function<Vars()>& else_branch) {
  Node node{"if", node_name_, ids_of({condition})};
  node.regions.push_back(build_region(0, [&](const Vars&) { return then_branch(); }));
  node.regions.push_back(build_region(0, [&](const Vars&) { return else_branch(); }));
  const size_t count = node.regions[0].results.size();
  return add_node(std::move(node), count);
}

Vars GraphBuilder::while_loop(const Vars& initial, const std::function<Var(const Vars&)>& condition,
                              const std::function<Vars(const Vars&)>& body) {
  Node node{"while", node_name_, ids_of(initial)};
  node.regions.push_back(
      build_region(initial.size(), [&](const Vars& state) { return Vars{condition(state)}; }));
  node.regions.push_back(build_region(initial.size(), body));
  return add_node(std::move(node), initial.size());
}

Vars GraphBuilder::for_loop(const ForLoop& loop, const std::function<Vars(const Vars&)>& body) {
  Vars inputs{loop.count};
  for (const Vars* part : {&loop.series, &loop.state, &loop.empty_stacks})
    inputs.insert(inputs.end(), part->begin(), part->end());
  Node node{"for", node_name_, ids_of(inputs)};
  if (loop.breaks) node.attributes.set({"breaks", true});
  node.regions.push_back(build_region(loop.series.size() + loop.state.size(), body));
  return add_node(std::move(node), loop.state.size() + loop.empty_stacks.size());
}

Var GraphBuilder::name(std::string name, Var value) {
  if (name.empty() || info(value).name == name) return value;
  if (names_.contains(name)) fail_argument("two values are named {}", quote(name));
  if (!info(value).name.empty()) value = op("identity", {value});
  names_.emplace(name, value.id);
  info(value).name = std::move(name);
  return value;
}

std::optional<Var> GraphBuilder::find(const std::string& name) {
  const auto found = names_.find(name);
  return found == names_.end() ? std::nullopt : std::optional(Var{this, found->second});
}

void GraphBuilder::output(std::string name, Var value) {
  if (name.empty()) fail_argument("an output has no name");
  graph_.body.results.push_back(this->name(std::move(name), value).id);
}

ValueInfo& GraphBuilder::info(Var value) {
  if (&builder_of(value) != this) fail_argument("a value belongs to another graph");
  return graph_.values.at(value.id);
}

Graph GraphBuilder::finish() {
  validate(graph_);
  if (graph_.body.results.empty()) graph_.body.results = unread_named_values(graph_);
  names_.clear();
  return std::exchange(graph_, {});
}

Var apply(std::string op, Var value, Attributes attributes) {
  return builder_of(value).op(std::move(op), {value}, std::move(attributes));
}

Var operator-(Var x) { return apply("neg", x); }
Var operator+(Var a, Var b) { return binary_op("add", a, b); }
Var operator-(Var a, Var b) { return binary_op("sub", a, b); }
Var operator*(Var a, Var b) { return binary_op("mul", a, b); }
Var operator/(Var a, Var b) { return binary_op("div", a, b); }
Var operator+(Var a, double b) { return a + builder_of(a).scalar_like(a, b); }
Var operator-(Var a, double b) { return a - builder_of(a).scalar_like(a, b); }
Var operator*(Var a, double b) { return a * builder_of(a).scalar_like(a, b); }
Var operator/(Var a, double b) { return a / builder_of(a).scalar_like(a, b); }
Var operator+(double a, Var b) { return builder_of(b).scalar_like(b, a) + b; }
Var operator-(double a, Var b) { return builder_of(b).scalar_like(b, a) - b; }
Var operator*(double a, Var b) { return builder_of(b).scalar_like(b, a) * b; }
Var operator/(double a, Var b) { return builder_of(b).scalar_like(b, a) / b; }

Var exp(Var x) { return apply("exp", x); }
Var sqrt(Var x) { return apply("sqrt", x); }
Var tanh(Var x) { return apply("tanh", x); }
Var relu(Var x) { return apply("relu", x); }
Var sigmoid(Var x) { return apply("sigmoid", x); }
Var softmax(Var x, int64_t axis) { return apply("softmax", x, {{"axis", axis}}); }
Var matmul(Var a, Var b) { return binary_op("matmul", a, b); }
Var cast(Var x, DType dtype) { return apply("cast", x, {{"to", dtype}}); }
Var reshape(Var x, const Shape& shape) { return binary_op("reshape", x, builder_of(x).integers(shape)); }
Var transpose(Var x, const Integers& order) {
  return binary_op("transpose", x, builder_of(x).integers(order));
}
Var reduce_sum(Var x, const Integers& axes, bool keep_dims) {
  return reduce_op("reduce_sum", x, axes, keep_dims);
}
Var reduce_mean(Var x, const Integers& axes, bool keep_dims) {
  return reduce_op("reduce_mean", x, axes, keep_dims);
}
Var reduce_max(Var x, const Integers& axes, bool keep_dims) {
  return reduce_op("reduce_max", x, axes, keep_dims);
}

}  // namespace graphrun
