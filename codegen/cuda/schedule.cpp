#include "codegen/cuda/schedule.h"

#include <algorithm>
#include <bit>

#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kBlockThreads = 128;
constexpr int kMostThreads = 512;

/// A row up to this many vectors long goes to one warp, which needs no barrier. In longer rows each thread
/// takes two vectors: on an H200, four in flight make memory 2% slower.
constexpr int64_t kLongestWarpRow = 3 * kWarpThreads;

/// Of accesses of one or two elements, as in a row of odd length, a warp takes this many.
constexpr int64_t kLongestNarrowWarpRow = 12 * kWarpThreads;

/// A small window that is contiguous for only a few taps, as in pooling, goes to one thread.
constexpr int64_t kLargestThreadWindow = 32;
constexpr int64_t kShortestSharedRun = 8;

/// The most elements of a row that a thread holds between passes.
constexpr int64_t kMostHeldElements = 32;

/// Threads that a multiprocessor needs to hide memory latency.
constexpr int64_t kThreadsToFillMultiprocessor = 512;

/// With up to this many threads, a kernel waits for memory longer than it takes to divide by a variable.
constexpr int64_t kMostLatencyBoundThreads = 1 << 17;

/// An H200 starts about one block in a nanosecond, so past this many threads larger blocks are faster.
constexpr int64_t kMostThreadsInSmallBlocks = 1 << 19;

/// The corners of a bilinear sample. With this many gathers, their positions cost more than a wide store
/// saves.
constexpr int64_t kFewestSharingGathers = 4;
constexpr int kMostSharingLanes = 8;

/// A small map takes as long as one thread does, so it gets fewer lanes: the cell of an LSTM of 512 has 512
/// threads, not 128.
constexpr int64_t kFewestMapThreadsPerMultiprocessor = 64;

/// Its blocks then leave most multiprocessors free for the next kernel to start on.
constexpr int64_t kMultiprocessorsPerSmallMapBlock = 4;

constexpr int64_t kShortestTransposedAxis = 12;
constexpr size_t kMostStagedLoads = 4;

struct MemoryAccess {
  const Index& index;
  const Buffer& buffer;
  AxisSet axes;
};

/// The accesses that differ from point to point; the others stay in cache.
std::vector<MemoryAccess> accesses_of(const Kernel& kernel) {
  std::vector<MemoryAccess> accesses;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Load && expr.axes != 0)
      accesses.push_back({expr.index, kernel.buffers[expr.buffer], expr.axes});
  }
  for (const Store& store : kernel.stores)
    accesses.push_back({store.index, kernel.buffers[store.buffer], store.axes});
  return accesses;
}

bool is_contiguous_along(const Index& index, int axis) {
  return index.coefficient(axis) == 1 || index.coefficient(axis) == -1;
}

/// The axis along which the most bytes are contiguous. A short run counts for less.
int contiguous_axis(const Kernel& kernel) {
  std::vector<double> weights(kernel.rank());
  for (const MemoryAccess& access : accesses_of(kernel)) {
    auto bytes = static_cast<double>(size_of(access.buffer.dtype));
    for (int axis = 0; axis < kernel.rank(); ++axis)
      bytes *= (access.axes >> axis & 1) != 0 ? static_cast<double>(kernel.extents[axis]) : 1;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (is_contiguous_along(access.index, axis))
        weights[axis] += bytes * static_cast<double>(std::min<int64_t>(kernel.extents[axis], 16));
    }
  }
  return static_cast<int>(weights.rend() - std::max_element(weights.rbegin(), weights.rend())) - 1;
}

/// Enough lanes for a 16-byte access to the narrowest contiguous buffer.
int lane_count(const Kernel& kernel, int axis) {
  int64_t count = 1;
  for (const MemoryAccess& access : accesses_of(kernel)) {
    if (access.index.coefficient(axis) == 1)
      count = std::max(count, std::min<int64_t>(kVectorBytes / size_of(access.buffer.dtype), 8));
  }
  while (kernel.extent(axis).content() % count != 0) count /= 2;
  return static_cast<int>(count);
}

/// Whether a load's position is computed for each point along `inner`, and serves all those along `axis`.
bool shares_position(const Kernel& kernel, const Expr& load, int inner, int axis) {
  AxisSet computed = 0;
  load.index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.kind == Index::Atom::Kind::Value) computed |= kernel.exprs[atom.id].axes;
  });
  return (computed >> inner & 1) != 0 && (computed >> axis & 1) == 0 && (load.axes >> axis & 1) != 0;
}

/// A warp of an image gathers each channel at the same positions, so a thread takes several channels of one
/// pixel. Neighbouring threads then gather from neighbouring places, too.
Lanes choose_lanes(const Kernel& kernel, int inner, const Hardware& hardware) {
  for (int axis = 0; axis < kernel.rank() && !kernel.reduces(); ++axis) {
    const auto is_sharing = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && shares_position(kernel, expr, inner, axis);
    };
    if (std::ranges::count_if(kernel.exprs, is_sharing) < kFewestSharingGathers) continue;
    for (int count = kMostSharingLanes; count > 1; --count) {
      if (kernel.extent(axis).content() % count == 0) return {axis, count};
    }
  }
  int count = lane_count(kernel, inner);
  if (is_static(kernel) && !kernel.reduces()) {
    while (count > 1 && kernel.rows() / count < hardware.multiprocessors * kFewestMapThreadsPerMultiprocessor)
      count /= 2;
  }
  return {inner, count};
}

int power_of_two_above(int64_t value, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, most))));
}

void share_contiguous_rows(LoopSchedule& schedule, int64_t run, const Hardware& hardware) {
  const int64_t filling = hardware.multiprocessors * kThreadsToFillMultiprocessor;
  const bool are_narrow = schedule.lanes.count <= 2 && schedule.rows * kWarpThreads >= filling;
  const bool is_window =
      run < kShortestSharedRun && schedule.row_length <= kLargestThreadWindow && schedule.rows >= filling;
  schedule.threads_per_row =
      is_window ? 1
      : schedule.row_length <= (are_narrow ? kLongestNarrowWarpRow : kLongestWarpRow)
          ? power_of_two_above(schedule.row_length, kWarpThreads)
          : static_cast<int>(
                std::min<int64_t>(round_up(ceil_div(schedule.row_length, 2), kWarpThreads), kMostThreads));
  schedule.rows_per_block = std::max(1, kBlockThreads / schedule.threads_per_row);
}

/// Strided rows are shared only when there are too few of them to fill the GPU.
void share_strided_rows(LoopSchedule& schedule, const Hardware& hardware) {
  const int64_t wanted = hardware.multiprocessors * kThreadsToFillMultiprocessor / schedule.rows;
  schedule.threads_per_row = power_of_two_above(std::min(wanted, schedule.row_length / 8), kMostThreads / 8);
  int threads = schedule.rows > kMostThreadsInSmallBlocks ? 2 * kBlockThreads : kBlockThreads;
  const int64_t on_few = ceil_div(schedule.rows * kMultiprocessorsPerSmallMapBlock, hardware.multiprocessors);
  if (schedule.row_length == 1 && on_few <= kMostThreads)
    threads = std::max(threads, power_of_two_above(on_few, kMostThreads));
  schedule.rows_per_block = std::max(8, threads / schedule.threads_per_row);
}

bool fits_registers(const LoopSchedule& schedule) {
  return !schedule.row_varies && schedule.iterations() * schedule.lanes.count <= kMostHeldElements;
}

}  // namespace

Kernel with_wide_stores(Kernel kernel) {
  const int last = kernel.rank() - 1;
  const Index& stored = kernel.stores.back().index;
  if (!kernel.reduces() && last > 0 && kernel.extent(last).is_static() &&
      kernel.extents[last] < kShortestSharedRun && stored.coefficient(last) == 1 &&
      stored.coefficient(last - 1) == kernel.extent(last) && contiguous_axis(kernel) != last)
    merge_with_next_axis(kernel, last - 1);
  return kernel;
}

LoopSchedule schedule_loops(const Kernel& kernel, const Hardware& hardware) {
  const int inner = contiguous_axis(kernel);
  LoopSchedule schedule{.lanes = choose_lanes(kernel, inner, hardware),
                        .row_is_contiguous = inner >= kernel.parallel_rank};
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (axis != inner)
      (axis < kernel.parallel_rank ? schedule.row_axes : schedule.reduced_axes).push_back(axis);
  }
  (schedule.row_is_contiguous ? schedule.reduced_axes : schedule.row_axes).push_back(inner);
  schedule.rows = kernel.rows();
  schedule.row_length = kernel.row_length();
  (schedule.row_is_contiguous ? schedule.row_length : schedule.rows) /= schedule.lanes.count;
  if (schedule.row_is_contiguous) {
    share_contiguous_rows(schedule, kernel.extents[inner], hardware);
  } else {
    share_strided_rows(schedule, hardware);
  }
  schedule.row_varies = !kernel.has_static_rows();
  schedule.keeps_row_in_registers = fits_registers(schedule);

  const auto is_bound = [](const Expr& expr) { return expr.kind == Expr::Kind::InRange; };
  const bool may_hold_lengths = kernel.parallel_rank > 1 || std::ranges::any_of(kernel.exprs, is_bound);
  const bool is_cheap = schedule.threads_per_row >= kWarpThreads ||
                        schedule.rows * schedule.threads_per_row <= kMostLatencyBoundThreads;
  schedule.takes_sizes_at_run_time = may_hold_lengths && is_cheap && is_static(kernel);
  return schedule;
}

LoopSchedule schedule_row_in_block(const Kernel& kernel, const Hardware& hardware, int threads) {
  LoopSchedule schedule = schedule_loops(kernel, hardware);
  schedule.threads_per_row = threads;
  schedule.rows_per_block = 1;
  schedule.keeps_row_in_registers = fits_registers(schedule);
  schedule.takes_sizes_at_run_time = false;
  return schedule;
}

std::optional<TransposeSchedule> schedule_transpose(const Kernel& kernel) {
  if (kernel.reduces()) return std::nullopt;
  const auto long_contiguous_axis = [&](const Index& index) {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (is_contiguous_along(index, axis) && kernel.extents[axis] >= kShortestTransposedAxis) return axis;
    }
    return -1;
  };
  TransposeSchedule schedule{.read_axis = -1, .write_axis = long_contiguous_axis(kernel.stores.back().index)};
  for (int id = 0; id < std::ssize(kernel.exprs) && schedule.write_axis >= 0; ++id) {
    const Expr& expr = kernel.exprs[id];
    const int axis = expr.kind == Expr::Kind::Load ? long_contiguous_axis(expr.index) : -1;
    const bool crosses = axis >= 0 && expr.index.coefficient(schedule.write_axis) != 0 &&
                         !is_contiguous_along(expr.index, schedule.write_axis);
    if (!crosses || (schedule.read_axis >= 0 && axis != schedule.read_axis) ||
        schedule.staged_loads.size() == kMostStagedLoads)
      continue;
    schedule.read_axis = axis;
    schedule.staged_loads.push_back(id);
  }
  return schedule.staged_loads.empty() ? std::nullopt : std::optional(schedule);
}

}  // namespace graphrun::codegen::cuda
