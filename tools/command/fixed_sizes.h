#pragma once

#include <optional>

#include "graph/graph.h"
#include "tools/command/arguments.h"

namespace graphrun::command {

/// The nodes for which a plan can serve only one size, found by planning for the shapes of --shape, or else
/// for guessed ones, without compiling. Nothing if the model takes none of those.
std::optional<Texts> find_ops_that_fix_sizes(const Graph& graph, const Arguments& arguments);

}  // namespace graphrun::command
