// Printed forms of a graph.
#pragma once

#include <string>

#include "graph/graph.h"

namespace graphrun {

/// One line per value or node, with regions indented.
std::string to_text(const Graph& graph);

/// Graphviz source for the top-level nodes.
std::string to_dot(const Graph& graph);

/// A placeholder's declared type: "f32[?,784]", or "f32[...]" if its rank is unknown.
std::string declared_type(const ValueInfo& placeholder);

}  // namespace graphrun
