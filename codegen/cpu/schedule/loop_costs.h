// The ways in which a kernel's accesses can be laid on vectors, and what they cost in vector instructions.
#pragma once

#include <algorithm>

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {

inline constexpr int64_t kLoadCost = 2;
inline constexpr int64_t kShortestTransposed = 8;
inline constexpr int64_t kLongestShuffledStride = 4;

/// Wide registers make shuffles worth it while each holds two of the elements.
inline int64_t longest_shuffled_stride(int lanes) {
  return std::max<int64_t>(kLongestShuffledStride, lanes / 2);
}

int64_t cost_of(const Expr& expr);

/// Whether the lanes are neighbours, or all the same.
bool moves_in_order(const Kernel& kernel, const Index& index, int axis, int lanes);

// See the members of LoopSchedule that these decide.
bool can_interleave(const Kernel& kernel, int axis);
bool may_unroll_rows(const Kernel& kernel);
bool can_batch_rows(const Kernel& kernel, int lanes);

/// Those that cross `vector_axis`.
std::vector<int> loads_contiguous_along(const Kernel& kernel, int axis, int vector_axis);

/// Whether a short axis fills the gaps between the lanes of those loads, as the colours of an image do.
bool fills_gaps(const Kernel& kernel, int axis, int vector_axis);

/// The axis along which a map's tiles would take the most loads.
std::optional<int> find_tile_axis(const Kernel& kernel, int along);

/// The same two for a map that moves whole runs of an interleaved last axis, as in transposing an image.
std::vector<int> loads_of_runs_along(const Kernel& kernel, int axis, int vector_axis);
std::optional<int> find_axis_of_runs(const Kernel& kernel, int along, int lanes);

// With vectors along `axis`. Both are for one point.
double cost_per_point(const Kernel& kernel, int axis, int lanes);
double cost_in_planes(const Kernel& kernel, const std::vector<Plane>& planes, int axis, int lanes);

int cheapest_axis(const Kernel& kernel, int lanes);

}  // namespace graphrun::codegen::cpu
