// Estimates by which a schedule chooses how finely to cut its work for several threads.
#pragma once

#include <cstdint>

#include "graph/shape.h"

namespace graphrun::codegen::cpu {

/// What one core fetches from beyond its own caches. Server cores manage 5 to 15.
inline constexpr double kFarBytesPerCycle = 8;

/// Of whole vectors.
inline constexpr int kMultiplyAddsPerCycle = 2;

/// The least multiple of `unit` that cuts `extent` into as few parts as `most` would.
int64_t even_block(int64_t extent, int64_t most, int64_t unit);

/// `block`, and the smaller even blocks that are worth trying for this many threads.
Integers finer_blocks(int64_t extent, int64_t block, int64_t unit, int threads);

/// Until the last thread ends, for work of `cycles` in all, in tasks of which the longest takes `longest`.
double cycles_to_finish(double cycles, int64_t tasks, double longest, int threads);

}  // namespace graphrun::codegen::cpu
