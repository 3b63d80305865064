// Rows of odd length, as of a vocabulary of 50,257, start anywhere within a vector. The body of each is still
// read in whole vectors, from its first aligned element on, and only its two edges by single elements.
#pragma once

#include <optional>

#include "codegen/cuda/schedule.h"

namespace graphrun::codegen::cuda {

struct RaggedRows {
  Kernel body;            // with the whole's expressions, over a shorter row
  LoopSchedule schedule;  // of that
  Index skipped;          // the elements before it, which differ from row to row
};

/// Nothing unless the rows are long, and `narrow` would read them in less than vectors.
std::optional<RaggedRows> as_ragged_rows(const Kernel& kernel, const LoopSchedule& narrow,
                                         const Hardware& hardware);

}  // namespace graphrun::codegen::cuda
