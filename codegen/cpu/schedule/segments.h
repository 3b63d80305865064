// The lines of a concat or of a padding are cut where their bounds lie, so that no piece needs a mask.
#pragma once

#include <optional>
#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

struct Segment {
  int64_t begin = 0;
  std::optional<int64_t> end;     // nothing for that of the line
  int64_t granule = 1;            // which divides its share of any item
  bool goes_by_elements = false;  // it is too short for a vector
  std::vector<int> passed_checks;
  std::vector<int> failed_checks;
  std::optional<int> copied_load;  // if the segment is long, and only stores what that reads
};

/// Of a map's lines along `axis`, in items of `item_length`. None unless that gains something.
std::vector<Segment> find_segments(const Kernel& kernel, int axis, int64_t item_length, int lanes);

}  // namespace graphrun::codegen::cpu
