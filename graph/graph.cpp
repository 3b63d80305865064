#include "graph/graph.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun {
namespace {

class GraphValidator {
 public:
  explicit GraphValidator(const Graph& graph)
      : graph_(graph), state_(graph.values.size(), State::Undefined) {}

  void run() {
    std::unordered_set<std::string_view> names;
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      const ValueInfo& value = graph_.values[id];
      if (!value.name.empty() && !names.insert(value.name).second) {
        fail_argument("two values are named {}", quote(value.name));
      }
      if (value.kind == ValueKind::Placeholder) check_placeholder(value);
      if (value.kind != ValueKind::Constant && value.kind != ValueKind::Variable) continue;
      if (!value.data) fail_argument("{} has no data", label(static_cast<ValueId>(id)));
      state_[id] = State::Visible;
    }
    check_region(graph_.body, 0);
  }

 private:
  enum class State : uint8_t { Undefined, Visible, OutOfScope };

  static void check_placeholder(const ValueInfo& value) {
    if (value.name.empty()) fail_argument("an input has no name");
    Shape smallest = value.shape.value_or(Shape{});
    std::ranges::replace(smallest, kUnknownDim, 1);
    with_context("input " + quote(value.name), [&] { element_count(smallest); });
  }

  std::string label(ValueId id) const {
    const std::string& name = graph_.values[id].name;
    return name.empty() ? format("value {}", id) : "value " + quote(name);
  }

  void check_range(ValueId id) const {
    if (id < 0 || id >= std::ssize(state_)) fail_argument("there is no value {}", id);
  }

  void use(ValueId id) const {
    check_range(id);
    if (state_[id] != State::Visible) fail_argument("{} is used where it is not defined", label(id));
  }

  void define(ValueId id, ValueKind kind, std::vector<ValueId>& scope) {
    check_range(id);
    if (state_[id] != State::Undefined || graph_.values[id].kind != kind) {
      fail_argument("{} is defined twice", label(id));
    }
    state_[id] = State::Visible;
    scope.push_back(id);
  }

  static bool is_sound_for_loop(const Node& node) {
    if (node.regions.size() != 1 || node.inputs.size() <= node.outputs.size()) return false;
    const ForLayout layout(node);
    const Region& body = node.regions[0];
    return body.parameters.size() + 1 >= layout.first_state && layout.state_count <= node.outputs.size() &&
           body.results.size() == node.outputs.size() &&
           (layout.breaks ? layout.state_count > 0 : node.inputs[0] != kNoValue) &&
           std::count(node.inputs.begin() + 1, node.inputs.end(), kNoValue) == 0;
  }

  static void check_control_flow(const Node& node) {
    const auto takes = [&](size_t region, size_t parameters, size_t results) {
      return node.regions[region].parameters.size() == parameters &&
             node.regions[region].results.size() == results;
    };
    const size_t count = node.outputs.size();
    const bool complete = node.regions.size() == 2 && std::ranges::count(node.inputs, kNoValue) == 0;
    bool fits = node.regions.empty();
    if (node.op == "if")
      fits = complete && node.inputs.size() == 1 && takes(0, 0, count) && takes(1, 0, count);
    if (node.op == "while")
      fits = complete && node.inputs.size() == count && takes(0, count, 1) && takes(1, count, count);
    if (node.op == "for") fits = is_sound_for_loop(node);
    if (!fits) fail_argument("its regions do not match its inputs and outputs");
  }

  void check_region(const Region& region, int depth) {
    if (depth > limits::kNesting) fail_argument("regions nest deeper than the limit of {}", limits::kNesting);
    node_count_ += std::ssize(region.nodes);
    if (node_count_ > limits::kNodes)
      fail_argument("the graph is over the limit of {} nodes", limits::kNodes);
    std::vector<ValueId> scope;
    for (const ValueId id : region.parameters) {
      define(id, depth == 0 ? ValueKind::Placeholder : ValueKind::Computed, scope);
    }
    for (const Node& node : region.nodes) {
      with_context(describe(node), [&] {
        for (const ValueId id : node.inputs) {
          if (id != kNoValue) use(id);
        }
        check_control_flow(node);
        for (const Region& inner : node.regions) check_region(inner, depth + 1);
        for (const ValueId id : node.outputs) define(id, ValueKind::Computed, scope);
      });
    }
    for (const ValueId id : region.results) use(id);
    for (const ValueId id : scope) state_[id] = State::OutOfScope;
  }

  const Graph& graph_;
  std::vector<State> state_;
  int64_t node_count_ = 0;
};

}  // namespace

std::optional<ValueId> Graph::find(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (name.empty() || found == values.end()) return std::nullopt;
  return static_cast<ValueId>(found - values.begin());
}

void validate(const Graph& graph) { GraphValidator(graph).run(); }

std::vector<ValueId> values_read(const Node& node) {
  std::set<ValueId> read(node.inputs.begin(), node.inputs.end());
  for (const Region& region : node.regions) {
    read.insert(region.results.begin(), region.results.end());
    for (auto inner = region.nodes.rbegin(); inner != region.nodes.rend(); ++inner) {
      for (const ValueId id : inner->outputs) read.erase(id);
      for (const ValueId id : values_read(*inner)) read.insert(id);
    }
    for (const ValueId id : region.parameters) read.erase(id);
  }
  read.erase(kNoValue);
  return {read.begin(), read.end()};
}

Region prune(const Region& region, std::vector<ValueId> results, const std::vector<ValueId>& fed) {
  std::unordered_set<ValueId> needed(results.begin(), results.end());
  Region pruned{region.parameters, {}, std::move(results)};
  pruned.parameters.insert(pruned.parameters.end(), fed.begin(), fed.end());
  const auto is_fed = [&](ValueId id) { return std::ranges::find(fed, id) != fed.end(); };
  const auto is_wanted = [&](ValueId id) { return needed.contains(id) && !is_fed(id); };
  for (auto node = region.nodes.rbegin(); node != region.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_wanted)) continue;
    Node& kept =
        pruned.nodes.emplace_back(Node{node->op, node->name, node->inputs, node->outputs, node->attributes});
    std::ranges::replace_if(kept.outputs, is_fed, kNoValue);
    for (const Region& inner : node->regions) kept.regions.push_back(prune(inner, inner.results));
    for (const ValueId id : values_read(kept)) needed.insert(id);
  }
  std::ranges::reverse(pruned.nodes);
  return pruned;
}

std::string describe(const Node& node) {
  if (node.name.empty()) return format("node ({})", escape(node.op));
  return format("node {} ({})", quote(node.name), escape(node.op));
}

}  // namespace graphrun
