#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "serialization/bytes.h"
#include "serialization/samediff/source_graph.h"

namespace graphrun::samediff {

/// The large arrays that an SDNB file keeps after its FlatGraph.
struct Blobs {
  SharedBytes area;  // ends where the last blob ends
  std::unordered_map<std::string, SharedBytes> by_name;
};

/// Verifies and decodes a FlatGraph. `blobs` is null for a bare one. A constant or variable may still lack
/// its data, which another shard then has.
SourceGraph parse_flat_graph(const SharedBytes& bytes, const Blobs* blobs);

/// SameDiff's number for a dtype. Nothing for strings and the others that graphrun lacks.
std::optional<DType> dtype_from_code(int64_t code);
int8_t code_of(DType dtype);

}  // namespace graphrun::samediff
