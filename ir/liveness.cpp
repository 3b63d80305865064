#include "ir/liveness.h"

#include <algorithm>

namespace graphrun::ir {

Liveness::Liveness(const Graph& graph, const Region& region, std::span<const ValueId> fed) {
  std::unordered_map<ValueId, size_t> firsts;  // 0 for what comes from outside
  for (size_t position = 0; position < region.nodes.size(); ++position) {
    for (const ValueId id : values_read(region.nodes[position])) last_reads_[id] = position;
    for (const ValueId id : region.nodes[position].outputs) firsts[id] = position + 1;
  }
  for (const ValueId id : region.results) last_reads_[id] = region.nodes.size();

  for (const auto& [id, last] : last_reads_) {
    const ValueKind kind = graph.values[id].kind;
    const bool is_weight = kind == ValueKind::Constant || kind == ValueKind::Variable;
    if (!is_weight || std::ranges::find(fed, id) != fed.end()) tree_.push_back({id, firsts[id], last});
  }
  std::ranges::sort(tree_, {}, &Span::first);
  fill_in_furthest(tree_);
}

size_t Liveness::fill_in_furthest(std::span<Span> tree) {
  if (tree.empty()) return 0;
  const size_t middle = tree.size() / 2;
  return tree[middle].furthest = std::max({tree[middle].last, fill_in_furthest(tree.first(middle)),
                                           fill_in_furthest(tree.subspan(middle + 1))});
}

void Liveness::collect(std::span<const Span> tree, size_t position, std::vector<ValueId>& live) {
  const size_t middle = tree.size() / 2;
  if (tree.empty() || tree[middle].furthest < position) return;
  collect(tree.first(middle), position, live);
  if (tree[middle].first > position) return;
  if (tree[middle].last >= position) live.push_back(tree[middle].value);
  collect(tree.subspan(middle + 1), position, live);
}

bool Liveness::is_needed_from(ValueId value, size_t position) const {
  const auto found = last_reads_.find(value);
  return found != last_reads_.end() && found->second >= position;
}

std::vector<ValueId> Liveness::live_at(size_t position) const {
  std::vector<ValueId> live;
  collect(tree_, position, live);
  std::ranges::sort(live);
  return live;
}

}  // namespace graphrun::ir
