#include "codegen/cpu/schedule/loop_costs.h"

#include <algorithm>
#include <cstdlib>

namespace graphrun::codegen::cpu {
namespace {

constexpr double kLoopStartCost = 8;
constexpr double kLaneFoldCost = 16;
constexpr double kBatchedLaneFoldCost = 5;
constexpr double kShuffleCost = 3;
constexpr double kTileCost = 6;
constexpr double kPlaneCost = 10;
constexpr double kNarrowPlaneCost = 4;
constexpr double kScatterOverGather = 3;

/// Lanes this many bytes apart each fetch a line, and crowd into a few sets of the cache.
constexpr int64_t kFarStride = 256;

/// A batch of rows stays near the first-level cache. Longer rows must be more, to leave items for all
/// threads.
constexpr int64_t kLongestBatchedRow = 1024;
constexpr int64_t kBatchedElementsPerRow = 4;

/// Each piece of a concat is a tile of its own.
constexpr int64_t kMostGuardedTiles = 4;

constexpr int64_t kLongestUnrolledRow = 27;
constexpr int64_t kMostUnrolledExprs = 256;

/// Whether the lanes of a gather lie alike in each line, as in resizing. They are then mostly one
/// permutation.
bool has_steady_gaps(const Kernel& kernel, const Index& index, int axis) {
  return index.coefficient(axis) == 0 && std::ranges::all_of(index.terms(), [&](const Index::Term& term) {
           const AxisSet axes =
               term.atom.kind == Index::Atom::Kind::Value ? kernel.exprs[term.atom.id].axes : 0;
           if (term.atom.dividend) return false;
           return (axes >> axis & 1) == 0 || (axes == AxisSet{1} << axis && term.coefficient == 1);
         });
}

/// Whether the body may be written out for each position of this axis, which is too short for square tiles.
bool can_unroll(const Kernel& kernel, int axis) {
  return kernel.extent(axis).is_static() && kernel.extents[axis] < kShortestTransposed &&
         std::ssize(kernel.exprs) * std::max(kernel.extents[axis], kLongestShuffledStride) <=
             kMostUnrolledExprs;
}

/// The cost of one vector along `axis`. What is done once for each row counts for a part of each point.
double vector_cost(const Kernel& kernel, int axis, int lanes) {
  const auto share = [&](AxisSet axes) {
    return (axes & kernel.reduced_axes()) != 0 ? 1.0 : 1.0 / static_cast<double>(kernel.row_length());
  };
  const auto scattered_cost = [&](const auto& access, bool is_load) -> double {
    if (moves_in_order(kernel, access.index, axis, lanes)) return 0;
    const std::optional<int64_t> stride = lane_stride(kernel, access.index, axis, lanes);
    const bool is_far =
        stride && std::abs(*stride) * size_of(kernel.buffers[access.buffer].dtype) >= kFarStride;
    if (stride == -1 && is_load && kernel.extents[axis] >= lanes) return kShuffleCost;
    if (stride >= 2 && stride <= longest_shuffled_stride(lanes) && is_load)
      return kShuffleCost * static_cast<double>(std::min(*stride, kLongestShuffledStride + 1));
    if (const std::optional<int> phases =
            is_load && !stride ? phases_of(kernel, access.index, axis, lanes) : std::nullopt)
      return kShuffleCost * *phases;
    if (is_load && !stride && has_steady_gaps(kernel, access.index, axis)) return lanes / 2.0;
    return lanes * (is_far ? 2.5 : stride ? 1 : 2);
  };
  const auto sweeps = static_cast<double>(std::max<size_t>(sweeps_of(kernel).size(), 1));
  double cost = 1;
  const std::optional<int> tile_axis = find_tile_axis(kernel, axis);
  const std::optional<int> axis_of_runs = find_axis_of_runs(kernel, axis, lanes);
  const std::vector<int> tiled = axis_of_runs ? loads_of_runs_along(kernel, *axis_of_runs, axis)
                                 : tile_axis  ? loads_contiguous_along(kernel, *tile_axis, axis)
                                              : std::vector<int>();
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    cost += share(expr.axes) * static_cast<double>(cost_of(expr));
    if (expr.kind != Expr::Kind::Load) continue;
    cost += share(expr.axes) *
            (std::ranges::count(tiled, id) > 0 ? kTileCost : sweeps * scattered_cost(expr, true));
  }
  for (const Store& store : kernel.stores)
    cost += is_check(store)
                ? 1
                : share(store.axes) * (1 + (can_interleave(kernel, axis)
                                                ? kShuffleCost
                                                : kScatterOverGather * scattered_cost(store, false)));
  return cost;
}

/// Only AVX-512 loads a part of a square quickly, and then leaves out some shuffles. Without it a gather is
/// so slow that whole squares pay even for one sweep of a short row.
double transposing_cost(const Kernel& kernel, const Plane& plane, int lanes) {
  constexpr int kLanesWithMasks = 16;
  constexpr int64_t kShortestQuickPlane = 7;
  const auto vectors = static_cast<double>(round_up(plane.length, lanes));
  if (plane.length < lanes) {
    const bool is_quick = lanes == kLanesWithMasks && plane.length >= kShortestQuickPlane;
    return kPlaneCost * (is_quick ? (vectors + 2 * static_cast<double>(plane.length)) / 3 : vectors);
  }
  const bool is_swept_once = sweeps_of(kernel).size() == 1 && plane.length == kernel.row_length();
  return vectors * (lanes < kLanesWithMasks && is_swept_once && plane.length < 2 * lanes ? kNarrowPlaneCost
                                                                                         : kPlaneCost);
}

}  // namespace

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
    if (is_check(store)) return kernel.stores.size() > 1;
    return store.guard == kNoGuard && store.index.is_affine() && store.index.coefficient(last) == 1 &&
           store.index.coefficient(axis) == kernel.extents[last];
  };
  // A longer last axis fills enough of a vector by itself to beat gathers.
  const auto is_cheap = [&](const Expr& expr) {
    const std::optional<int64_t> stride = steady_stride(kernel, expr.index, axis);
    return kernel.extents[last] <= kLongestShuffledStride ||
           (stride >= 0 && stride <= kLongestShuffledStride);
  };
  return !kernel.reduces() && axis == last - 1 && can_unroll(kernel, last) &&
         std::ranges::all_of(kernel.exprs, is_cheap) && std::ranges::all_of(kernel.stores, is_dense);
}

std::vector<int> loads_contiguous_along(const Kernel& kernel, int axis, int vector_axis) {
  std::vector<int> loads;
  for (int id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    const bool is_gathered = std::ssize(inputs_of(expr)) > (expr.guard == kNoGuard ? 0 : 1);
    if (expr.kind != Expr::Kind::Load || is_gathered || expr.index.coefficient(axis) != 1) continue;
    const AxisSet others = axes_of(kernel, expr.index + Index::axis(axis, kernel.extent(axis)) * -1);
    const bool crosses = expr.index.is_affine()
                             ? expr.index.coefficient(vector_axis).typical() > 1
                             : (others >> vector_axis & 1) != 0 && (others >> axis & 1) == 0;
    if (crosses) loads.push_back(id);
  }
  const auto is_guarded = [&](int id) { return kernel.exprs[id].guard != kNoGuard; };
  if (kernel.extents[axis] < kShortestTransposed ||
      std::ranges::count_if(loads, is_guarded) > kMostGuardedTiles)
    std::erase_if(loads, is_guarded);
  return loads;
}

bool fills_gaps(const Kernel& kernel, int axis, int vector_axis) {
  return can_unroll(kernel, axis) &&
         std::ranges::all_of(loads_contiguous_along(kernel, axis, vector_axis), [&](int id) {
           const Index& index = kernel.exprs[id].index;
           return index.is_affine() && index.coefficient(vector_axis) == kernel.extent(axis);
         });
}

std::optional<int> find_tile_axis(const Kernel& kernel, int along) {
  std::optional<int> best;
  size_t most = 0;
  for (int axis = 0; axis < kernel.rank() && !kernel.reduces(); ++axis) {
    if (axis == along ||
        (kernel.extents[axis] <= kLongestShuffledStride && !fills_gaps(kernel, axis, along)) ||
        kernel.extents[along] < kShortestTransposed)
      continue;
    const size_t loads = loads_contiguous_along(kernel, axis, along).size();
    if (loads <= most) continue;
    best = axis;
    most = loads;
  }
  return best;
}

std::vector<int> loads_of_runs_along(const Kernel& kernel, int axis, int vector_axis) {
  const int last = kernel.rank() - 1;
  std::vector<int> loads = loads_contiguous_along(kernel, last, vector_axis);
  std::erase_if(loads, [&](int id) {
    const Index& index = kernel.exprs[id].index;
    return !index.is_affine() || index.coefficient(axis) != kernel.extent(last) ||
           index.coefficient(vector_axis).typical() <= kernel.extents[last];
  });
  return loads;
}

std::optional<int> find_axis_of_runs(const Kernel& kernel, int along, int lanes) {
  if (!can_interleave(kernel, along) || 2 * kernel.extents.back() > lanes) return std::nullopt;
  for (int axis = 0; axis < along; ++axis) {
    if (kernel.extents[axis] > 1 && !loads_of_runs_along(kernel, axis, along).empty()) return axis;
  }
  return std::nullopt;
}

bool may_unroll_rows(const Kernel& kernel) {
  return kernel.reduces() && kernel.has_static_rows() && kernel.row_length() <= kLongestUnrolledRow &&
         sweeps_of(kernel).size() == 1 && kernel.exprs.size() <= 64;
}

bool can_batch_rows(const Kernel& kernel, int lanes) {
  return kernel.has_static_rows() && kernel.row_length() <= kLongestBatchedRow &&
         kernel.extents[kernel.parallel_rank - 1] >= lanes &&
         kernel.rows() * kBatchedElementsPerRow >= kernel.row_length();
}

double cost_per_point(const Kernel& kernel, int axis, int lanes) {
  const int64_t extent = kernel.extents[axis];
  const double loop = vector_cost(kernel, axis, lanes) * static_cast<double>(ceil_div(extent, lanes));
  const auto row_length = static_cast<double>(kernel.row_length());
  if (axis < kernel.parallel_rank) return (loop + kLoopStartCost / row_length) / static_cast<double>(extent);
  const auto reductions =
      static_cast<double>(std::ranges::count(kernel.exprs, Expr::Kind::Reduce, &Expr::kind));
  // Rows shorter than a vector gain little by batches, since all their loads are masked.
  const double fold = can_batch_rows(kernel, lanes) && extent >= lanes ? kBatchedLaneFoldCost : kLaneFoldCost;
  return (loop + kLoopStartCost) / static_cast<double>(extent) + reductions * fold / row_length;
}

int cheapest_axis(const Kernel& kernel, int lanes) {
  std::vector<double> costs(kernel.rank());
  for (int axis = 0; axis < kernel.rank(); ++axis) costs[axis] = cost_per_point(kernel, axis, lanes);
  return static_cast<int>(std::min_element(costs.rbegin(), costs.rend()).base() - costs.begin()) - 1;
}

double cost_in_planes(const Kernel& kernel, const std::vector<Plane>& planes, int axis, int lanes) {
  const auto is_scalar_check = [&](const Expr& expr) {
    return expr.dtype == DType::Bool && (expr.axes >> axis & 1) == 0 &&
           (expr.axes & kernel.reduced_axes()) != 0;
  };
  double cost = vector_cost(with_transposed_planes(kernel, planes, axis, lanes), axis, lanes) -
                static_cast<double>(std::ranges::count_if(kernel.exprs, is_scalar_check));
  const int64_t points = element_count({kernel.extents.begin() + axis + 1, kernel.extents.end()});
  for (const Plane& plane : planes)
    cost += transposing_cost(kernel, plane, lanes) / static_cast<double>(points);
  return cost * static_cast<double>(ceil_div(kernel.extents[axis], lanes)) /
         static_cast<double>(kernel.extents[axis]);
}

}  // namespace graphrun::codegen::cpu
