// The way back from IR to a graph, so that a piece of a compiled model can be saved as a model of its own.
#pragma once

#include "graph/graph.h"
#include "ir/function.h"

namespace graphrun::ir {

/// A graph with the inputs x0, x1, ... and the outputs y0, y1, ..., whose nodes are named for their origins.
/// Checks are left out: each gives its condition.
Graph raise_to_graph(const Function& function);

}  // namespace graphrun::ir
