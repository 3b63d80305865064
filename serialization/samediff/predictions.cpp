#include "serialization/samediff/predictions.h"

#include <algorithm>

namespace graphrun::samediff {
namespace {

/// One flag for each variable.
using Marks = std::vector<bool>;

bool any_marked(const Marks& marks, const VariableIds& ids) {
  return std::ranges::any_of(ids, [&](VariableId id) { return marks[id]; });
}

void mark(Marks& marks, const VariableIds& ids) {
  for (const VariableId id : ids) marks[id] = true;
}

Marks of_kind(const SourceGraph& graph, ValueKind kind) {
  Marks marks;
  for (const SourceVariable& variable : graph.variables) marks.push_back(variable.kind == kind);
  return marks;
}

Marks with_descendants(const SourceGraph& graph, Marks marks) {
  for (const SourceNode& node : graph.nodes) {
    if (any_marked(marks, node.inputs)) mark(marks, node.outputs);
  }
  return marks;
}

Marks with_ancestors(const SourceGraph& graph, Marks marks) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (any_marked(marks, node->outputs)) mark(marks, node->inputs);
  }
  return marks;
}

bool is_loss_op(const SourceNode& node) {
  return node.op.ends_with("_loss") || node.op.ends_with("_with_logits");
}

/// The losses, the labels, and all that follows from either. A label is an input that leads to a loss, but
/// neither through a trained weight nor as the predictions of a loss op.
Marks find_training_part(const SourceGraph& graph) {
  const Marks weights = of_kind(graph, ValueKind::Variable);
  Marks losses(graph.variables.size());
  Marks predicted(graph.variables.size());
  mark(losses, graph.losses);
  for (const SourceNode& node : graph.nodes) {
    if (is_loss_op(node) && !node.inputs.empty()) {
      mark(losses, node.outputs);
      predicted[node.op.starts_with("sparse_") ? node.inputs.back() : node.inputs[0]] = true;
    } else if (any_marked(weights, node.inputs)) {
      mark(predicted, node.outputs);
    }
  }
  const Marks before_loss = with_ancestors(graph, losses);
  const Marks before_prediction = with_ancestors(graph, predicted);
  const Marks inputs = of_kind(graph, ValueKind::Placeholder);
  for (size_t id = 0; id < inputs.size(); ++id) {
    if (inputs[id] && before_loss[id] && !before_prediction[id]) losses[id] = true;
  }
  return with_descendants(graph, losses);
}

/// The outputs of the nodes of which no output is used, when the variables `set_aside` do not count.
VariableIds find_ends(const SourceGraph& graph, const Dataflow& flow, const Marks& set_aside) {
  Marks used(graph.variables.size());
  for (const SourceNode& node : graph.nodes) {
    if (any_marked(set_aside, node.outputs)) continue;
    mark(used, node.inputs);
    mark(used, node.waits_for);
  }
  // A loop is used as soon as one of its exits is.
  Marks used_loops(graph.nodes.size());
  const auto loop_of = [&](const SourceNode& node) {
    return node.role == Role::Forward && node.op == "exit" ? flow.producers[node.inputs[0]] : kNone;
  };
  for (const SourceNode& node : graph.nodes) {
    if (loop_of(node) != kNone && any_marked(used, node.outputs)) used_loops[loop_of(node)] = true;
  }

  VariableIds ends;
  for (const SourceNode& node : graph.nodes) {
    const bool gives_no_result =
        node.op == "noop" || node.op == "Assert" || node.role == Role::Loop || node.role == Role::Enter;
    if (gives_no_result || any_marked(used, node.outputs) || any_marked(set_aside, node.outputs)) continue;
    if (loop_of(node) != kNone && used_loops[loop_of(node)]) continue;
    ends.insert(ends.end(), node.outputs.begin(), node.outputs.end());
  }
  return ends;
}

}  // namespace

VariableIds find_predictions(const SourceGraph& graph, const Dataflow& flow,
                             const std::vector<bool>& is_list) {
  const auto tensors_among = [&](VariableIds ids) {
    std::erase_if(ids, [&](VariableId id) { return is_list[id] || !flow.guards[id].empty(); });
    return ids;
  };
  const VariableIds ends = tensors_among(find_ends(graph, flow, Marks(graph.variables.size())));
  VariableIds predictions = tensors_among(find_ends(graph, flow, find_training_part(graph)));

  // What only the loss used and no input affects is a penalty on the weights.
  Marks is_kept = with_descendants(graph, of_kind(graph, ValueKind::Placeholder));
  mark(is_kept, ends);
  std::erase_if(predictions, [&](VariableId id) { return !is_kept[id]; });
  return predictions.empty() ? ends : predictions;
}

}  // namespace graphrun::samediff
