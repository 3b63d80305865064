#include "serialization/samediff/lists.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "graph/limits.h"

namespace graphrun::samediff {
namespace {

enum class Access { Create, Write, Read };

struct ListOp {
  std::string_view name;
  std::string_view older_name;
  Access access;
  size_t inputs;  // without the flow
};

constexpr ListOp kListOps[] = {
    {"create_list", "tensorarrayv3", Access::Create, 0},
    {"write_list", "tensorarraywritev3", Access::Write, 3},
    {"scatter_list", "tensorarrayscatterv3", Access::Write, 3},
    {"split_list", "tensorarraysplitv3", Access::Write, 3},
    {"read_list", "tensorarrayreadv3", Access::Read, 2},
    {"gather_list", "tensorarraygatherv3", Access::Read, 2},
    {"stack_list", "tensorarrayconcatv3", Access::Read, 1},
    {"size_list", "tensorarraysizev3", Access::Read, 1},
};

const ListOp* find_list_op(const SourceNode& node) {
  for (const ListOp& op : kListOps) {
    const bool complete = node.inputs.size() >= op.inputs && !node.outputs.empty();
    if ((node.op == op.name || node.op == op.older_name) && node.role == Role::Custom && complete) return &op;
  }
  return nullptr;
}

bool accesses(const SourceNode& node, Access access) {
  const ListOp* op = find_list_op(node);
  return op != nullptr && op->access == access;
}

class ListThreading {
 public:
  ListThreading(SourceGraph& graph, const Dataflow& flow)
      : graph_(graph),
        flow_(flow),
        handles_(graph.variables.size(), kNone),
        sources_(graph.variables.size()) {
    std::iota(sources_.begin(), sources_.end(), 0);
  }

  std::vector<bool> run() {
    // Each pass carries what it found to the start of one more loop.
    for (int64_t pass = 0; pass <= limits::kNesting && trace_handles(); ++pass) continue;
    for (SourceNode& node : graph_.nodes) {
      if (const ListOp* op = find_list_op(node)) {
        thread(node, *op);
      } else if (node.role == Role::Loop) {
        start_lists(node);
      } else {
        note_escapes(node);
      }
    }
    for (SourceNode& node : graph_.nodes) {
      if (accesses(node, Access::Read)) finish_read(node);
    }
    std::vector<bool> is_list;
    for (const VariableId handle : handles_) is_list.push_back(handle != kNone);
    return is_list;
  }

 private:
  /// Whether anything new was found.
  bool trace_handles() {
    bool changed = false;
    const auto pass_on = [&](VariableId handle, VariableId to) {
      if (handle == kNone || handles_[to] != kNone) return;
      handles_[to] = handle;
      changed = true;
    };
    for (const SourceNode& node : graph_.nodes) {
      for (const VariableId output : node.outputs) {
        if (accesses(node, Access::Create)) {
          sources_[output] = node.outputs[0];
          pass_on(node.outputs[0], output);
        }
        if (is_plumbing(node)) sources_[output] = sources_[node.inputs[0]];
        if (is_plumbing(node) || accesses(node, Access::Write)) pass_on(handles_[node.inputs[0]], output);
        if (node.role != Role::Merge) continue;
        for (const VariableId input : node.inputs) pass_on(handles_[input], output);
      }
      if (node.role != Role::Loop) continue;
      for (size_t k = 0; const LoopVariable& variable : loop_variables(node)) {
        pass_on(handles_[variable.next], variable.state);
        pass_on(handles_[variable.initial], variable.state);
        pass_on(handles_[variable.state], node.outputs[k++]);
      }
    }
    return changed;
  }

  const SourceNode* write_behind(VariableId id) const {
    const int32_t producer = flow_.producers[sources_[id]];
    return producer != kNone && accesses(graph_.nodes[producer], Access::Write) ? &graph_.nodes[producer]
                                                                                : nullptr;
  }

  /// Whether the list `later` has every write of the list `earlier`.
  bool includes(VariableId later, VariableId earlier) const {
    if (sources_[earlier] == handles_[earlier]) return true;
    while (flow_.producers[sources_[later]] > flow_.producers[sources_[earlier]]) {
      const SourceNode* write = write_behind(later);
      if (write == nullptr) return false;
      later = write->inputs[0];
    }
    return sources_[later] == sources_[earlier];
  }

  void thread(SourceNode& node, const ListOp& op) {
    node.op = op.name;
    node.integers.clear();
    VariableIds orderings = node.waits_for;
    orderings.insert(orderings.end(), node.inputs.begin() + static_cast<int64_t>(op.inputs),
                     node.inputs.end());
    node.inputs.resize(op.inputs);  // also drops the size of a new array, which grows anyway
    if (op.access == Access::Create) return;

    VariableId& list = node.inputs[0];
    const VariableId handle = handles_[list];
    if (handle == kNone) {
      node.problem = "a tensor array whose creation cannot be traced";
      return;
    }
    for (const VariableId other : orderings) {
      if (handles_[other] != handle) {
        note_escape(other);
      } else if (includes(other, list)) {
        list = other;
      } else if (!includes(list, other)) {
        unordered_.insert(handle);
      }
    }
    if (op.access != Access::Write) return;
    first_values_.emplace(handle, node.inputs[op.name == "split_list" ? 1 : 2]);
    // In a loop, the list must come from the iteration before, unless it is made anew in each.
    for (const Condition condition : flow_.guards[node.outputs[0]]) {
      if (condition.kind != Condition::Kind::InLoop) continue;
      if (!implies(flow_.guards[sources_[list]], {condition})) unordered_.insert(handle);
    }
  }

  /// Java accepts any value as the first flow.
  void start_lists(SourceNode& loop) {
    for (size_t k = 0; const LoopVariable& variable : loop_variables(loop)) {
      const VariableId handle = handles_[variable.state];
      if (handle != kNone && handles_[variable.initial] == kNone) set_loop_initial(loop, k, handle);
      ++k;
    }
  }

  /// A write that orders something other than an access to its own array may be relied on in ways not seen
  /// here.
  void note_escape(VariableId id) {
    if (write_behind(id) != nullptr) unordered_.insert(handles_[id]);
  }

  void note_escapes(const SourceNode& node) {
    for (const VariableId id : node.waits_for) note_escape(id);
    if (node.role != Role::Custom && node.role != Role::Legacy) return;
    for (const VariableId id : node.inputs) note_escape(id);
  }

  void finish_read(SourceNode& node) {
    const VariableId handle = handles_[node.inputs[0]];
    if (unordered_.contains(handle))
      node.problem = "a tensor array whose writes are not chained by their flow";
    if (node.op == "size_list" || !first_values_.contains(handle)) return;
    // M2.1 declares what is read as bool.
    graph_.variables[node.outputs[0]].dtype = graph_.variables[first_values_.at(handle)].dtype;
  }

  SourceGraph& graph_;
  const Dataflow& flow_;
  VariableIds handles_;  // by variable: output 0 of the node that created the array, or kNone
  VariableIds sources_;  // by variable: what it is, past any plumbing
  std::unordered_set<VariableId> unordered_;
  std::unordered_map<VariableId, VariableId> first_values_;
};

}  // namespace

std::vector<bool> thread_lists(SourceGraph& graph, const Dataflow& flow) {
  return ListThreading(graph, flow).run();
}

}  // namespace graphrun::samediff
