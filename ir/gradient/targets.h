#pragma once

#include <set>
#include <string_view>

#include "graph/graph.h"

namespace graphrun::ir {

inline constexpr std::string_view kGradientOp = "gradient";
inline constexpr std::string_view kWatchOp = "watch";

/// Adds the values that the node, or one within it, takes a gradient with respect to.
void find_targets(const Node& node, std::set<ValueId>& targets);

/// Sends every use of a value that a gradient is taken with respect to through a `watch` node. Lowering would
/// otherwise merge that value with equal ones, as it does two biases that start as zeros.
Graph with_watched_targets(Graph graph);

}  // namespace graphrun::ir
