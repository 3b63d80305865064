#include "codegen/cpu/schedule/loops.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "codegen/run_time_sizes.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

// Costs are in vector instructions.
constexpr double kLoopStartCost = 8;
constexpr double kLaneFoldCost = 16;
constexpr double kShuffleCost = 3;
constexpr double kScatterOverGather = 3;
constexpr int64_t kLoadCost = 2;

/// Lanes this many bytes apart each fetch a line, and crowd into a few sets of the cache.
constexpr int64_t kFarStride = 256;

/// Keeping a value takes a store and a load.
constexpr int64_t kWorthKeeping = 2 * kLoadCost;

/// A kept row should stay in the second-level cache.
constexpr int64_t kLongestKeptRow = 32768;

/// Long enough to hide the cost of finding an item's coordinates, short enough to share out evenly.
constexpr int64_t kItemElements = 4096;

/// The tiles of one item stay in the first-level cache.
constexpr int64_t kTransposedChunk = 128;
constexpr int64_t kShortestTransposed = 8;
constexpr int64_t kLongestTransposedRow = 32;

/// An item reads this much along the tile axis, so that it uses the whole of each cache line.
constexpr int64_t kTransposedDepth = 16;

/// Each position has streams of its own through memory, which often fall in the same sets of the cache.
constexpr int64_t kSharingPositions = 8;
constexpr int64_t kWorthSharing = 32;

constexpr size_t kMostExprsEmittedTwice = 32;
constexpr int64_t kLongestUnrolledRow = 27;
constexpr int64_t kMostUnrolledTaps = 100;
constexpr int64_t kLongestInterleaved = 4;
constexpr int64_t kLongestShuffledStride = 4;
constexpr int64_t kLongestPrefetchedRow = 8192;
constexpr int64_t kShortestPrefetchedColumn = 256;

/// As with an exponential. In a cheaper sweep, prefetches only get in the way.
constexpr int64_t kCostlySweep = 16;

int64_t cost_of(const Expr& expr) {
  if (expr.kind == Expr::Kind::Apply) return ir::info(expr.primitive).cost;
  if (expr.kind == Expr::Kind::Constant) return 0;
  return expr.kind == Expr::Kind::Load ? kLoadCost : 1;
}

bool moves_in_order(const Kernel& kernel, const Index& index, int axis, int lanes) {
  const std::optional<int64_t> stride = lane_stride(kernel, index, axis, lanes);
  return stride == 0 || stride == 1;
}

bool can_interleave(const Kernel& kernel, int axis) {
  const int last = kernel.rank() - 1;
  const auto is_dense = [&](const Store& store) {
    return store.guard == kNoGuard && store.index.is_affine() && store.index.coefficient(last) == 1 &&
           store.index.coefficient(axis) == kernel.extents[last];
  };
  return !kernel.reduces() && axis == last - 1 && kernel.extent(last).is_static() &&
         kernel.extents[last] <= kLongestInterleaved && kernel.exprs.size() <= 64 &&
         std::ranges::all_of(kernel.stores, is_dense);
}

/// The cost of one vector along `axis`. What is done once for each row counts for a part of each point.
double vector_cost(const Kernel& kernel, int axis, int lanes) {
  const auto share = [&](AxisSet axes) {
    return (axes & kernel.reduced_axes()) != 0 ? 1.0 : 1.0 / static_cast<double>(kernel.row_length());
  };
  const auto scattered_cost = [&](const auto& access) -> double {
    if (moves_in_order(kernel, access.index, axis, lanes)) return 0;
    const std::optional<int64_t> stride = lane_stride(kernel, access.index, axis, lanes);
    const bool is_far =
        stride && std::abs(*stride) * size_of(kernel.buffers[access.buffer].dtype) >= kFarStride;
    return lanes * (is_far ? 2.5 : stride ? 1 : 2);
  };
  const auto sweeps = static_cast<double>(std::max<size_t>(sweeps_of(kernel).size(), 1));
  double cost = 1;
  for (const Expr& expr : kernel.exprs) {
    const double access = expr.kind == Expr::Kind::Load ? sweeps * scattered_cost(expr) : 0;
    cost += share(expr.axes) * (static_cast<double>(cost_of(expr)) + access);
  }
  for (const Store& store : kernel.stores)
    cost += share(store.axes) *
            (1 + (can_interleave(kernel, axis) ? kShuffleCost : kScatterOverGather * scattered_cost(store)));
  return cost;
}

double cost_per_point(const Kernel& kernel, int axis, int lanes) {
  const int64_t extent = kernel.extents[axis];
  const double loop = vector_cost(kernel, axis, lanes) * static_cast<double>(ceil_div(extent, lanes));
  const auto row_length = static_cast<double>(kernel.row_length());
  if (axis < kernel.parallel_rank) return (loop + kLoopStartCost / row_length) / static_cast<double>(extent);
  const auto reductions =
      static_cast<double>(std::ranges::count(kernel.exprs, Expr::Kind::Reduce, &Expr::kind));
  return (loop + kLoopStartCost) / static_cast<double>(extent) + reductions * kLaneFoldCost / row_length;
}

int cheapest_axis(const Kernel& kernel, int lanes) {
  std::vector<double> costs(kernel.rank());
  for (int axis = 0; axis < kernel.rank(); ++axis) costs[axis] = cost_per_point(kernel, axis, lanes);
  return static_cast<int>(std::min_element(costs.rbegin(), costs.rend()).base() - costs.begin()) - 1;
}

bool fits_32_bits(const Index& index) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  bool fits = guard_less(-kLimit, index.lowest()) && guard_less(index.highest(), kLimit);
  index.for_each_atom([&](const Index::Atom& atom) {
    if (atom.dividend)
      fits &= guard_less(atom.dividend->highest(), kLimit) && guard_less(atom.divisor, kLimit);
  });
  return fits;
}

/// Several registers at a time hide the latency of arithmetic, until their values no longer fit.
/// Each step of such a walk waits for the one before, so a second vector's walk fills the gaps. That takes a
/// third off a forest of full trees; four vectors spill.
bool is_long_walk(const Kernel& kernel, int axis) {
  constexpr int64_t kFewestChasedLoads = 4;
  return std::ranges::count(find_chased_loads(kernel, axis), true) >= kFewestChasedLoads;
}

int unroll_factor(const Kernel& kernel, int axis, Isa isa) {
  const int lanes = isa.float_lanes();
  if (kernel.extents[axis] >= 2 * lanes && is_long_walk(kernel, axis)) return 2;
  int64_t cost = 0;
  int64_t accumulators = 0;
  int64_t widest = 4;
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind == Expr::Kind::Reduce) ++accumulators;
    if ((expr.axes >> axis & 1) == 0) continue;
    cost += cost_of(expr);
    widest = std::max(widest, size_of(expr.dtype));
  }
  int factor = accumulators == 0 || accumulators > 3 || (cost > 16 && isa.vector_registers < 32) ? 2 : 4;
  if (widest > 4) factor /= 2;
  if (cost > 128) factor = 1;
  const auto suits = [&](int wide) {
    const auto in_order = [&](const auto& access) {
      return moves_in_order(kernel, access.index, axis, wide);
    };
    return wide <= kernel.extents[axis] && std::ranges::all_of(kernel.exprs, in_order) &&
           std::ranges::all_of(kernel.stores, in_order);
  };
  while (factor > 1 && !suits(factor * lanes)) factor /= 2;
  return factor;
}

/// The costly expressions at which a sweep would start to repeat the work of an earlier one.
std::vector<int> worth_keeping(const Kernel& kernel, int axis) {
  const auto varies = [&](int id) { return (kernel.exprs[id].axes >> axis & 1) != 0; };
  const auto count = static_cast<int>(kernel.exprs.size());
  std::vector<int64_t> cost_to_repeat(count);
  for (int id = 0; id < count; ++id) {
    if (!varies(id)) continue;
    int64_t cost = cost_of(kernel.exprs[id]);
    for (const int input : inputs_of(kernel.exprs[id])) cost += cost_to_repeat[input];
    cost_to_repeat[id] = std::min(cost, kWorthKeeping + 1);
  }
  std::vector<int> kept;
  std::vector<bool> computed(count);
  for (const Sweep& sweep : sweeps_of(kernel)) {
    std::vector<bool> needed(count);
    for (const int root : sweep.roots) needed[root] = true;
    for (int id = count - 1; id >= 0; --id) {
      if (!needed[id] || !varies(id)) continue;
      if (computed[id] && cost_to_repeat[id] > kWorthKeeping) {
        if (std::ranges::count(kept, id) == 0) kept.push_back(id);
        continue;
      }
      computed[id] = true;
      for (const int input : inputs_of(kernel.exprs[id])) needed[input] = true;
    }
  }
  return kept;
}

/// A store of the last sweep whose places can hold this expression until then.
std::optional<int> store_with_room_for(const Kernel& kernel, int id, int axis) {
  const Expr& expr = kernel.exprs[id];
  const int last_pass = static_cast<int>(sweeps_of(kernel).size()) - 1;
  const auto has_room = [&](const Store& store) {
    const auto shares_buffer = [&](const Store& other) { return other.buffer == store.buffer; };
    return store.pass == last_pass && store.guard == kNoGuard && store.index.is_affine() &&
           store.index.coefficient(axis) == 1 && (expr.axes & ~axes_of(kernel, store.index)) == 0 &&
           (kernel.reduced_axes() & ~axes_of(kernel, store.index)) == 0 &&
           kernel.buffers[store.buffer].dtype == expr.dtype &&
           std::ranges::count_if(kernel.stores, shares_buffer) == 1;
  };
  const auto found = std::ranges::find_if(kernel.stores, has_room);
  if (found == kernel.stores.end()) return std::nullopt;
  return static_cast<int>(found - kernel.stores.begin());
}

void schedule_rows(const Kernel& kernel, LoopSchedule& schedule) {
  const int axis = schedule.vector.axis;
  const std::vector<int> costly = worth_keeping(kernel, axis);
  if (costly.empty()) return;
  const int64_t extent = kernel.extents[axis];
  const int64_t padded_row = kernel.row_length() / extent * round_up(extent, schedule.vector.lanes);
  if (kernel.has_static_rows() && padded_row <= kLongestKeptRow) {
    schedule.kept = costly;
    schedule.scratch_length = padded_row;
  } else if (const std::optional<int> store = store_with_room_for(kernel, costly.back(), axis)) {
    schedule.kept_in_result = {costly.back(), *store};
  }
}

/// Whether the second sweep would leave memory idle for long, over rows that come from beyond the cache.
bool gains_from_prefetch(const Kernel& kernel, const VectorLoop& loop, const Machine& machine) {
  const int64_t length = kernel.row_length();
  const bool ends_in_masked_load = length % loop.lanes != 0;  // at which the processor stops fetching ahead
  if ((!machine.gains_from_row_prefetch && !ends_in_masked_load) || !kernel.has_static_rows() ||
      length != kernel.extents[loop.axis] || length < 4 * loop.lanes || length > kLongestPrefetchedRow ||
      kernel.rows() * length <= machine.cache_bytes / size_of(DType::F32))
    return false;
  int64_t cost = 0;
  for (const Expr& expr : kernel.exprs) {
    if (expr.pass == 1 && (expr.axes >> loop.axis & 1) != 0) cost += cost_of(expr);
  }
  return cost >= kCostlySweep;
}

std::vector<int> loads_contiguous_along(const Kernel& kernel, int axis, int vector_axis) {
  std::vector<int> loads;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    if (expr.kind != Expr::Kind::Load || !inputs_of(expr).empty() || expr.index.coefficient(axis) != 1)
      continue;
    const AxisSet others = axes_of(kernel, expr.index + Index::axis(axis, kernel.extent(axis)) * -1);
    const bool crosses = expr.index.is_affine()
                             ? expr.index.coefficient(vector_axis).typical() > 1
                             : (others >> vector_axis & 1) != 0 && (others >> axis & 1) == 0;
    if (crosses) loads.push_back(id);
  }
  return loads;
}

void find_transposed_loads(const Kernel& kernel, LoopSchedule& schedule) {
  const int along = schedule.vector.axis;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (axis == along || std::min(kernel.extents[axis], kernel.extents[along]) < kShortestTransposed)
      continue;
    const std::vector<int> loads = loads_contiguous_along(kernel, axis, along);
    if (loads.size() <= schedule.transposed.size()) continue;
    schedule.transposed = loads;
    schedule.tile_axis = axis;
  }
}

/// Whether each lane of some access has a cache line of its own, of which the next items want the rest.
bool shares_lines_with_next_items(const Kernel& kernel, const VectorLoop& loop) {
  const auto is_scattered = [&](const auto& access) {
    if (!access.index.coefficient(loop.axis).is_static()) return true;
    const std::optional<int64_t> stride = lane_stride(kernel, access.index, loop.axis, loop.lanes);
    return stride && std::abs(*stride) * size_of(kernel.buffers[access.buffer].dtype) >= kCacheLine;
  };
  const auto is_scattered_load = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && is_scattered(expr);
  };
  return loop.axis + 1 < kernel.parallel_rank && (std::ranges::any_of(kernel.exprs, is_scattered_load) ||
                                                  std::ranges::any_of(kernel.stores, is_scattered));
}

/// Whether the lanes of a gather lie the same distances apart all along `axis`, as in resizing each row.
bool gathers_alike(const Kernel& kernel, const Expr& load, int along, int axis) {
  if (load.kind != Expr::Kind::Load) return false;
  if ((load.axes >> axis & 1) == 0)
    return axis + 1 == along && !load.index.is_affine() && inputs_of(load).empty() &&
           !steady_stride(kernel, load.index, along);
  return std::ranges::any_of(load.index.terms(), [&](const Index::Term& term) {
    if (term.atom.kind != Index::Atom::Kind::Value) return false;
    const AxisSet axes = kernel.exprs[term.atom.id].axes;
    return (axes >> along & 1) != 0 && (axes >> axis & 1) == 0;
  });
}

/// The axis along which most of the work of a map's vector is the same, if that is much.
std::optional<int> find_sharing_axis(const Kernel& kernel, int along) {
  std::optional<int> best;
  int64_t most = kWorthSharing;
  for (int axis = 0; axis < along; ++axis) {
    int64_t shared = 0;
    for (const Expr& expr : kernel.exprs) {
      if ((expr.axes >> along & 1) != 0 && (expr.axes >> axis & 1) == 0) shared += cost_of(expr);
    }
    if (std::ranges::any_of(kernel.exprs,
                            [&](const Expr& expr) { return gathers_alike(kernel, expr, along, axis); }))
      shared += kWorthSharing;
    if (kernel.extents[axis] == 1 || shared < most) continue;
    best = axis;
    most = shared;
  }
  return best;
}

/// An outer axis that goes through the cache lines of a load whose lanes each have one of their own.
std::optional<int> find_axis_within_lines(const Kernel& kernel, int along) {
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind != Expr::Kind::Load || !expr.index.is_affine() ||
        expr.index.coefficient(along).typical() * size_of(expr.dtype) < kCacheLine)
      continue;
    for (int axis = 0; axis < along; ++axis) {
      if (expr.index.coefficient(axis) == 1) return axis;
    }
  }
  return std::nullopt;
}

bool interleaves_from_far_apart(const Kernel& kernel, int along) {
  const std::optional<int> within_lines =
      can_interleave(kernel, along) ? find_axis_within_lines(kernel, along) : std::nullopt;
  return within_lines && kernel.extents[*within_lines] >= kShortestTransposed;
}

/// Whether a map's lines are short groups that fill no vectors, and lie end to end wherever there are many.
bool has_ragged_groups(const Kernel& kernel, int along, Isa isa) {
  const ir::Dim group = kernel.extent(along + 1);
  const auto runs_on = [&](const auto& access) {
    return access.index.is_affine() && access.guard == kNoGuard &&
           (access.index.coefficient(along) == group * access.index.coefficient(along + 1) ||
            (access.axes >> (along - 1) & 1) == 0);
  };
  const auto streams = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.index.coefficient(along + 1) == 1 &&
           (expr.axes >> (along - 1) & 1) != 0;
  };
  return !kernel.reduces() && group.is_static() && group.fixed() < 3 * isa.float_lanes() &&
         group.fixed() % isa.float_lanes() != 0 && kernel.stores[0].index.coefficient(along + 1) == 1 &&
         std::ranges::any_of(kernel.exprs, streams) && std::ranges::all_of(kernel.stores, runs_on) &&
         std::ranges::all_of(kernel.exprs, runs_on);
}

void schedule_sharing(const Kernel& kernel, LoopSchedule& schedule) {
  const std::optional<int> within_lines = find_axis_within_lines(kernel, schedule.vector.axis);
  schedule.sharing_axis = within_lines ? within_lines : find_sharing_axis(kernel, schedule.vector.axis);
  if (!schedule.sharing_axis) return;
  schedule.item_extents[*schedule.sharing_axis] =
      within_lines ? kCacheLine / size_of(DType::F32) : kSharingPositions;
}

/// None unless they would need masks, which are dear without AVX-512, and most vectors pass them.
std::vector<int> find_border_checks(const Kernel& kernel, const VectorLoop& loop, Isa isa) {
  if (isa.has(Feature::Avx512) || kernel.exprs.size() > kMostExprsEmittedTwice || !kernel.has_static_rows() ||
      kernel.extents[loop.axis] < 3 * loop.wide_lanes)
    return {};
  std::vector<int> checks;
  bool needs_mask = false;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    if (expr.kind != Expr::Kind::InRange || !expr.index.is_affine()) continue;
    const auto is_static = [](const Index::Term& term) { return term.coefficient.is_static(); };
    const int64_t span = (expr.index.highest() - expr.index.lowest()).typical();
    if (!std::ranges::all_of(expr.index.terms(), is_static) || 4 * expr.extent.typical() < 3 * span) continue;
    checks.push_back(id);
    needs_mask |= (expr.axes >> loop.axis & 1) != 0;
  }
  return needs_mask ? checks : std::vector<int>();
}

/// Those that all rows pass but the last part of one that was cut.
std::vector<int> find_last_part_checks(const Kernel& kernel, const VectorLoop& loop, Isa isa) {
  std::vector<int> checks = find_border_checks(kernel, loop, isa);
  std::erase_if(checks, [&](int id) { return (kernel.exprs[id].axes & ~kernel.reduced_axes()) == 0; });
  return checks;
}

/// Without AVX-512, the masks would be most of the work of a window over a small plane.
void unroll_short_lines(const Kernel& kernel, Isa isa, LoopSchedule& schedule) {
  const VectorLoop& loop = schedule.vector;
  const int64_t extent = kernel.extents[loop.axis];
  const auto is_check = [](const Expr& expr) {
    return expr.kind == Expr::Kind::InRange && expr.index.is_affine();
  };
  const auto is_along_line = [&](const Expr& expr) { return (expr.axes >> loop.axis & 1) != 0; };
  const auto may_be_overwritten = [&](const Expr& expr) {  // as state is, in place
    return expr.kind == Expr::Kind::Load && !kernel.buffers[expr.buffer].is_constant &&
           (expr.axes & kernel.reduced_axes()) == 0;
  };
  if (isa.has(Feature::Avx512) || !schedule.unrolls_reduced_axes || loop.axis == 0 || !is_static(kernel) ||
      extent < loop.lanes || ceil_div(extent, loop.lanes) * kernel.row_length() > kMostUnrolledTaps ||
      kernel.exprs.size() > kMostExprsEmittedTwice || std::ranges::any_of(kernel.exprs, may_be_overwritten) ||
      std::ranges::none_of(kernel.exprs,
                           [&](const Expr& expr) { return is_check(expr) && is_along_line(expr); }))
    return;
  schedule.unrolls_columns = true;
  schedule.item_extents[loop.axis] = extent;
  schedule.border_checks.clear();
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (is_check(kernel.exprs[id]) && !is_along_line(kernel.exprs[id])) schedule.border_checks.push_back(id);
  }
}

/// Each lane has a short row, as of a classifier's scores, which it would gather element by element.
void transpose_short_rows(const Kernel& kernel, LoopSchedule& schedule) {
  const VectorLoop& loop = schedule.vector;
  const int last = kernel.rank() - 1;
  if (last != kernel.parallel_rank || !kernel.has_static_rows() ||
      kernel.extents[last] > kLongestTransposedRow || kernel.extents[last] <= kLongestShuffledStride ||
      kernel.extents[loop.axis] < kShortestTransposed)
    return;
  schedule.transposed = loads_contiguous_along(kernel, last, loop.axis);
  if (schedule.transposed.empty()) return;
  schedule.tile_axis = last;
  schedule.item_extents[loop.axis] = kTransposedChunk;
  schedule.scratch_length = kTransposedChunk * round_up(kernel.extents[last], loop.lanes);
}

/// Without AVX-512, a masked store or gather takes as long as several whole vectors.
bool may_overlap_at_end(const Kernel& kernel, const LoopSchedule& schedule, Isa isa) {
  const VectorLoop& loop = schedule.vector;
  const int64_t extent = kernel.extents[loop.axis];
  const auto starts_anywhere = [&](const auto& access) {
    return steady_stride(kernel, access.index, loop.axis) ||
           !lane_stride(kernel, access.index, loop.axis, loop.lanes);
  };
  const auto may_be_overwritten = [&](const Expr& expr) {  // as state is, in place
    return expr.kind == Expr::Kind::Load && !kernel.buffers[expr.buffer].is_constant &&
           std::ranges::count(kernel.stores, expr.index, &Store::index) > 0;
  };
  return !isa.has(Feature::Avx512) && loop.axis > 0 && kernel.extent(loop.axis).is_static() &&
         extent % loop.lanes != 0 && extent > loop.lanes && extent <= schedule.item_extents[loop.axis] &&
         !schedule.interleaves_last_axis && std::ranges::all_of(kernel.exprs, starts_anywhere) &&
         std::ranges::all_of(kernel.stores, starts_anywhere) &&
         std::ranges::none_of(kernel.exprs, may_be_overwritten);
}

void schedule_columns(const Kernel& kernel, Isa isa, LoopSchedule& schedule) {
  const VectorLoop& loop = schedule.vector;
  schedule.item_extents[loop.axis] = round_up(ceil_div(kItemElements, kernel.row_length()), loop.wide_lanes);
  if (can_interleave(kernel, loop.axis)) {
    schedule.interleaves_last_axis = true;
    schedule.item_extents.back() = kernel.extents.back();
    schedule_sharing(kernel, schedule);
    return;
  }
  if (shares_lines_with_next_items(kernel, loop)) schedule.item_extents[loop.axis] = loop.wide_lanes;
  schedule.unrolls_reduced_axes = kernel.reduces() && kernel.has_static_rows() &&
                                  kernel.row_length() <= kLongestUnrolledRow &&
                                  sweeps_of(kernel).size() == 1 && kernel.exprs.size() <= 64;
  schedule.prefetches_columns = kernel.reduces() && kernel.extents.back() >= kShortestPrefetchedColumn;
  schedule.border_checks = find_border_checks(kernel, loop, isa);
  unroll_short_lines(kernel, isa, schedule);
  if (schedule.unrolls_columns) return;
  if (kernel.reduces()) return transpose_short_rows(kernel, schedule);
  find_transposed_loads(kernel, schedule);
  if (schedule.transposed.empty()) return schedule_sharing(kernel, schedule);
  schedule.item_extents[loop.axis] = kTransposedChunk;
  schedule.item_extents[schedule.tile_axis] = kTransposedDepth;
  schedule.scratch_length = kTransposedChunk * loop.lanes;
}

}  // namespace

std::vector<int> roots_of(const std::vector<Store>& stores) {
  std::vector<int> roots;
  for (const Store& store : stores) {
    roots.push_back(store.value);
    if (store.guard != kNoGuard) roots.push_back(store.guard);
    store.index.for_each_atom([&](const Index::Atom& atom) {
      if (atom.kind == Index::Atom::Kind::Value) roots.push_back(atom.id);
    });
  }
  return roots;
}

std::vector<Sweep> sweeps_of(const Kernel& kernel) {
  std::vector<Sweep> sweeps;
  const auto sweep_number = [&](int pass) -> Sweep& {
    sweeps.resize(std::max<size_t>(sweeps.size(), pass + 1));
    return sweeps[pass];
  };
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (kernel.exprs[id].kind == Expr::Kind::Reduce)
      sweep_number(kernel.exprs[id].pass - 1).reductions.push_back(id);
  }
  for (const Store& store : kernel.stores) {
    if ((store.axes & kernel.reduced_axes()) != 0) sweep_number(store.pass).stores.push_back(store);
  }
  for (Sweep& sweep : sweeps) {
    sweep.roots = roots_of(sweep.stores);
    for (const int reduction : sweep.reductions) sweep.roots.push_back(kernel.exprs[reduction].operands[0]);
  }
  return sweeps;
}

std::vector<bool> find_chased_loads(const Kernel& kernel, int axis) {
  std::vector<bool> is_chased;
  std::vector<bool> is_gathered;  // or computed from what is
  for (const Expr& expr : kernel.exprs) {
    const std::vector<int> inputs = inputs_of(expr);
    const bool follows = std::ranges::any_of(inputs, [&](int input) { return is_gathered[input]; });
    const bool gathers = expr.kind == Expr::Kind::Load && std::ranges::any_of(inputs, [&](int input) {
                           return input != expr.guard && (kernel.exprs[input].axes >> axis & 1) != 0;
                         });
    is_chased.push_back(gathers && follows);
    is_gathered.push_back(gathers || follows);
  }
  return is_chased;
}

// AVX2 has no masked loads of narrow elements, and SSE2 none at all, and few shuffles.
bool is_shuffled_stride(int64_t stride, DType dtype, bool is_masked, Isa isa) {
  return stride >= 2 && stride <= kLongestShuffledStride && (size_of(dtype) >= 4 || !is_masked) &&
         isa.has(Feature::Avx2);
}

VectorLoop vector_loop(const Kernel& kernel, int axis, Isa isa) {
  const auto is_narrow = [](const auto& access) { return fits_32_bits(access.index); };
  return {.axis = axis,
          .lanes = isa.float_lanes(),
          .wide_lanes = isa.float_lanes() * unroll_factor(kernel, axis, isa),
          .has_narrow_indices =
              std::ranges::all_of(kernel.exprs, is_narrow) && std::ranges::all_of(kernel.stores, is_narrow)};
}

Kernel with_longer_lines(Kernel kernel, Isa isa) {
  const int along = kernel.rank() - 2;
  if (along >= 1 && (interleaves_from_far_apart(kernel, along) || has_ragged_groups(kernel, along, isa)))
    merge_with_next_axis(kernel, along);
  return kernel;
}

LoopSchedule schedule_loops(const Kernel& kernel, const Machine& machine) {
  const Isa isa = machine.isa;
  LoopSchedule schedule{.vector = vector_loop(kernel, cheapest_axis(kernel, isa.float_lanes()), isa),
                        .item_extents = Shape(kernel.parallel_rank, 1)};
  if (schedule.vector.axis < kernel.parallel_rank) {
    schedule_columns(kernel, isa, schedule);
    schedule.vector.overlaps_at_end = may_overlap_at_end(kernel, schedule, isa);
  } else {
    schedule_rows(kernel, schedule);
    schedule.border_checks = find_last_part_checks(kernel, schedule.vector, isa);
    schedule.prefetches_rows = gains_from_prefetch(kernel, schedule.vector, machine);
  }
  return schedule;
}

int64_t item_count(const Shape& extents, const LoopSchedule& schedule) {
  int64_t count = 1;
  for (size_t axis = 0; axis < schedule.item_extents.size(); ++axis)
    count *= ceil_div(extents[axis], schedule.item_extents[axis]);
  return count;
}

double cycles_per_point(const Kernel& kernel, const LoopSchedule& schedule) {
  return cost_per_point(kernel, schedule.vector.axis, schedule.vector.lanes) / 2;
}

std::string to_string(const VectorLoop& loop) {
  return format("a{} in steps of {} and {}{}{}", loop.axis, loop.wide_lanes, loop.lanes,
                loop.overlaps_at_end ? ", the last overlapping" : "",
                loop.has_narrow_indices ? "" : ", 64-bit indices");
}

std::string to_string(const LoopSchedule& schedule) {
  std::string text = format("{}, items of {}", schedule.vector, schedule.item_extents);
  for (const int id : schedule.transposed)
    text += format(", e{} transposed from a{}", id, schedule.tile_axis);
  for (const int id : schedule.kept) text += format(", e{} kept", id);
  if (schedule.kept_in_result) text += format(", e{} kept in the result", schedule.kept_in_result->first);
  if (schedule.lanes_per_row > 0) text += format(", {} lanes to a row", schedule.lanes_per_row);
  if (schedule.interleaves_last_axis) text += ", last axis interleaved";
  if (schedule.sharing_axis) text += format(", work shared along a{}", *schedule.sharing_axis);
  if (schedule.unrolls_reduced_axes) text += ", rows unrolled";
  if (schedule.unrolls_columns) text += ", columns unrolled";
  if (!schedule.border_checks.empty()) text += ", border apart";
  if (schedule.prefetches_rows) text += ", rows prefetched";
  if (schedule.prefetches_columns) text += ", columns prefetched";
  return text;
}

}  // namespace graphrun::codegen::cpu
