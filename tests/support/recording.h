#pragma once

#include <vector>

#include "graph/graph.h"
#include "ir/function.h"

namespace graphrun::test {

/// The unoptimised function of each stage that a run with these inputs goes through.
std::vector<ir::Function> stages_of(const Graph& graph, const std::vector<NamedTensor>& inputs);

}  // namespace graphrun::test
