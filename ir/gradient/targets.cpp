#include "ir/gradient/targets.h"

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace graphrun::ir {
namespace {

using Renaming = std::map<ValueId, ValueId>;

void rename_reads(Node& node, const Renaming& renaming) {
  const auto rename = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = renaming.contains(id) ? renaming.at(id) : id;
  };
  rename(node.inputs);
  for (Region& region : node.regions) {
    for (Node& inner : region.nodes) rename_reads(inner, renaming);
    rename(region.results);
  }
}

/// Watches each target just before the first node that reads it, in the outermost region that sees it.
void watch_in(Region& region, std::vector<ValueInfo>& values, std::set<ValueId>& unwatched) {
  Renaming renaming;
  for (Node& node : std::exchange(region.nodes, {})) {
    for (const ValueId id : values_read(node)) {
      if (unwatched.erase(id) == 0) continue;
      const auto watched = static_cast<ValueId>(values.size());
      region.nodes.push_back({std::string(kWatchOp), values[id].name, {id}, {watched}, {{"id", id}}});
      values.emplace_back();
      renaming.emplace(id, watched);
    }
    rename_reads(node, renaming);
    for (Region& inner : node.regions) watch_in(inner, values, unwatched);
    region.nodes.push_back(std::move(node));
  }
}

}  // namespace

void find_targets(const Node& node, std::set<ValueId>& targets) {
  if (node.op == kGradientOp && !node.inputs.empty())
    targets.insert(node.inputs.begin() + 1, node.inputs.end());
  for (const Region& region : node.regions) {
    for (const Node& inner : region.nodes) find_targets(inner, targets);
  }
}

Graph with_watched_targets(Graph graph) {
  std::set<ValueId> targets;
  for (const Node& node : graph.body.nodes) find_targets(node, targets);
  if (!targets.empty()) watch_in(graph.body, graph.values, targets);
  return graph;
}

}  // namespace graphrun::ir
