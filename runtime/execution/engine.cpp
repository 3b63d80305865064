#include "runtime/execution/engine.h"

#include <algorithm>
#include <unordered_set>

#include "graph/error.h"
#include "graph/fork.h"
#include "ir/gradient/targets.h"
#include "ir/ops/registry.h"

namespace graphrun {
namespace {

constexpr size_t kCachedPrograms = 16;

std::string names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  Texts names;
  for (const ValueId id : ids) names.push_back(quote(graph.values[id].name));
  return names.empty() ? "none" : join(names, ", ");
}

/// Fails for a value that a run can neither give nor ask for.
void expect_outside_control_flow(const Graph& graph, const std::vector<ValueId>& ids) {
  std::unordered_set<ValueId> visible;
  for (const Node& node : graph.body.nodes) visible.insert(node.outputs.begin(), node.outputs.end());
  for (const ValueId id : ids) {
    if (graph.values.at(id).kind == ValueKind::Computed && !visible.contains(id))
      fail_argument("{} exists only inside a loop or a branch", quote(graph.values[id].name));
  }
}

Region part_needed(const Graph& graph, const std::optional<ir::KeyedBody>& keyed,
                   std::vector<ValueId> outputs, const std::vector<ValueId>& fed) {
  Region pruned = prune(keyed ? keyed->body : graph.body, outputs, fed);
  const auto reads_key = [&](const Node& node) {
    return std::ranges::count(values_read(node), keyed->key) > 0;
  };
  if (!keyed || std::ranges::none_of(pruned.nodes, reads_key)) return pruned;
  outputs.push_back(keyed->next_key);
  return prune(keyed->body, outputs, fed);
}

}  // namespace

Program::Program(const Graph& graph, const std::optional<ir::KeyedBody>& keyed,
                 const std::vector<ValueId>& outputs, const std::vector<ValueId>& fed)
    : outputs(outputs), fed(fed), body(part_needed(graph, keyed, outputs, fed)), analyzed(graph, body, fed) {}

Engine::Engine(Graph graph, std::shared_ptr<Device> device)
    : graph_(ir::with_watched_targets(std::move(graph))),
      keyed_(ir::with_random_keys(graph_)),
      device_(std::move(device)),
      programs_(kCachedPrograms),
      planner_(graph_, *device_) {
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (!graph_.values[id].name.empty()) named_.emplace(graph_.values[id].name, id);
  }
}

ValueId Engine::find_input(std::string_view name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  fail_argument("there is no input {}; the model's inputs are: {}", quote(name),
                names_of(graph_, graph_.body.parameters));
}

ValueId Engine::find_output(std::string_view name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  fail_argument("there is no value {}; the model's outputs are: {}", quote(name),
                names_of(graph_, graph_.body.results));
}

ir::Constant Engine::weight(ValueId id) {
  const ForkSafeLock lock(weights_mutex_);
  const auto found = weights_.find(id);
  return found != weights_.end()
             ? found->second
             : weights_.emplace(id, ir::Constant::weight(*graph_.values[id].data)).first->second;
}

std::shared_ptr<const Program> Engine::program(const std::vector<ValueId>& outputs,
                                               const std::vector<ValueId>& fed) {
  std::vector<ValueId> key = outputs;
  key.push_back(kNoValue);
  key.insert(key.end(), fed.begin(), fed.end());
  return programs_.get(hash_bytes(key.data(), key.size() * sizeof(ValueId)), [&] {
    expect_outside_control_flow(graph_, outputs);
    expect_outside_control_flow(graph_, fed);
    auto program = std::make_shared<const Program>(graph_, keyed_, outputs, fed);
    ir::check_ops(program->body);
    return program;
  });
}

}  // namespace graphrun
