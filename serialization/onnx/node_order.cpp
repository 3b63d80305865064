#include "serialization/onnx/node_order.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::onnx {
namespace {

/// Appends the node's inputs, and what its subgraphs take from outside.
void add_names_read(const NodeMessage& node, int64_t depth, Names& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const AttributeMessage& attribute : node.attributes) {
    if (!attribute.graph) continue;
    if (depth == limits::kNesting) fail_file("graphs nest deeper than the limit of {}", limits::kNesting);
    const GraphMessage graph = decode_graph(*attribute.graph);
    std::unordered_set<std::string_view> own;
    Names read;
    for (const ValueMessage& input : graph.inputs) own.insert(input.name);
    for (const std::string_view initializer : graph.initializers) own.insert(decode_tensor(initializer).name);
    for (const NodeMessage& inner : graph.nodes) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      add_names_read(inner, depth + 1, read);
    }
    for (const ValueMessage& output : graph.outputs) read.push_back(output.name);
    for (const std::string_view name : read) {
      if (own.insert(name).second) names.push_back(name);
    }
  }
}

/// A node that waits for the producers of `unmet`, and was itself wanted for its output `wanted`.
struct WaitingNode {
  size_t position;
  std::string_view wanted;
  Names unmet;
};

/// `path` leads from the node that gives `name` to one that reads it.
[[noreturn]] void fail_on_cycle(std::string_view name, const std::vector<WaitingNode>& path) {
  constexpr size_t kMostShown = 8;
  Texts steps;
  for (size_t i = 1; i < std::min(path.size(), kMostShown); ++i) steps.push_back(quote(path[i].wanted));
  if (path.size() > kMostShown) steps.emplace_back("others");
  steps.push_back(quote(name));
  fail_file("the nodes form a cycle: {} needs {}", quote(name), join(steps, ", which needs "));
}

}  // namespace

std::vector<const NodeMessage*> in_running_order(const std::vector<NodeMessage>& nodes,
                                                 const std::function<bool(std::string_view)>& exists) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t position = 0; position < nodes.size(); ++position) {
    for (const std::string_view name : nodes[position].outputs) {
      if (!name.empty() && !exists(name)) producers.emplace(name, position);
    }
  }

  enum class State : uint8_t { New, Waiting, Placed };
  std::vector<State> states(nodes.size(), State::New);
  std::vector<WaitingNode> path;  // not the call stack, since a chain may be as long as the graph
  const auto enter = [&](size_t position, std::string_view wanted) {
    states[position] = State::Waiting;
    add_names_read(nodes[position], 0, path.emplace_back(WaitingNode{position, wanted, {}}).unmet);
  };
  std::vector<const NodeMessage*> ordered;
  for (size_t first = 0; first < nodes.size(); ++first) {
    if (states[first] == State::New) enter(first, {});
    while (!path.empty()) {
      WaitingNode& last = path.back();
      if (last.unmet.empty()) {
        states[last.position] = State::Placed;
        ordered.push_back(&nodes[last.position]);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(last.unmet.back());
      last.unmet.pop_back();
      if (producer == producers.end()) continue;
      const auto [name, position] = *producer;
      if (states[position] == State::Waiting)
        fail_on_cycle(name, {std::ranges::find(path, position, &WaitingNode::position), path.end()});
      if (states[position] == State::New) enter(position, name);
    }
  }
  return ordered;
}

}  // namespace graphrun::onnx
