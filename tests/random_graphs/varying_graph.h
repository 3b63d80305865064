#pragma once

#include <memory>
#include <optional>

#include "ir/symbolic/scope.h"
#include "tests/random_graphs/random_graph.h"

namespace graphrun::test {

/// A random graph in which one or two of its inputs' sizes have become symbols.
struct VaryingGraph {
  RandomGraph graph;
  std::shared_ptr<ir::SizeScope> scope;
  Integers examples;

  /// The static graph that it is for these sizes, with arguments that repeat the original ones.
  RandomGraph at(ir::Sizes sizes) const;
};

/// Nothing if no size can vary.
std::optional<VaryingGraph> with_varying_sizes(const RandomGraph& graph, uint64_t seed);

}  // namespace graphrun::test
