// Neighbouring steps that run together, a band of rows at a time, so that what one hands to the next stays in
// the core's own cache.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codegen/cpu/isa.h"
#include "graph/shape.h"

namespace graphrun::codegen::cpu {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

/// A head's result in row-major order, cut into slices that can be computed apart.
struct Slicing {
  int64_t count = 0;
  int64_t elements = 0;      // of each; the last may have fewer
  int64_t weight_bytes = 0;  // which every slice reads
  int64_t cycles = 0;
  bool reads_in_order = false;  // later slices read later parts of the first operand, where it lies

  /// The elements of the first operand that these slices read, if they read in order.
  std::function<Range(Range slices)> elements_read;
};

/// A step whose first operand is the result of the step before.
struct BandedStep {
  Slicing slicing;
  int64_t input_offset = 0;   // of that operand within that result
  int64_t element_bytes = 0;  // of its own result

  int64_t slice_bytes() const { return slicing.elements * element_bytes; }
};

struct BandSchedule {
  std::vector<BandedStep> steps;
  int64_t bands = 0;
  int64_t cycles = 0;
  Integers window_bytes;  // for each step but the last, the most of its result that one band reads

  /// The slices of the last step that make up a band.
  Range band(int64_t number) const;

  /// The slices of the step before `step` that these read.
  Range slices_read(size_t step, Range slices) const;
};

/// As few bands as fit the cache. Nothing if the steps are better apart.
std::optional<BandSchedule> schedule_bands(std::vector<BandedStep> steps, const Machine& machine);

}  // namespace graphrun::codegen::cpu
