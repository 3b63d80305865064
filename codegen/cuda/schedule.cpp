#include "codegen/cuda/schedule.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/cuda/jammed_rows.h"
#include "codegen/cuda/shared_rows.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kBlockThreads = 128;
constexpr int kMostThreads = 512;
constexpr int kLargestBlock = 1024;

/// For each thread. With fewer, a cluster's barriers take longer than it saves.
constexpr int64_t kFewestLoadsInCluster = 2;
constexpr int kBlocksToFillMultiprocessor = 2;

/// A row up to this many vectors long goes to one warp, which needs no barrier. In longer rows each thread
/// takes two vectors: on an H200, four in flight make memory 2% slower.
constexpr int64_t kLongestWarpRow = 3 * kWarpThreads;

/// Halves take twice their size in registers, so fewer rows are under way. Their threads take four.
constexpr int kLanesOfHalves = 8;
constexpr int64_t kShortestRowOfFourLoads = 256;

/// A small window that is contiguous for only a few taps, as in pooling, goes to one thread.
constexpr int64_t kLargestThreadWindow = 32;
constexpr int64_t kShortestSharedRun = 8;

/// So does a larger one that overlaps its neighbours, since their threads read the same lines.
constexpr int64_t kLargestSlidingWindow = 64;

/// Two threads on a longer row of single elements would store to each sector too many times.
constexpr int64_t kLongestRowOfPair = 12;

/// The most elements of a row that a thread holds between passes.
constexpr int64_t kMostHeldElements = 32;

/// Threads that a multiprocessor needs to hide memory latency.
constexpr int64_t kThreadsToFillMultiprocessor = 512;

constexpr int64_t kMostLatencyBoundThreads = 1 << 17;

/// An H200 starts about one block in a nanosecond, so past this many threads larger blocks are faster.
constexpr int64_t kMostThreadsInSmallBlocks = 1 << 19;

/// Blocks whose threads share no rows end sooner, so that holds from fewer on. A map that takes some
/// microseconds gains by the largest.
constexpr int64_t kMostLoneThreadsInSmallBlocks = 1 << 16;
constexpr int64_t kFewestThreadsInLargestBlocks = 1 << 18;
constexpr int64_t kMostThreadsInLargestBlocks = 1 << 21;

/// For the same reason a thread of a large map takes several narrow accesses, with up to this many loads.
constexpr int64_t kMostLoadsOfSeveralRows = 24;

/// With more threads to a strided row, a small block would read too little of each line.
constexpr int kMostSharersInSmallBlocks = 8;

/// More are read faster in whole lines, by the parts of split_reduction().
constexpr int64_t kMostPointsInNarrowBlocks = 3'500'000;

/// Strided rows are narrow if a thread's lanes are this small a part of a vector.
constexpr int kFewestPiecesOfNarrowRows = 4;

/// Fewer interleaved rows than this, as the coordinates of points are, fill no sector in f16.
constexpr int64_t kFewestRowsInSector = 16;
constexpr int64_t kShortestInterleavedStretch = 64;
constexpr int64_t kLoadsOfInterleavedRows = 4;

/// The taps of a linear resize. With this many gathers, their positions cost more than a wide store saves.
constexpr int64_t kFewestSharingGathers = 2;
constexpr int kMostSharingLanes = 8;

/// Narrower lanes repeat more arithmetic on indices, so they must leave no more than this part of the
/// accesses.
constexpr double kFewerAccessesThatPay = 0.7;

/// A small map takes as long as one thread does, so it gets fewer lanes: the cell of an LSTM of 512 has 512
/// threads, not 128.
constexpr int64_t kFewestMapThreadsPerMultiprocessor = 64;

/// Its blocks then leave most multiprocessors free for the next kernel to start on.
constexpr int64_t kMultiprocessorsPerSmallMapBlock = 4;

constexpr int64_t kShortestWrappedRun = 1024;
constexpr int64_t kShortestTransposedAxis = 12;
constexpr size_t kMostStagedLoads = 4;
constexpr int64_t kFewestPointsForWideTiles = 1 << 21;

/// So many fill the GPU with a few threads each, which spend less on joining their sums.
constexpr int64_t kFewestComparisons = 1 << 16;
constexpr int64_t kShortestComparedRow = 16;
constexpr int64_t kLoadsOfComparingThread = 4;

struct MemoryAccess {
  const Index& index;
  const Buffer& buffer;
  AxisSet axes;
};

/// The accesses that differ from point to point; the others stay in cache. A guard adds no axis to them.
std::vector<MemoryAccess> accesses_of(const Kernel& kernel) {
  std::vector<MemoryAccess> accesses;
  for (const Expr& expr : kernel.exprs) {
    if (const AxisSet axes = expr.kind == Expr::Kind::Load ? axes_of(kernel, expr.index) : 0)
      accesses.push_back({expr.index, kernel.buffers[expr.buffer], axes});
  }
  for (const Store& store : kernel.stores)
    accesses.push_back({store.index, kernel.buffers[store.buffer], store.axes});
  return accesses;
}

/// In runs of `run` elements.
bool is_contiguous_along(const Index& index, int axis, int run = 1) {
  return index.coefficient(axis) == run || index.coefficient(axis) == -run;
}

/// Or -1.
int long_contiguous_axis(const Kernel& kernel, const Index& index, int run = 1) {
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (is_contiguous_along(index, axis, run) && kernel.extents[axis] >= kShortestTransposedAxis) return axis;
  }
  return -1;
}

/// Whether it is contiguous but for one step back, as in the last part of a split row.
bool wraps_along(const Index& index, int axis) {
  return std::ranges::any_of(index.terms(), [&](const Index::Term& term) {
    return term.coefficient == 1 && term.atom.kind == Index::Atom::Kind::Remainder &&
           term.atom.divisor.typical() >= kShortestWrappedRun && term.atom.dividend->coefficient(axis) == 1;
  });
}

bool reads_rows_again(const Kernel& kernel) {
  const auto is_later = [&](const auto& use) {
    return use.pass > 0 && (use.axes & kernel.reduced_axes()) != 0;
  };
  return std::ranges::any_of(kernel.exprs, is_later) || std::ranges::any_of(kernel.stores, is_later);
}

/// Whether each of many results reads long contiguous rows that others read too, as distances between all
/// pairs do. The results may be most of the bytes, but not of the accesses.
bool compares_long_rows(const Kernel& kernel) {
  const int last = kernel.rank() - 1;
  const AxisSet all = (AxisSet{1} << kernel.rank()) - 1;
  const auto suits = [&](const Expr& expr) {
    return expr.kind != Expr::Kind::Load || (expr.axes >> last & 1) == 0 ||
           (expr.index.is_affine() && expr.index.coefficient(last) == 1 && expr.axes != all);
  };
  const auto differs_between_neighbours = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && (expr.axes >> (last - 1) & 3) == 3;
  };
  return kernel.parallel_rank == last && std::ranges::any_of(kernel.exprs, differs_between_neighbours) &&
         kernel.extents[last] >= kShortestComparedRow && kernel.rows() >= kFewestComparisons &&
         !reads_rows_again(kernel) && std::ranges::all_of(kernel.exprs, suits);
}

/// The axis along which the most bytes are contiguous. A short run counts for less.
int contiguous_axis(const Kernel& kernel) {
  std::vector<double> weights(kernel.rank());
  for (const MemoryAccess& access : accesses_of(kernel)) {
    auto bytes = static_cast<double>(size_of(access.buffer.dtype));
    for (int axis = 0; axis < kernel.rank(); ++axis)
      bytes *= (access.axes >> axis & 1) != 0 ? static_cast<double>(kernel.extents[axis]) : 1;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (is_contiguous_along(access.index, axis) || (kernel.reduces() && wraps_along(access.index, axis)))
        weights[axis] += bytes * static_cast<double>(std::min<int64_t>(kernel.extents[axis], 16));
    }
  }
  const int heaviest =
      static_cast<int>(weights.rend() - std::max_element(weights.rbegin(), weights.rend())) - 1;
  return compares_long_rows(kernel) ? kernel.rank() - 1 : heaviest;
}

/// Enough lanes for a 16-byte access to the narrowest contiguous buffer.
int widest_lanes(const Kernel& kernel, int axis) {
  int64_t count = 1;
  for (const MemoryAccess& access : accesses_of(kernel)) {
    if (access.index.coefficient(axis) == 1)
      count = std::max(count, std::min<int64_t>(kVectorBytes / size_of(access.buffer.dtype), 8));
  }
  return static_cast<int>(count);
}

/// Whether every access that spans both axes takes longer steps along the first.
bool lies_outside(const std::vector<MemoryAccess>& accesses, int axis, int other) {
  bool is_spanned = false;
  for (const MemoryAccess& access : accesses) {
    if ((access.axes >> axis & access.axes >> other & 1) == 0) continue;
    const int64_t step = std::abs(access.index.coefficient(other).typical());
    if (step == 0 || std::abs(access.index.coefficient(axis).typical()) <= step) return false;
    is_spanned = true;
  }
  return is_spanned;
}

/// The loops have the order of the model's axes, which a group norm with its channels last does not keep.
void put_in_memory_order(const Kernel& kernel, std::vector<int>& axes) {
  const std::vector<MemoryAccess> accesses = accesses_of(kernel);
  for (size_t next = 1; next < axes.size(); ++next) {
    for (size_t i = next; i > 0 && lies_outside(accesses, axes[i], axes[i - 1]); --i)
      std::swap(axes[i], axes[i - 1]);
  }
}

/// Whether a load's position is computed for each point along `inner`, and serves all those along `axis`.
bool shares_position(const Kernel& kernel, const Expr& load, int inner, int axis) {
  AxisSet computed = 0;
  load.index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == Index::Atom::Kind::Value) computed |= kernel.exprs[atom.id].axes;
  });
  return (computed >> inner & 1) != 0 && (computed >> axis & 1) == 0 && (load.axes >> axis & 1) != 0;
}

/// A map takes fewer lanes if a store would go to part of each sector at a time, as a misaligned one does, or
/// if the pieces of a concat end within a vector, which is then read by single elements.
int lanes_of_map(const Kernel& kernel, int axis, int most) {
  constexpr int kFewestStoredLanes = 4;
  for (const Store& store : kernel.stores) {
    const auto fitting = static_cast<int>(kVectorBytes / size_of(kernel.buffers[store.buffer].dtype));
    if (store.index.coefficient(axis) != 1) continue;
    most = std::min(most, std::max(fitting, kFewestStoredLanes));
    while (most > 1 && lane_stride(kernel, store.index, axis, most) == 1 &&
           !lanes_are_aligned(kernel, store.index, axis, most))
      most /= 2;
  }
  const auto accesses_per_point = [&](int count) {
    Source unused;
    return static_cast<double>(ExprWriter(kernel, {axis, count}, unused).access_count()) / count;
  };
  const auto is_guarded = [](const Expr& expr) { return expr.guard != kNoGuard; };
  if (std::ranges::none_of(kernel.exprs, is_guarded)) return most;
  const double widest = accesses_per_point(most);
  for (int count = most / 2; count > 1; count /= 2) {
    if (accesses_per_point(count) < kFewerAccessesThatPay * widest) return count;
  }
  return most;
}

/// Of a map that deals the channels of each pixel out to planes, if they are too few for tiles. A thread then
/// takes one pixel, since with several each of its loads would go to a cache line of its own.
std::optional<int> axis_of_few_channels(const Kernel& kernel, int inner) {
  constexpr int64_t kFewestChannels = 4;
  for (int axis = 1; axis < kernel.rank() && !kernel.reduces(); ++axis) {
    const auto reads_pixels = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && expr.index.coefficient(axis) == 1 &&
             expr.index.coefficient(inner) == kernel.extent(axis);
    };
    if (kernel.extent(axis).is_static() && kernel.extents[axis] >= kFewestChannels &&
        kernel.extents[axis] < kShortestTransposedAxis && std::ranges::any_of(kernel.exprs, reads_pixels))
      return axis;
  }
  return std::nullopt;
}

/// Of a product whose columns make no vectors, or short ones: see rows_of_thread().
std::optional<Lanes> rows_sharing_loads(const Kernel& kernel, Lanes along, const Hardware& hardware) {
  // A map of wider results is bound by storing them, which goes fastest in order.
  const bool is_bound_by_stores =
      !kernel.reduces() && size_of(kernel.buffers[kernel.stores.back().buffer].dtype) > 2;
  if (along.axis >= kernel.parallel_rank || is_bound_by_stores) return std::nullopt;
  const AxisSet terms = AxisSet{1} << along.axis | kernel.reduced_axes();
  const auto is_factor = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && (expr.axes & terms) == terms;
  };
  if (std::ranges::none_of(kernel.exprs, is_factor)) return std::nullopt;
  for (int axis = along.axis; axis-- > 0;) {
    const auto is_own = [&](const Expr& expr) { return is_factor(expr) && (expr.axes >> axis & 1) != 0; };
    if (std::ranges::any_of(kernel.exprs, is_own)) continue;
    const int count = rows_of_thread({.results = kernel.rows(),
                                      .rows = kernel.extent(axis).content(),
                                      .columns = kernel.extents[along.axis],
                                      .depth = kernel.row_length(),
                                      .lanes = along.count},
                                     hardware);
    if (count > 1) return Lanes{axis, count};
  }
  return std::nullopt;
}

/// A warp of an image gathers each channel at the same positions, so a thread takes several channels of one
/// pixel. Neighbouring threads then gather from neighbouring places, too.
Lanes choose_lanes(const Kernel& kernel, int inner, const Hardware& hardware) {
  if (const std::optional<int> channels = axis_of_few_channels(kernel, inner))
    return {*channels, static_cast<int>(kernel.extents[*channels])};
  const bool has_lone_threads =
      inner < kernel.parallel_rank && kernel.has_static_rows() && kernel.row_length() <= kLargestThreadWindow;
  for (int axis = 0; axis < kernel.parallel_rank && has_lone_threads; ++axis) {
    const auto is_sharing = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && shares_position(kernel, expr, inner, axis);
    };
    if (std::ranges::count_if(kernel.exprs, is_sharing) * kernel.row_length() < kFewestSharingGathers)
      continue;
    for (int count = kMostSharingLanes; count > 1; --count) {
      if (kernel.extent(axis).content() % count == 0) return {axis, count};
    }
  }
  auto count =
      static_cast<int>(std::gcd<int64_t>(widest_lanes(kernel, inner), kernel.extent(inner).content()));
  if (!kernel.reduces()) count = lanes_of_map(kernel, inner, count);
  if (is_static(kernel) && !kernel.reduces()) {
    while (count > 1 && kernel.rows() / count < hardware.multiprocessors * kFewestMapThreadsPerMultiprocessor)
      count /= 2;
  }
  return rows_sharing_loads(kernel, {inner, count}, hardware).value_or(Lanes{inner, count});
}

int power_of_two_above(int64_t value, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, most))));
}

int threads_for_row(int64_t vectors, int64_t for_each = 2) {
  if (vectors <= kLongestWarpRow) return power_of_two_above(vectors, kWarpThreads);
  return static_cast<int>(
      std::min<int64_t>(round_up(ceil_div(vectors, for_each), kWarpThreads), kMostThreads));
}

bool is_small_window(const Kernel& kernel, const LoopSchedule& schedule) {
  const int inner = schedule.lanes.axis;
  const int64_t run = kernel.extents[inner];
  const auto slides = [&](const Expr& expr) {
    const int64_t step = expr.index.coefficient(schedule.row_axes.back()).typical();
    return expr.kind == Expr::Kind::Load && expr.index.coefficient(inner) == 1 && step > 0 && 2 * step <= run;
  };
  return (run < kShortestSharedRun && schedule.row_length <= kLargestThreadWindow) ||
         (kernel.row_length() <= kLargestSlidingWindow && std::ranges::any_of(kernel.exprs, slides));
}

/// In a row of odd length it takes `pieces` accesses to make a vector. A thread has them all, while that
/// leaves enough threads.
void share_contiguous_rows(LoopSchedule& schedule, bool is_small_window, int pieces,
                           const Hardware& hardware) {
  const int64_t filling = hardware.multiprocessors * kThreadsToFillMultiprocessor;
  const bool is_window = is_small_window && schedule.rows >= filling;
  while (pieces > 1 && schedule.rows * threads_for_row(ceil_div(schedule.row_length, pieces)) < filling)
    pieces /= 2;
  if (pieces > 1 && schedule.row_length > kLongestRowOfPair && ceil_div(schedule.row_length, pieces) <= 2)
    pieces /= 2;
  schedule.threads_per_row = is_window ? 1 : threads_for_row(ceil_div(schedule.row_length, pieces));
  if (schedule.lanes.count == kLanesOfHalves && schedule.row_length >= kShortestRowOfFourLoads &&
      !schedule.is_bound_by_latency())
    schedule.threads_per_row = threads_for_row(schedule.row_length, 4);
  const bool are_many = schedule.rows * schedule.threads_per_row > kMostThreadsInSmallBlocks;
  schedule.rows_per_block = std::max(1, (are_many ? 2 : 1) * kBlockThreads / schedule.threads_per_row);
}

/// A few long rows each get all the threads that a cluster can use. More rows get one only to stay in its
/// shared memory between passes, or to fill the GPU: in registers they would leave no room for other blocks
/// to load meanwhile.
void spread_over_cluster(LoopSchedule& schedule, bool has_passes, int64_t row_bytes,
                         const Hardware& hardware) {
  const int most = hardware.most_cluster_blocks();
  const int64_t wanted = schedule.row_length / kFewestLoadsInCluster;
  if (most == 1 || wanted <= kLargestBlock) return;
  const int64_t holding = ceil_div(schedule.row_length * schedule.lanes.count, kMostHeldElements);
  if (schedule.rows * most <= (has_passes ? kBlocksToFillMultiprocessor : 1) * hardware.multiprocessors) {
    schedule.blocks_per_row = power_of_two_above(ceil_div(wanted, kMostThreads / 2), most);
    const int64_t threads = std::max(holding, std::min<int64_t>(wanted, most * kMostThreads));
    schedule.threads_per_row = static_cast<int>(
        std::min<int64_t>(round_up(ceil_div(threads, schedule.blocks_per_row), kWarpThreads), kLargestBlock));
  } else if (has_passes) {
    const int64_t sharing = ceil_div(row_bytes, SharedRows::most_row_bytes(hardware));
    const int64_t filling = kBlocksToFillMultiprocessor * hardware.multiprocessors / schedule.rows;
    schedule.blocks_per_row = power_of_two_above(std::max(sharing, filling), most);
    schedule.threads_per_row = static_cast<int>(std::min<int64_t>(
        round_up(ceil_div(holding, schedule.blocks_per_row), kWarpThreads), schedule.threads_per_row));
  }
  schedule.threads_per_row *= schedule.blocks_per_row;
}

/// Strided rows are shared only when there are too few of them to fill the GPU.
void share_strided_rows(LoopSchedule& schedule, int64_t adjacent_rows, const Hardware& hardware) {
  const int64_t wanted = hardware.multiprocessors * 2 * kThreadsToFillMultiprocessor / schedule.rows;
  // One that varies may be far longer than is typical, as the nodes of a graph are beside a batch.
  const int64_t most_useful = schedule.row_varies ? wanted : schedule.row_length / 8;
  schedule.threads_per_row =
      power_of_two_above(std::min(wanted, most_useful), kMostThreads / kFewestStridedRows);
  int threads =
      schedule.rows > kMostLoneThreadsInSmallBlocks || schedule.threads_per_row > kMostSharersInSmallBlocks
          ? 2 * kBlockThreads
          : kBlockThreads;
  if (schedule.row_length == 1 && schedule.rows > kFewestThreadsInLargestBlocks &&
      schedule.rows <= kMostThreadsInLargestBlocks)
    threads = kMostThreads;
  const int64_t on_few = ceil_div(schedule.rows * kMultiprocessorsPerSmallMapBlock, hardware.multiprocessors);
  if (schedule.row_length == 1 && on_few <= kMostThreads)
    threads = std::max(threads, power_of_two_above(on_few, kMostThreads));
  schedule.rows_per_block = std::max(kFewestStridedRows, threads / schedule.threads_per_row);
  if (adjacent_rows < kFewestStridedRows && schedule.threads_per_row >= kWarpThreads &&
      schedule.rows >= hardware.multiprocessors * adjacent_rows) {
    schedule.rows_per_block = static_cast<int>(adjacent_rows);  // so that a warp reads one stretch
  }
}

/// Rows without vectors, as of an odd width, would give a block half a sector or two of each line. It takes
/// more of them while the blocks still keep most of the GPU busy.
void widen_narrow_blocks(LoopSchedule& schedule, int64_t adjacent_rows, bool has_passes,
                         const Hardware& hardware) {
  const auto may_take = [&](int rows) {
    if (has_passes && rows * schedule.threads_per_row > kMostThreads) return false;
    return rows <= std::min<int64_t>(adjacent_rows, kWarpThreads) &&
           3 * schedule.rows >= 2 * rows * hardware.multiprocessors;
  };
  while (may_take(2 * schedule.rows_per_block)) schedule.rows_per_block *= 2;
  schedule.threads_per_row = std::min(schedule.threads_per_row, kLargestBlock / schedule.rows_per_block);
}

/// A few blocks of long strided rows would leave most of the GPU idle. They give up rows for more threads on
/// each, while those rows still fill a sector.
void deepen_few_blocks(LoopSchedule& schedule, int64_t adjacent_rows, int64_t lane_bytes,
                       const Hardware& hardware) {
  constexpr int64_t kSectorBytes = 32;
  const int64_t fewest_rows = std::min(adjacent_rows, ceil_div(kSectorBytes, lane_bytes));
  while (schedule.threads_per_row > 1 && schedule.rows_per_block >= 2 * fewest_rows &&
         schedule.rows < hardware.multiprocessors * schedule.rows_per_block) {
    const bool has_loads_to_share = schedule.iterations() > 2;
    if (!has_loads_to_share && schedule.threads() < 2 * kWarpThreads) return;
    schedule.rows_per_block /= 2;
    if (has_loads_to_share) schedule.threads_per_row *= 2;
  }
}

/// A thread takes all of a few interleaved rows, so that its neighbours read on along the reduced axis. That
/// needs such bundles enough for a warp each to fill the GPU.
bool share_interleaved_rows(LoopSchedule& schedule, const Kernel& kernel, const Hardware& hardware) {
  const int inner = schedule.lanes.axis;
  const int64_t bundle = kernel.extents[inner];
  const auto goes_on = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.index.coefficient(inner) == 1 &&
           expr.index.coefficient(schedule.reduced_axes.back()) == bundle;
  };
  if (!kernel.reduces() || inner == 0 || bundle >= kFewestRowsInSector || !kernel.has_static_rows() ||
      !kernel.extent(inner).is_static() || bundle * kernel.extents.back() < kShortestInterleavedStretch ||
      std::ranges::none_of(kernel.exprs, goes_on))
    return false;
  const int64_t bundles = kernel.rows() / bundle;
  const int64_t filling = ceil_div(hardware.multiprocessors * kThreadsToFillMultiprocessor, bundles);
  if (filling > 2 * kWarpThreads) return false;
  schedule.lanes.count = static_cast<int>(bundle);
  schedule.rows = bundles;
  schedule.shares_among_neighbours = true;
  schedule.threads_per_row = power_of_two_above(
      std::max(schedule.row_length / kLoadsOfInterleavedRows, std::min(filling, schedule.row_length / 2)),
      kWarpThreads);
  schedule.rows_per_block = kBlockThreads / schedule.threads_per_row;
  return true;
}

int map_rows_per_thread(const Kernel& kernel, const LoopSchedule& schedule, int64_t copies) {
  const int inner = schedule.row_axes.back();
  int64_t loads = 0;
  for (const Expr& expr : kernel.exprs) loads += expr.kind == Expr::Kind::Load ? schedule.lanes.count : 0;
  int count = std::max(widest_lanes(kernel, inner) / schedule.lanes.count, 1);
  while (count > 1 && (count * loads > kMostLoadsOfSeveralRows ||
                       2 * copies * schedule.rows / count < kMostThreadsInSmallBlocks))
    count /= 2;
  return count;
}

bool fits_registers(const LoopSchedule& schedule) {
  return !schedule.row_varies && schedule.iterations() * schedule.lanes.count <= kMostHeldElements;
}

}  // namespace

bool LoopSchedule::is_bound_by_latency() const { return rows * threads_per_row <= kMostLatencyBoundThreads; }

Kernel with_wide_stores(Kernel kernel) {
  for (int last = kernel.rank() - 1; !kernel.reduces() && last > 0; --last) {
    const Index& stored = kernel.stores.back().index;
    if (!kernel.extent(last).is_static() || kernel.extents[last] >= kShortestTransposedAxis ||
        stored.coefficient(last) != 1 || stored.coefficient(last - 1) != kernel.extent(last) ||
        contiguous_axis(kernel) == last)
      break;
    merge_with_next_axis(kernel, last - 1);
  }
  return kernel;
}

int64_t longest_held_row(const Hardware& hardware) {
  const int blocks = hardware.most_cluster_blocks();
  return kMostHeldElements * (blocks > 1 ? blocks * kLargestBlock : kMostThreads);
}

LoopSchedule schedule_loops(const Kernel& kernel, const Hardware& hardware) {
  const int inner = contiguous_axis(kernel);
  LoopSchedule schedule{.lanes = choose_lanes(kernel, inner, hardware),
                        .row_is_contiguous = inner >= kernel.parallel_rank};
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (axis != inner)
      (axis < kernel.parallel_rank ? schedule.row_axes : schedule.reduced_axes).push_back(axis);
  }
  put_in_memory_order(kernel, schedule.row_axes);
  (schedule.row_is_contiguous ? schedule.reduced_axes : schedule.row_axes).push_back(inner);
  schedule.row_varies = !kernel.has_static_rows();
  schedule.rows = kernel.rows();
  schedule.row_length = kernel.row_length();
  (schedule.row_is_contiguous ? schedule.row_length : schedule.rows) /= schedule.lanes.count;
  if (schedule.row_is_contiguous) {
    schedule.shares_among_neighbours = true;
    const int pieces = widest_lanes(kernel, inner) / schedule.lanes.count;
    share_contiguous_rows(schedule, is_small_window(kernel, schedule), pieces, hardware);
    if (compares_long_rows(kernel)) {
      schedule.threads_per_row =
          std::max(power_of_two_above(schedule.row_length / kLoadsOfComparingThread, kWarpThreads), 2);
      schedule.rows_per_block = 2 * kBlockThreads / schedule.threads_per_row;
    }
    spread_over_cluster(schedule, reads_rows_again(kernel),
                        schedule.row_length * kVectorBytes / std::max(pieces, 1), hardware);
  } else if (!share_interleaved_rows(schedule, kernel, hardware)) {
    const int64_t adjacent_rows =
        kernel.extents[inner] / (schedule.lanes.axis == inner ? schedule.lanes.count : 1);
    share_strided_rows(schedule, adjacent_rows, hardware);
    if (kFewestPiecesOfNarrowRows * schedule.lanes.count <= widest_lanes(kernel, inner))
      widen_narrow_blocks(schedule, adjacent_rows, reads_rows_again(kernel), hardware);
    if (kernel.reduces() && !schedule.row_varies &&
        kernel.rows() * kernel.row_length() <= kMostPointsInNarrowBlocks)
      deepen_few_blocks(schedule, adjacent_rows,
                        kVectorBytes * schedule.lanes.count / widest_lanes(kernel, inner), hardware);
  }
  if (!kernel.reduces()) schedule.rows_per_thread = map_rows_per_thread(kernel, schedule, 1);
  schedule.keeps_row_in_registers = fits_registers(schedule);

  const auto is_bound = [](const Expr& expr) { return expr.kind == Expr::Kind::InRange; };
  const bool may_hold_lengths = kernel.parallel_rank > 1 || std::ranges::any_of(kernel.exprs, is_bound);
  const bool is_cheap = schedule.threads_per_row >= kWarpThreads || schedule.is_bound_by_latency();
  schedule.takes_sizes_at_run_time = may_hold_lengths && is_cheap && is_static(kernel);
  return schedule;
}

LoopSchedule schedule_row_in_block(const Kernel& kernel, const Hardware& hardware, int threads) {
  LoopSchedule schedule = schedule_loops(kernel, hardware);
  schedule.threads_per_row = threads;
  schedule.blocks_per_row = 1;
  schedule.rows_per_block = 1;
  schedule.keeps_row_in_registers = fits_registers(schedule);
  schedule.takes_sizes_at_run_time = false;
  return schedule;
}

LoopSchedule schedule_part(const Kernel& map, const Hardware& hardware, int64_t copies) {
  Hardware share = hardware;
  share.multiprocessors = static_cast<int>(ceil_div(hardware.multiprocessors, copies));
  LoopSchedule schedule = schedule_loops(map, share);
  schedule.rows_per_block = kPartThreads;
  schedule.rows_per_thread = map_rows_per_thread(map, schedule, copies);
  return schedule;
}

std::optional<TransposeSchedule> schedule_transpose(const Kernel& kernel) {
  if (kernel.reduces()) return std::nullopt;
  const int last = kernel.rank() - 1;
  const Index& stored = kernel.stores.back().index;
  const bool has_pairs = last > 1 && kernel.extent(last) == 2 && stored.coefficient(last) == 1 &&
                         size_of(kernel.buffers[kernel.stores.back().buffer].dtype) <= 4;
  const int run = has_pairs ? 2 : 1;
  TransposeSchedule schedule{
      .read_axis = -1, .write_axis = long_contiguous_axis(kernel, stored, run), .lanes = {last, run}};
  for (int id = 0; id < std::ssize(kernel.exprs) && schedule.write_axis >= 0; ++id) {
    const Expr& expr = kernel.exprs[id];
    const int axis = expr.kind == Expr::Kind::Load ? long_contiguous_axis(kernel, expr.index, run) : -1;
    const bool is_gathered = std::ssize(inputs_of(expr)) > (expr.guard == kNoGuard ? 0 : 1);
    const bool moves = is_gathered ? expr.index.coefficient(schedule.write_axis) != 0
                                   : (axes_of(kernel, expr.index) >> schedule.write_axis & 1) != 0;
    const bool crosses = axis >= 0 && moves && !is_contiguous_along(expr.index, schedule.write_axis, run) &&
                         run * size_of(expr.dtype) <= 8;
    if (!crosses || (schedule.read_axis >= 0 && axis != schedule.read_axis) ||
        schedule.staged_loads.size() == kMostStagedLoads)
      continue;
    schedule.read_axis = axis;
    schedule.staged_loads.push_back(id);
  }
  if (schedule.staged_loads.empty()) return std::nullopt;
  const auto widen_if_full = [&](int axis, int& tile) {
    if (kernel.rows() >= kFewestPointsForWideTiles && schedule.staged_loads.size() == 1 && !has_pairs &&
        4 * round_up(kernel.extents[axis], 2 * tile) <= 5 * kernel.extents[axis])
      tile *= 2;
  };
  widen_if_full(schedule.read_axis, schedule.read_tile);
  widen_if_full(schedule.write_axis, schedule.write_tile);
  return schedule;
}

}  // namespace graphrun::codegen::cuda
