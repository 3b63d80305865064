// The format asks for nodes in an order in which they can run, but tools that edit a graph append theirs.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// Each node after those whose outputs it or its subgraphs read, and otherwise in the order of the file.
/// `exists` tells the names that are there before any of the nodes. Fails on a cycle, naming its values.
std::vector<const NodeMessage*> in_running_order(const std::vector<NodeMessage>& nodes,
                                                 const std::function<bool(std::string_view)>& exists);

}  // namespace graphrun::onnx
