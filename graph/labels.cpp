#include "graph/labels.h"

namespace graphrun {

std::map<ValueId, Texts> labels_of_outputs(const Graph& graph) {
  std::map<ValueId, const Node*> sources;
  for (const Node& node : graph.body.nodes) {
    if (node.inputs.size() != 1 || node.outputs.size() != 1) continue;
    if (node.op == "labelled") sources[node.outputs[0]] = &node;
    if (node.op == "identity" && sources.contains(node.inputs[0]))
      sources[node.outputs[0]] = sources.at(node.inputs[0]);
  }
  std::map<ValueId, Texts> labels;
  for (const ValueId id : graph.body.results) {
    if (sources.contains(id)) labels[id] = sources.at(id)->attributes.texts("names", {});
  }
  return labels;
}

}  // namespace graphrun
