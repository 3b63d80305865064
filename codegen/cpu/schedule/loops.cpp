#include "codegen/cpu/schedule/loops.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "codegen/cpu/schedule/borders.h"
#include "codegen/cpu/schedule/loop_costs.h"
#include "codegen/cpu/schedule/shared_work.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// Keeping a value takes a store and a load.
constexpr int64_t kWorthKeeping = 2 * kLoadCost;

/// A kept row should stay in the second-level cache.
constexpr int64_t kLongestKeptRow = 32768;

/// Long enough to hide the cost of finding an item's coordinates, short enough to share out evenly.
constexpr int64_t kItemElements = 4096;

/// An item writes lines this long. What it reads for one band of them stays in the cache for the next.
constexpr int64_t kTransposedChunk = 512;

/// An item reads this much along the tile axis, so that it uses the whole of each cache line, wherever that
/// starts.
constexpr int64_t kTransposedDepth = 256;

constexpr int64_t kPlanesSharingMasks = 16;

constexpr int64_t kPrefetchedRowsPerCache = 4;
constexpr int64_t kShortestPrefetchedColumn = 256;
constexpr int64_t kMostRegistersOfColumns = 8;
constexpr size_t kMostExprsOfColumns = 8;
constexpr size_t kMostExprsOfBag = 12;
constexpr int64_t kMostElementsOfShortBag = 16384;

/// As with an exponential. In a cheaper sweep, prefetches only get in the way.
constexpr int64_t kCostlySweep = 16;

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
  const bool may_be_long = kernel.extents[axis] >= 2 * lanes || !kernel.extent(axis).is_static();
  if (may_be_long && is_long_walk(kernel, axis)) return 2;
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
  schedule.batches_rows = can_batch_rows(kernel, schedule.vector.lanes);
  if (schedule.batches_rows) schedule.item_extents.back() = schedule.vector.lanes;
  const std::vector<int> costly = worth_keeping(kernel, axis);
  if (costly.empty()) return;
  const int64_t extent = kernel.extents[axis];
  const int64_t padded_row = kernel.row_length() / extent * round_up(extent, schedule.vector.lanes);
  if (kernel.has_static_rows() && padded_row <= kLongestKeptRow) {
    schedule.kept = costly;
    schedule.scratch_length = padded_row * schedule.item_extents.back();
  } else if (const std::optional<int> store = store_with_room_for(kernel, costly.back(), axis)) {
    schedule.kept_in_result = {costly.back(), *store};
  }
}

/// Whether the second sweep would leave memory idle for long, over rows that come from beyond the cache.
bool gains_from_prefetch(const Kernel& kernel, const VectorLoop& loop, const Machine& machine) {
  const int64_t length = kernel.row_length();
  const bool ends_in_masked_load = length % loop.lanes != 0;  // at which the processor stops fetching ahead
  if ((!machine.gains_from_row_prefetch && !ends_in_masked_load) || !kernel.has_static_rows() ||
      length != kernel.extents[loop.axis] || length < 4 * loop.lanes ||
      length * size_of(DType::F32) * kPrefetchedRowsPerCache > machine.cache_bytes ||
      kernel.rows() * length <= machine.cache_bytes / size_of(DType::F32))
    return false;
  int64_t cost = 0;
  for (const Expr& expr : kernel.exprs) {
    if (expr.pass == 1 && (expr.axes >> loop.axis & 1) != 0) cost += cost_of(expr);
  }
  return cost >= kCostlySweep;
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

/// Nothing unless they cost less than `cost`.
std::optional<LoopSchedule> schedule_planes(const Kernel& kernel, double cost, Isa isa) {
  constexpr int64_t kElementsPerWord = 2;
  const int lanes = isa.float_lanes();
  std::optional<LoopSchedule> best;
  for (int axis = 0; axis < kernel.parallel_rank && kernel.reduces(); ++axis) {
    if (2 * kernel.extents[axis] <= lanes) continue;
    const std::vector<Plane> planes = find_planes(kernel, axis);
    if (planes.empty() || cost_in_planes(kernel, planes, axis, lanes) >= cost) continue;
    cost = cost_in_planes(kernel, planes, axis, lanes);
    best = {.vector = vector_loop(kernel, axis, isa),
            .item_extents = {kernel.extents.begin(), kernel.extents.begin() + kernel.parallel_rank},
            .scratch_length = std::ranges::max(planes, {}, &Plane::length).length * lanes / kElementsPerWord,
            .unrolls_reduced_axes = may_unroll_rows(kernel),
            .planes = planes};
    std::fill_n(best->item_extents.begin(), axis, 1);
    best->item_extents[axis] = best->vector.wide_lanes = lanes;
  }
  return best;
}

/// A few registers' worth of long columns are swept together under a mask, so that memory is read only once.
void take_columns_at_once(const Kernel& kernel, Isa isa, VectorLoop& loop) {
  const int64_t extent = kernel.extents[loop.axis];
  const auto in_order = [&](const Expr& expr) {
    const std::optional<int64_t> stride = steady_stride(kernel, expr.index, loop.axis);
    return stride == 0 || stride == 1;
  };
  if (isa.has(Feature::Avx512) && loop.axis > 0 && kernel.extent(loop.axis).is_static() &&
      kernel.row_length() >= kShortestPrefetchedColumn && extent > loop.wide_lanes &&
      extent < kMostRegistersOfColumns * loop.lanes && kernel.exprs.size() <= kMostExprsOfColumns &&
      std::ranges::count(kernel.exprs, Expr::Kind::Reduce, &Expr::kind) == 1 &&
      std::ranges::all_of(kernel.exprs, in_order))
    loop.lanes = loop.wide_lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(extent)));
}

/// Memory gives a whole row of a table far sooner than its pieces, so a sweep takes half the registers.
/// False if there are no such rows.
bool take_gathered_rows_whole(const Kernel& kernel, const Machine& machine, LoopSchedule& schedule) {
  const Isa isa = machine.isa;
  VectorLoop& loop = schedule.vector;
  if (!isa.has(Feature::Avx2) || !kernel.reduces() || may_unroll_rows(kernel) || loop.axis == 0 ||
      !kernel.extent(loop.axis).is_static() || kernel.exprs.size() > kMostExprsOfBag ||
      sweeps_of(kernel).size() > 1)
    return false;
  std::vector<int> rows;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    const std::optional<int64_t> stride = steady_stride(kernel, expr.index, loop.axis);
    if (stride != 0 && stride != 1) return false;
    const std::vector<int> places = inputs_of(expr);
    if (expr.kind == Expr::Kind::Load && stride == 1 && expr.guard == kNoGuard && places.size() == 1 &&
        (kernel.exprs[places[0]].axes >> (kernel.rank() - 1) & 1) != 0)
      rows.push_back(id);
  }
  if (rows.empty()) return false;
  const auto lanes_for = [lanes = loop.lanes, &isa](int64_t columns) {
    const auto most = static_cast<uint64_t>(isa.vector_registers) / 2 * lanes;
    return static_cast<int>(std::bit_ceil(std::clamp<uint64_t>(columns, lanes, most)));
  };
  loop.wide_lanes = lanes_for(kernel.extents[loop.axis]);
  loop.lanes = lanes_for((kernel.extents[loop.axis] - 1) % loop.wide_lanes + 1);
  // A masked load fetches the lines of its idle lanes too.
  if (2 * kernel.extents[loop.axis] <= isa.float_lanes())
    loop.lanes = loop.wide_lanes = isa.float_lanes() / 2;

  std::ranges::copy_if(rows, std::back_inserter(schedule.gathered_rows), [&](int id) {
    return kernel.exprs[id].index.highest().typical() * size_of(kernel.exprs[id].dtype) > machine.cache_bytes;
  });
  // A guard that was tested for one bag would not hold for the next.
  const auto is_guarded = [](const Expr& expr) { return expr.guard != kNoGuard; };
  schedule.prefetches_next_bag = kernel.row_length() * loop.wide_lanes <= kMostElementsOfShortBag &&
                                 std::ranges::none_of(kernel.exprs, is_guarded);
  return true;
}

int partial_totals_of(const Kernel& kernel, const VectorLoop& loop, Isa isa) {
  constexpr int64_t kChainsThatHideLatency = 4;
  constexpr size_t kMostExprsOfPartialTotals = 16;
  if (!kernel.reduces() || kernel.extents.back() < kShortestPrefetchedColumn ||
      !kernel.extent(loop.axis).is_static() || kernel.exprs.size() > kMostExprsOfPartialTotals ||
      sweeps_of(kernel).size() > 1)
    return 1;
  const int64_t chains = std::ranges::count(kernel.exprs, Expr::Kind::Reduce, &Expr::kind) *
                         ceil_div(kernel.extents[loop.axis], isa.float_lanes());
  return static_cast<int>(ceil_div(kChainsThatHideLatency, chains));
}

void schedule_tiles(int tile_axis, std::vector<int> loads, LoopSchedule& schedule) {
  schedule.tile_axis = tile_axis;
  schedule.transposed = std::move(loads);
  schedule.item_extents[schedule.vector.axis] = kTransposedChunk;
  schedule.item_extents[tile_axis] = kTransposedDepth;
  schedule.vector.wide_lanes = schedule.vector.lanes;
  schedule.unrolls_columns = false;
}

void schedule_columns(const Kernel& kernel, const Machine& machine, LoopSchedule& schedule) {
  const Isa isa = machine.isa;
  if (!take_gathered_rows_whole(kernel, machine, schedule))
    take_columns_at_once(kernel, isa, schedule.vector);
  // Narrower steps leave more of a line clear of its borders.
  VectorLoop narrow = schedule.vector;
  narrow.wide_lanes = narrow.lanes;
  if (isa.has(Feature::Avx512) && kernel.reduces() && !find_border_checks(kernel, narrow).empty())
    schedule.vector = narrow;
  const VectorLoop& loop = schedule.vector;
  schedule.item_extents[loop.axis] = round_up(ceil_div(kItemElements, kernel.row_length()), loop.wide_lanes);
  if (can_interleave(kernel, loop.axis)) {
    schedule.interleaves_last_axis = true;
    schedule.item_extents.back() = kernel.extents.back();
    const std::optional<int> tile_axis = find_axis_of_runs(kernel, loop.axis, loop.lanes);
    if (!tile_axis) return schedule_sharing(kernel, schedule);
    return schedule_tiles(*tile_axis, loads_of_runs_along(kernel, *tile_axis, loop.axis), schedule);
  }
  if (shares_lines_with_next_items(kernel, loop)) schedule.item_extents[loop.axis] = loop.wide_lanes;
  schedule.unrolls_reduced_axes = may_unroll_rows(kernel);
  schedule.partial_totals = partial_totals_of(kernel, loop, isa);
  schedule.prefetches_columns = kernel.reduces() && kernel.extents.back() >= kShortestPrefetchedColumn;
  schedule.border_checks = find_border_checks(kernel, loop);
  unroll_short_lines(kernel, isa, schedule);
  if (const std::optional<int> planes = find_axis_sharing_masks(kernel, schedule, isa)) {
    schedule.vector.wide_lanes = loop.lanes;
    schedule.sharing_axis = planes;
    schedule.item_extents[*planes] = kPlanesSharingMasks;
    schedule.item_extents[loop.axis] = kItemElements;
  }
  if (const std::optional<int> tile_axis = find_tile_axis(kernel, loop.axis)) {
    if (fills_gaps(kernel, *tile_axis, loop.axis))
      schedule.dense_tile_lines = static_cast<int>(kernel.extents[*tile_axis]);
    return schedule_tiles(*tile_axis, loads_contiguous_along(kernel, *tile_axis, loop.axis), schedule);
  }
  if (schedule.sharing_axis || schedule.unrolls_columns) return;
  schedule.segments = find_segments(kernel, loop.axis, schedule.item_extents[loop.axis], loop.lanes);
  if (!schedule.segments.empty()) return schedule.border_checks.clear();
  kernel.reduces() ? schedule_shared_vectors(kernel, schedule) : schedule_sharing(kernel, schedule);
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
  return stride >= 2 && stride <= longest_shuffled_stride(isa.float_lanes()) &&
         (size_of(dtype) >= 4 || !is_masked) && isa.has(Feature::Avx2);
}

std::optional<int64_t> permuted_table(const Kernel& kernel, const Expr& load, int axis, Isa isa) {
  if (load.kind != Expr::Kind::Load || load.guard != kNoGuard || size_of(load.dtype) != 4 ||
      !isa.has(Feature::Avx2))
    return std::nullopt;
  std::optional<int64_t> length;
  for (const auto& [coefficient, atom] : load.index.terms()) {
    if (atom.dividend) return std::nullopt;
    const bool is_value = atom.kind == Index::Atom::Kind::Value;
    if (is_value ? (kernel.exprs[atom.id].axes >> axis & 1) == 0 : atom.id != axis) continue;
    if (!is_value || length || coefficient != 1 || !atom.max.is_static()) return std::nullopt;
    length = atom.max.fixed() + 1;
  }
  const int most_registers = isa.has(Feature::Avx512) ? 16 : 4;  // about as long as a gather takes
  return length <= most_registers * isa.float_lanes() ? length : std::nullopt;
}

std::optional<int> phases_of(const Kernel& kernel, const Index& index, int axis, int lanes) {
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom.kind != Index::Atom::Kind::Remainder || atom.dividend->coefficient(axis) != 1 ||
        (atom.divisor != 2 && atom.divisor != 4) || std::abs(coefficient.typical()) < lanes ||
        atom.divisor == lanes)
      continue;
    const Index& position = *atom.dividend;
    const Index rest = index + (position % atom.divisor * coefficient + position / atom.divisor) * -1;
    if (position.is_affine() && (axes_of(kernel, rest) >> axis & 1) == 0)
      return static_cast<int>(atom.divisor.fixed());
  }
  return std::nullopt;
}

VectorLoop vector_loop(const Kernel& kernel, int axis, Isa isa) {
  const auto is_narrow = [](const auto& access) { return fits_32_bits(access.index); };
  return {.axis = axis,
          .lanes = isa.float_lanes(),
          .wide_lanes = isa.float_lanes() * unroll_factor(kernel, axis, isa),
          .has_narrow_indices =
              std::ranges::all_of(kernel.exprs, is_narrow) && std::ranges::all_of(kernel.stores, is_narrow)};
}

LoopSchedule schedule_loops(const Kernel& kernel, const Machine& machine) {
  const Isa isa = machine.isa;
  const int axis = cheapest_axis(kernel, isa.float_lanes());
  LoopSchedule schedule{.vector = vector_loop(kernel, axis, isa),
                        .item_extents = Shape(kernel.parallel_rank, 1)};
  if (schedule.vector.axis < kernel.parallel_rank) {
    schedule_columns(kernel, machine, schedule);
    schedule.vector.overlaps_at_end = may_overlap_at_end(kernel, schedule, isa);
  } else {
    schedule_rows(kernel, schedule);
    if (!schedule.batches_rows) schedule.border_checks = find_last_part_checks(kernel, schedule.vector);
    schedule.prefetches_rows = gains_from_prefetch(kernel, schedule.vector, machine);
  }
  if (schedule.unrolls_columns) return schedule;
  return schedule_planes(kernel, cost_per_point(kernel, axis, isa.float_lanes()), isa).value_or(schedule);
}

int64_t item_count(const Shape& extents, const LoopSchedule& schedule) {
  int64_t count = 1;
  for (size_t axis = 0; axis < schedule.item_extents.size(); ++axis)
    count *= ceil_div(extents[axis], schedule.item_extents[axis]);
  return count;
}

double cycles_per_point(const Kernel& kernel, const LoopSchedule& schedule) {
  const VectorLoop& loop = schedule.vector;
  return (schedule.planes.empty() ? cost_per_point(kernel, loop.axis, loop.lanes)
                                  : cost_in_planes(kernel, schedule.planes, loop.axis, loop.lanes)) /
         2;
}

std::string to_string(const VectorLoop& loop) {
  return format("a{} in steps of {} and {}{}{}{}", loop.axis, loop.wide_lanes, loop.lanes,
                loop.overlaps_at_end ? ", the last overlapping" : "",
                loop.has_narrow_indices ? "" : ", 64-bit indices", loop.streams_results ? ", streamed" : "");
}

std::string to_string(const LoopSchedule& schedule) {
  std::string text = format("{}, items of {}", schedule.vector, schedule.item_extents);
  for (const int id : schedule.transposed)
    text += format(", e{} transposed from a{}", id, schedule.tile_axis);
  if (schedule.dense_tile_lines > 0) text += format(" in dense tiles of {}", schedule.dense_tile_lines);
  for (const int id : schedule.kept) text += format(", e{} kept", id);
  if (schedule.kept_in_result) text += format(", e{} kept in the result", schedule.kept_in_result->first);
  for (const Plane& plane : schedule.planes)
    text += format(", b{} in planes of {}", plane.buffer, plane.length);
  if (schedule.batches_rows) text += ", rows batched";
  for (const Segment& segment : schedule.segments)
    text += format(", a {} from {}", segment.copied_load ? "copy" : "segment", segment.begin);
  if (schedule.lanes_per_row > 0) text += format(", {} lanes to a row", schedule.lanes_per_row);
  if (schedule.interleaved_rows > 0)
    text += format(", {} rows interleaved, {} lanes left over", schedule.interleaved_rows,
                   schedule.lanes_in_last_step);
  if (schedule.interleaves_last_axis) text += ", last axis interleaved";
  if (schedule.sharing_axis) text += format(", work shared along a{}", *schedule.sharing_axis);
  if (schedule.takes_whole_lines) text += " in whole lines";
  for (const int id : schedule.shared_lines) text += format(", e{} in a shared line", id);
  if (schedule.unrolls_reduced_axes) text += ", rows unrolled";
  if (schedule.partial_totals > 1) text += format(", {} partial totals", schedule.partial_totals);
  if (schedule.unrolls_columns) text += ", columns unrolled";
  if (!schedule.border_checks.empty()) text += ", border apart";
  if (schedule.prefetches_rows) text += ", rows prefetched";
  if (schedule.prefetches_columns) text += ", columns prefetched";
  for (const int buffer : schedule.vector.prefetched_buffers) text += format(", b{} prefetched", buffer);
  for (const int id : schedule.gathered_rows)
    text += format(", the rows of e{} prefetched{}", id, schedule.prefetches_next_bag ? " a bag ahead" : "");
  return text;
}

}  // namespace graphrun::codegen::cpu
