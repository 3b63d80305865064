#pragma once

#include <map>
#include <memory>
#include <span>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"
#include "ir/liveness.h"

namespace graphrun {

/// A region with the analyses that running it needs.
struct AnalyzedRegion {
  AnalyzedRegion(const Graph& graph, const Region& region, std::span<const ValueId> fed);

  const Region& region;
  const uint64_t id;  // unique in the process
  const ir::Liveness liveness;
  std::unordered_set<ValueId> locals;                                    // the values that the region defines
  std::map<size_t, std::vector<std::unique_ptr<AnalyzedRegion>>> inner;  // by the position of their node

  /// A gradient cannot cross from one stage to the next, so its region has exact sizes and no loops.
  bool takes_gradients = false;
};

}  // namespace graphrun
