#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "serialization/bytes.h"

namespace graphrun::samediff {

struct ManifestEntry {
  std::string name;
  uint64_t offset = 0;  // in the file
  uint64_t size = 0;
};

/// The manifest of an SDNB file: a LinkedHashMap<String, Pair<Long, Long>> in Java's object serialization.
std::vector<ManifestEntry> parse_manifest(const SharedBytes& bytes);

}  // namespace graphrun::samediff
