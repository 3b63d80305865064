// The arguments of generated functions. Each takes a pointer to one of these, and returns nothing.
// Offsets and strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graphrun::codegen::cpu {

using EntryPoint = void (*)(const void* call);

/// Work items [begin, end) of a map or reduce kernel.
struct LoopCall {
  void* const* buffers;
  int64_t outer_extent;
  int64_t begin;
  int64_t end;
  std::byte* scratch;
};

/// A column of register tiles: sums[r][c] += left[r][k] * panel[k][c], where a row of the left operand is
/// several runs of `depth` elements, as the taps of a convolution are.
struct TileCall {
  const std::byte* left;
  const int64_t* row_offsets;  // one for each row of each tile
  int64_t tiles;
  const int64_t* run_offsets;  // from the start of a row
  int64_t runs;
  int64_t depth;
  const std::byte* panel;
  std::byte* sums;
  int64_t sums_stride;
  int64_t resumes;  // 0 to start from zero, 1 to go on from what `sums` holds

  /// Memory that will be wanted next. A line is prefetched for every kStepsPerPrefetch values of k.
  const std::byte* prefetch;
  int64_t prefetch_step;  // in bytes
};

inline constexpr int64_t kStepsPerPrefetch = 2;

/// Applies a head's epilogue to a block of its result, seen as a matrix. `sums` holds the block alone.
struct EpilogueCall {
  void* const* buffers;
  const std::byte* sums;
  int64_t sums_stride;
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

}  // namespace graphrun::codegen::cpu
