#pragma once

#include <vector>

#include "graph/graph.h"
#include "ir/function.h"

namespace graphrun::test {

/// The unoptimised function of each stage that a run with these inputs goes through.
std::vector<ir::Function> stages_of(const Graph& graph, const std::vector<NamedTensor>& inputs);

/// The first of those, without the run, which takes the interpreter seconds for a large layer. An input
/// that is not given has its declared shape.
ir::Function first_stage_of(const Graph& graph, const std::vector<NamedTensor>& inputs);

/// The same with a symbol for each axis but the last of its one input.
ir::Function first_stage_of_any_size(const Graph& graph, const NamedTensor& image);

}  // namespace graphrun::test
