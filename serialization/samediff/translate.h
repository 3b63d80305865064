#pragma once

#include <string_view>

#include "graph/graph.h"
#include "serialization/samediff/source_graph.h"

namespace graphrun::samediff {

/// Every variable keeps its name. What cannot be translated becomes an unsupported node.
Graph translate(SourceGraph source, std::string_view container);

}  // namespace graphrun::samediff
