#pragma once

#include <map>

#include "graph/graph.h"

namespace graphrun {

/// The names that the op `labelled` gave to default outputs, or to what they are copies of.
std::map<ValueId, Texts> labels_of_outputs(const Graph& graph);

}  // namespace graphrun
