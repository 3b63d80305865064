// How a map or reduce kernel is cut into work items, and laid on vectors.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "codegen/cpu/isa.h"
#include "codegen/cpu/schedule/planes.h"
#include "codegen/cpu/schedule/segments.h"
#include "codegen/kernel.h"

namespace graphrun::codegen::cpu {

/// A loop along one axis: wide steps while they fit, then single registers, the last of them masked.
struct VectorLoop {
  int axis = 0;
  int lanes = 0;                    // the 32-bit elements of one register
  int wide_lanes = 0;               // a multiple of that
  bool has_narrow_indices = false;  // every index of the kernel fits 32 bits
  bool overlaps_at_end = false;     // the last register is moved back instead
  bool streams_results = false;     // whole cache lines are written to memory, without being fetched first
  std::vector<int> prefetched_buffers;
};

/// Along a reduced axis, an item is a row and lanes are joined at the end of each sweep. Along a parallel
/// axis, an item is a chunk of that axis and each lane has a row of its own.
struct LoopSchedule {
  VectorLoop vector;

  /// For each parallel axis, how much of it one item covers.
  Shape item_extents;

  /// These loads are contiguous along `tile_axis` instead, so an item reads them in square tiles, which it
  /// transposes in registers. Where the last axis is interleaved, they are contiguous along both together.
  std::vector<int> transposed;
  int tile_axis = 0;

  /// Unless it is 0, the tile axis has so many positions, and a tile is one stretch of memory.
  int dense_tile_lines = 0;

  /// Expressions that one sweep leaves in scratch memory for later ones.
  std::vector<int> kept;

  /// Instead, for rows that vary or are long: one that waits where the last sweep will store its result.
  std::optional<std::pair<int, int>> kept_in_result;  // the expression, and the store

  /// The elements of scratch memory for each expression or plane that waits there.
  int64_t scratch_length = 0;

  bool unrolls_reduced_axes = false;

  /// Down a few columns each addition would wait for the one before, so this many steps in turn have totals
  /// of their own.
  int partial_totals = 1;

  /// The vectors of a short padded line are written out, so that their masks are constants. The last one
  /// overlaps the one before.
  bool unrolls_columns = false;

  /// The range checks of a padding. Vectors that pass them all have code of their own, without masks.
  std::vector<int> border_checks;

  /// The last axis is too short for a vector, as the colours of an image are. An item covers all of it, and
  /// shuffles its vectors together so that the stores are contiguous.
  bool interleaves_last_axis = false;

  /// The positions of this axis share most of a map's work, as channels share the pixels to sample; or its
  /// cache lines; or a window's masks. An item covers several of them, and goes through them for each vector.
  std::optional<int> sharing_axis;

  /// Each position goes through its whole line instead, in the order of memory. What they share waits in the
  /// first-level cache: these values in scratch memory, and the vectors that their sums load.
  bool takes_whole_lines = false;
  std::vector<int> shared_lines;

  /// The second sweep, which would leave memory idle, fetches the next row.
  bool prefetches_rows = false;

  /// Sweeps go down long columns, in steps too wide for the processor to fetch ahead by itself.
  bool prefetches_columns = false;

  /// Loads of a table's rows, as in a bag of embeddings, if it outgrows the cache. Only their indices tell
  /// where the next ones lie.
  std::vector<int> gathered_rows;
  bool prefetches_next_bag = false;  // since a short one would end before its rows came

  /// An item is as many short rows as a register has lanes. Each sweep goes through them all. Their lanes are
  /// then joined together, and what belongs to the rows is computed as one vector.
  bool batches_rows = false;

  std::vector<Segment> segments;
  std::vector<Plane> planes;

  /// Unless it is 0, so many neighbouring lanes belong to one row: see with_rows_side_by_side().
  int lanes_per_row = 0;

  /// Unless it is 0, the lanes go through so many rows in turn: see with_rows_interleaved().
  int interleaved_rows = 0;
  int lanes_in_last_step = 0;  // 0 if it is whole

  int64_t scratch_bytes() const {
    return static_cast<int64_t>(kept.size() + shared_lines.size() + planes.size()) * scratch_length * 8;
  }
};

/// One pass over the reduced axes.
struct Sweep {
  std::vector<int> reductions;
  std::vector<Store> stores;

  /// The expressions that it needs at each point.
  std::vector<int> roots;
};

std::vector<Sweep> sweeps_of(const Kernel& kernel);

/// The expressions that these stores read.
std::vector<int> roots_of(const std::vector<Store>& stores);

/// Those whose places are worth fetching ahead.
inline std::span<const Store> cached_stores(std::span<const Store> stores, const LoopSchedule& schedule) {
  return stores.first(schedule.vector.streams_results ? 0 : stores.size());
}

/// Merges the last two axes of some maps. One that would interleave what it gathers from far apart, as from
/// pixels to planes twice the size, then reads in transposed tiles. One over groups of ten channels fills its
/// vectors, and so does a window that slides over a small plane. One that would scatter has more axes merged.
Kernel with_longer_lines(Kernel kernel, Isa isa);

/// Unroll and jam: sums that load the same vectors, as a convolution's filters do, are taken a few at a time.
Kernel with_sums_jammed(Kernel kernel, Isa isa);

LoopSchedule schedule_loops(const Kernel& kernel, const Machine& machine);

/// A row that is many short pieces, as a group's channels are in each pixel, fills vectors badly and leaves
/// most of each cache line to other rows. This makes the elements of a piece part of a parallel axis, so that
/// an item holds the pieces of several rows. The kernel is right only with this schedule, which joins the
/// lanes of a row after each sweep. Nothing if the kernel has no such rows.
std::optional<std::pair<Kernel, LoopSchedule>> with_rows_side_by_side(const Kernel& kernel,
                                                                      const Machine& machine);

/// Likewise for a few rows whose elements lie in turn, as the colours of an image do. A step of a sweep takes
/// several elements of each.
std::optional<std::pair<Kernel, LoopSchedule>> with_rows_interleaved(const Kernel& kernel, Isa isa);

/// The same schedule, but a result that would not stay in the last cache anyway goes straight to memory.
LoopSchedule with_large_results_streamed(const Kernel& kernel, LoopSchedule schedule, const Machine& machine);

/// Likewise, operands that come from memory are fetched ahead, where the processor would not do so itself.
/// `step_bytes` counts what the kernel's step moves in all.
LoopSchedule with_large_operands_prefetched(const Kernel& kernel, LoopSchedule schedule, int64_t step_bytes,
                                            const Machine& machine);

/// For each expression, whether it is a gather whose places another gather found, as in a walk down a tree.
std::vector<bool> find_chased_loads(const Kernel& kernel, int axis);

/// Whether a load with this step between its lanes reads all that they span, and picks from that.
bool is_shuffled_stride(int64_t stride, DType dtype, bool is_masked, Isa isa);

/// If a load's lanes all pick from a few registers' worth of a table, how many elements those are.
std::optional<int64_t> permuted_table(const Kernel& kernel, const Expr& load, int axis, Isa isa);

/// If the lanes take their elements in turn from a few lines that lie far apart, as from the phases of a
/// transposed convolution, the number of those.
std::optional<int> phases_of(const Kernel& kernel, const Index& index, int axis, int lanes);

/// The loop along `axis` that suits the kernel's size and accesses.
VectorLoop vector_loop(const Kernel& kernel, int axis, Isa isa);

/// Of a kernel with these extents. They are numbered in row-major order.
int64_t item_count(const Shape& extents, const LoopSchedule& schedule);

/// Roughly, on one core.
double cycles_per_point(const Kernel& kernel, const LoopSchedule& schedule);

std::string to_string(const VectorLoop& loop);
std::string to_string(const LoopSchedule& schedule);

}  // namespace graphrun::codegen::cpu
