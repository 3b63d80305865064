// Graphs saved by SameDiff, the automatic differentiation library of Deeplearning4j; see docs/samediff.md.
//
//   containers.cpp   bare FlatGraph, SDNB with its shards, or SDZ  ->  SourceGraph
//   dataflow.cpp     finds the loops, sorts the nodes, and works out under which conditions each one runs
//   lists.cpp        turns tensor arrays, which are written by side effect, into values
//   translate.cpp    emits the Graph with its if and while regions, one op at a time through ops_*.cpp
#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"
#include "serialization/bytes.h"

namespace graphrun {

/// SDNB or SDZ, which have signatures.
bool is_samediff_container(const SharedBytes& bytes);

/// A bare FlatGraph has none, so this only looks at the start of its root table. No ONNX model starts so.
bool is_flat_graph(const SharedBytes& bytes);

/// Shards are looked for beside `origin`.
Graph read_samediff(const SharedBytes& bytes, const std::filesystem::path& origin);

/// The ops that are translated, as Markdown.
std::string samediff_op_reference();

}  // namespace graphrun
