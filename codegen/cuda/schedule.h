// How the points of a map or a reduction are dealt out to threads.
#pragma once

#include <optional>
#include <vector>

#include "codegen/cuda/expressions.h"
#include "codegen/cuda/generate.h"

namespace graphrun::codegen::cuda {

/// A block takes at least this many neighbouring strided rows, if there are such.
inline constexpr int kFewestStridedRows = 8;

/// A block takes `rows_per_block` rows, and `threads_per_row` threads share the reduction of each.
///
/// Neighbouring threads go along the axis on which memory is contiguous. If that is a reduced axis, a row's
/// threads are neighbours and join their results by shuffles. If it is a parallel one, they are a block's
/// width apart and join them in shared memory, unless it is so short that the lanes cover it. A long
/// contiguous row may have a cluster of blocks.
struct LoopSchedule {
  Lanes lanes;
  std::vector<int> row_axes;  // outermost first
  std::vector<int> reduced_axes;
  bool row_is_contiguous = false;
  bool shares_among_neighbours = false;
  int threads_per_row = 1;
  int blocks_per_row = 1;
  int rows_per_block = 1;   // at a time
  int rows_per_thread = 1;  // of a map; they are a block's width apart
  int64_t rows = 1;         // these two are in groups of lanes
  int64_t row_length = 1;
  bool row_varies = false;               // so that its length above is only typical
  bool keeps_row_in_registers = false;   // so that later passes read nothing again
  bool takes_sizes_at_run_time = false;  // so that another sequence length needs no compiling

  int threads() const { return threads_per_row / blocks_per_row * rows_per_block; }

  /// Whether its threads are so few that their instructions and registers matter less than their waits.
  bool is_bound_by_latency() const;

  int64_t iterations() const { return ceil_div(row_length, threads_per_row); }
};

/// Where a map interleaves its results along a short axis, as a pixel shuffle does, that axis is merged with
/// the one before. Narrow loads mostly hit the first-level cache, but narrow stores all go through it.
Kernel with_wide_stores(Kernel kernel);

/// The most elements of a contiguous row that stay in registers between passes.
int64_t longest_held_row(const Hardware& hardware);

LoopSchedule schedule_loops(const Kernel& kernel, const Hardware& hardware);

/// For a kernel of one contiguous row, within a block of `threads`.
LoopSchedule schedule_row_in_block(const Kernel& kernel, const Hardware& hardware, int threads);

inline constexpr int kPartThreads = 256;

/// For a map in a launch of blocks of that size, which has about `copies` times its points.
LoopSchedule schedule_part(const Kernel& map, const Hardware& hardware, int64_t copies);

/// A map that reads along one axis and writes along another. Those loads cross a tile in shared memory.
struct TransposeSchedule {
  int read_axis = 0;
  int write_axis = 0;
  int read_tile = 32;  // along those axes
  int write_tile = 32;
  std::vector<int> staged_loads;
  Lanes lanes;  // a short last axis, as of complex numbers, whose elements stay together
};

std::optional<TransposeSchedule> schedule_transpose(const Kernel& kernel);

}  // namespace graphrun::codegen::cuda
