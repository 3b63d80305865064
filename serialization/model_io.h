// Model files. Formats are told apart by their bytes, never by extension.
#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "serialization/bytes.h"
#include "serialization/read_options.h"

namespace graphrun {

/// A validated graph, whose weights may share the mapped file. Errors name the file.
Graph read_model(const std::filesystem::path& path, const ReadOptions& options = {});

/// The same from memory; the weights may share `bytes`. Files that the model refers to, such as shards or
/// external weights, are looked for beside `origin`. Without one, such a model is refused.
Graph parse_model(const SharedBytes& bytes, const std::filesystem::path& origin = {},
                  const ReadOptions& options = {});

/// Writes graphrun's own format (docs/file-format.md), replacing the file atomically.
void write_model(const Graph& graph, const std::filesystem::path& path);

}  // namespace graphrun
