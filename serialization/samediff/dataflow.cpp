#include "serialization/samediff/dataflow.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <queue>
#include <string>
#include <unordered_map>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::samediff {
namespace {

std::vector<int32_t> find_producers(const SourceGraph& graph) {
  std::vector<int32_t> producers(graph.variables.size(), kNone);
  for (int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const VariableId id : graph.nodes[index].outputs) producers[id] = index;
  }
  return producers;
}

class LoopRecovery {
 public:
  explicit LoopRecovery(SourceGraph& graph) : graph_(graph), producers_(find_producers(graph)) {}

  /// Gives the loop of each state, as the loop's first state.
  std::unordered_map<VariableId, VariableId> run() {
    for (SourceNode& node : graph_.nodes) {
      if (node.role == Role::Merge) try_make_state(node);
    }
    for (SourceNode& node : graph_.nodes) {
      if (node.role == Role::Exit) attach_exit(node);
    }
    for (auto& [frame, loop] : loops_) {
      if (loop.inputs[0] != kNone) graph_.nodes.push_back(std::move(loop));  // else nothing leaves it
    }
    return std::move(first_states_);
  }

 private:
  SourceNode* producer(VariableId id, Role role) {
    const int32_t index = id < std::ssize(producers_) ? producers_[id] : kNone;
    return index != kNone && graph_.nodes[index].role == role ? &graph_.nodes[index] : nullptr;
  }

  void try_make_state(SourceNode& merge) {
    const VariableId state = merge.outputs[0];
    if (producer(merge.inputs[0], Role::NextIteration) != nullptr)
      std::swap(merge.inputs[0], merge.inputs[1]);
    const SourceNode* enter = producer(merge.inputs[0], Role::Enter);
    if (merge.inputs[1] == state) {
      first_states_[state] = state;  // the idle counter that M2.1 adds: a loop of its own that nothing leaves
    } else if (enter != nullptr && producer(merge.inputs[1], Role::NextIteration) != nullptr) {
      const SourceNode empty{.name = enter->frame, .op = "while", .role = Role::Loop, .inputs = {kNone}};
      SourceNode& loop = loops_.try_emplace(enter->frame, empty).first->second;
      loop.inputs.insert(loop.inputs.end(), {merge.inputs[0], state, merge.inputs[1]});
      loop.outputs.push_back(graph_.add({.dtype = graph_.variables[state].dtype}));
      first_states_[state] = loop.inputs[2];
      results_[state] = {&loop, loop.outputs.back()};
    } else {
      return;
    }
    merge.role = Role::LoopState;
    merge.inputs.clear();
    merge.waits_for.clear();
  }

  void attach_exit(SourceNode& exit) {
    const SourceNode* test = producer(exit.inputs[0], Role::Switch);
    if (test == nullptr || test->outputs[0] != exit.inputs[0] || !results_.contains(test->inputs[0])) {
      fail_file("node {} (exit) does not take the final value of a loop variable", quote(exit.name));
    }
    const auto [loop, result] = results_.at(test->inputs[0]);
    if (loop->inputs[0] != kNone && loop->inputs[0] != test->inputs[1]) {
      fail_file("loop {} has more than one predicate", quote(loop->name));
    }
    loop->inputs[0] = test->inputs[1];
    exit.role = Role::Forward;
    exit.inputs = {result};
  }

  SourceGraph& graph_;
  std::vector<int32_t> producers_;
  std::map<std::string, SourceNode> loops_;
  std::unordered_map<VariableId, VariableId> first_states_;
  std::unordered_map<VariableId, std::pair<SourceNode*, VariableId>> results_;
};

/// Keeps the order of the file wherever the dependencies allow it.
void sort_nodes(SourceGraph& graph) {
  const std::vector<int32_t> producers = find_producers(graph);
  std::vector<std::vector<int32_t>> followers(graph.nodes.size());
  std::vector<int64_t> awaited(graph.nodes.size());
  std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> ready;
  for (int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const VariableIds* ids : {&graph.nodes[index].inputs, &graph.nodes[index].waits_for}) {
      for (const VariableId id : *ids) {
        if (producers[id] == kNone) continue;
        followers[producers[id]].push_back(index);
        ++awaited[index];
      }
    }
    if (awaited[index] == 0) ready.push(index);
  }
  std::vector<SourceNode> sorted;
  while (!ready.empty()) {
    const int32_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[index]));
    for (const int32_t follower : followers[index]) {
      if (--awaited[follower] == 0) ready.push(follower);
    }
  }
  for (size_t index = 0; index < awaited.size(); ++index) {
    if (awaited[index] > 0)
      fail_file("node {} depends on a cycle that is not a loop", quote(graph.nodes[index].name));
  }
  graph.nodes = std::move(sorted);
}

void forget(Guard& guard, VariableId predicate) {
  std::erase_if(guard, [&](Condition each) {
    return each.subject == predicate && each.kind != Condition::Kind::InLoop;
  });
}

/// Finds the predicate that tells the inputs of a merge apart, and takes it out of the merge's guard.
void resolve_merge(SourceNode& merge, Guard& guard, const Dataflow& flow) {
  using enum Condition::Kind;
  for (const Condition condition : flow.guards[merge.inputs[0]]) {
    const Condition opposite{condition.subject, condition.kind == IsTrue ? IsFalse : IsTrue};
    if (condition.kind == InLoop || !std::ranges::binary_search(flow.guards[merge.inputs[1]], opposite))
      continue;
    if (condition.kind == IsFalse) std::swap(merge.inputs[0], merge.inputs[1]);
    merge.inputs.push_back(condition.subject);
    forget(guard, condition.subject);
    return;
  }
  merge.problem =
      "a conditional whose merge can find both inputs live, because the file does not tie the constants of a "
      "branch to its condition";
  // The merge exists at least whenever what its inputs have in common holds.
  guard.clear();
  std::ranges::set_intersection(flow.guards[merge.inputs[0]], flow.guards[merge.inputs[1]],
                                std::back_inserter(guard));
  merge.inputs.clear();
}

}  // namespace

Guard united(const Guard& a, const Guard& b) {
  Guard both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  // Each level of nesting is a branch, or a loop and its predicate.
  if (std::ssize(both) > 2 * limits::kNesting) {
    fail_file("control flow nests deeper than the limit of {}", limits::kNesting);
  }
  return both;
}

bool implies(const Guard& assumed, const Guard& guard) { return std::ranges::includes(assumed, guard); }

std::vector<LoopVariable> loop_variables(const SourceNode& loop) {
  std::vector<LoopVariable> variables;
  for (size_t i = 1; i < loop.inputs.size(); i += 3) {
    variables.push_back({loop.inputs[i], loop.inputs[i + 1], loop.inputs[i + 2]});
  }
  return variables;
}

void set_loop_initial(SourceNode& loop, size_t variable, VariableId initial) {
  loop.inputs[1 + 3 * variable] = initial;
}

bool is_plumbing(const SourceNode& node) {
  return node.role == Role::Forward || node.role == Role::Enter || node.role == Role::NextIteration ||
         node.role == Role::Switch;
}

Dataflow analyze_dataflow(SourceGraph& graph) {
  using enum Condition::Kind;
  const std::unordered_map<VariableId, VariableId> first_states = LoopRecovery(graph).run();
  sort_nodes(graph);

  Dataflow flow{.producers = find_producers(graph), .guards = std::vector<Guard>(graph.variables.size())};
  flow.originals.resize(graph.variables.size());
  std::iota(flow.originals.begin(), flow.originals.end(), 0);
  for (SourceNode& node : graph.nodes) {
    Guard guard;
    for (const VariableId id : node.inputs) guard = united(guard, flow.guards[id]);
    for (const VariableId id : node.waits_for) guard = united(guard, flow.guards[id]);

    if (node.role == Role::Forward) flow.originals[node.outputs[0]] = flow.originals[node.inputs[0]];
    if (node.role == Role::Merge) resolve_merge(node, guard, flow);
    if (node.role == Role::LoopState) guard = {{first_states.at(node.outputs[0]), InLoop}};
    if (node.role == Role::Loop) {
      forget(guard, flow.originals[node.inputs[0]]);
      std::erase(guard, Condition{loop_variables(node)[0].state, InLoop});
    }
    for (const VariableId id : node.outputs) flow.guards[id] = guard;
    if (node.role == Role::Switch) {
      flow.guards[node.outputs[0]] = united(guard, {{flow.originals[node.inputs[1]], IsFalse}});
      flow.guards[node.outputs[1]] = united(guard, {{flow.originals[node.inputs[1]], IsTrue}});
    }
    flow.node_guards.push_back(std::move(guard));
  }
  return flow;
}

}  // namespace graphrun::samediff
