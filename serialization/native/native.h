// graphrun's own model format; see docs/file-format.md.
#pragma once

#include <cstdint>

#include "graph/graph.h"
#include "serialization/atomic_file.h"
#include "serialization/bytes.h"

namespace graphrun {

inline constexpr uint32_t kNativeVersion = 1;

/// The weights start at a multiple of this in the file, and so does each tensor at least this large.
inline constexpr int64_t kWeightAlignment = 64;

bool is_native_model(const SharedBytes& bytes);
Graph read_native_model(const SharedBytes& bytes);
void write_native_model(const Graph& graph, AtomicFile& file);

}  // namespace graphrun
