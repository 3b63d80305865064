#pragma once

#include <vector>

#include "serialization/samediff/dataflow.h"

namespace graphrun::samediff {

/// The outputs of a graph that declares none: where its computation ends, once the loss and everything that
/// needs a label are set aside. If that leaves nothing, where it ends with them.
VariableIds find_predictions(const SourceGraph& graph, const Dataflow& flow,
                             const std::vector<bool>& is_list);

}  // namespace graphrun::samediff
