#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace graphrun::ir {

/// Which values of a region are still needed at each of its nodes.
class Liveness {
 public:
  /// Constants and variables in `fed` count as inputs.
  Liveness(const Graph& graph, const Region& region, std::span<const ValueId> fed = {});

  /// Whether the node at `position`, a later one or the region's results read the value.
  bool is_needed_from(ValueId value, size_t position) const;

  /// The values from before `position` that are needed from there on, in order. Constants and variables are
  /// left out. Its time goes with the length of the answer, since a region may have a stage for each node.
  std::vector<ValueId> live_at(size_t position) const;

 private:
  struct Span {
    ValueId value = kNoValue;
    size_t first = 0;  // the first position at which the value exists
    size_t last = 0;
    size_t furthest = 0;  // the largest `last` in its subtree
  };

  static size_t fill_in_furthest(std::span<Span> tree);
  static void collect(std::span<const Span> tree, size_t position, std::vector<ValueId>& live);

  std::unordered_map<ValueId, size_t> last_reads_;
  std::vector<Span> tree_;  // an interval tree: sorted by `first`, with the root of each part in its middle
};

}  // namespace graphrun::ir
