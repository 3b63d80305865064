// For a group norm of 320 channels in 32 groups, with the channels last:
//
//   kernel [a0 < 32] reduce [a1 < 10, a2 < 4096]          kernel [a0 < 320] reduce [a1 < 4096]
//     e0 = load b0[10*a0 + a1 + 320*a2]             =>      e0 = load b0[a0 + 320*a1]
//                                                         in items of 40, with 10 lanes to a row
#include <algorithm>
#include <optional>
#include <utility>

#include "codegen/cpu/schedule/loops.h"

namespace graphrun::codegen::cpu {
namespace {

/// In registers. Fewer use too little of each cache line, and more make long code.
constexpr int kNarrowestItem = 4;
constexpr int kWidestItem = 16;

/// Each is emitted for each register.
constexpr size_t kMostColumnExprs = 8;

/// With fewer pieces to a row, as in a pooling window, joining the lanes would be most of the work.
constexpr int64_t kFewestPieces = 8;

/// Shorter columns are read no faster by a wider item.
constexpr int64_t kFewestStreamedPieces = 64;

/// Whole registers of whole pieces, which cover the rows exactly. An item that is too large for the cache
/// anyway reads memory in the longest runs that leave work for each thread.
std::optional<int> item_length(const Kernel& kernel, int64_t rows, int64_t piece, const Machine& machine) {
  const int lanes = machine.isa.float_lanes();
  const int64_t pieces = kernel.row_length() / piece;
  const bool is_swept_once = sweeps_of(kernel).size() == 1;
  const auto stays_in_cache = [&](int64_t length) {
    return pieces * (is_swept_once && pieces >= kFewestStreamedPieces ? kernel.rows() * piece : length) *
               size_of(DType::F32) <=
           machine.cache_bytes;
  };
  std::optional<int> chosen;
  for (int length = kNarrowestItem * lanes; length <= kWidestItem * lanes; length += lanes) {
    if (length % piece != 0 || rows % (length / piece) != 0) continue;
    if (chosen && (stays_in_cache(*chosen) || kernel.rows() / (length / piece) < machine.threads)) break;
    chosen = length;
  }
  return chosen;
}

Kernel with_axes_joined(Kernel kernel, int parallel, int reduced) {
  const int64_t piece = kernel.extents[reduced];
  ir::Dims extents = kernel.dims();
  extents[parallel] = extents[parallel] * piece;
  extents.erase(extents.begin() + reduced);
  ir::Coordinates old_axes = ir::loop_coordinates(extents);
  old_axes.insert(old_axes.begin() + reduced, old_axes[parallel] % piece);
  old_axes[parallel] = old_axes[parallel] / piece;
  const auto rewrite = [&](auto& access) {
    access.index = access.index.substitute([&](const Index::Atom& atom) { return old_axes[atom.id]; });
  };
  std::ranges::for_each(kernel.exprs, rewrite);
  std::ranges::for_each(kernel.stores, rewrite);
  kernel.set_extents(extents);
  find_axes_and_passes(kernel);
  return kernel;
}

bool is_masked(const Kernel& kernel, int guard, AxisSet lanes) {
  return guard != kNoGuard && (kernel.exprs[guard].axes & lanes) != 0;
}

/// Whether all that the sweeps read and write has the pieces of neighbouring rows next to each other.
bool has_adjacent_pieces(const Kernel& kernel, int parallel, int reduced) {
  const AxisSet others = kernel.reduced_axes() & ~(AxisSet{1} << reduced);
  const AxisSet lanes = AxisSet{1} << parallel | AxisSet{1} << reduced;
  bool has_any = false;
  const auto suits = [&](const auto& access) {
    const Index& index = access.index;
    if (!index.is_affine() || is_masked(kernel, access.guard, lanes)) return false;
    if ((axes_of(kernel, index) & others) == 0 || (axes_of(kernel, index) & lanes) == 0) return true;
    has_any = true;
    return index.coefficient(reduced) == 1 && index.coefficient(parallel) == kernel.extent(reduced);
  };
  return std::ranges::all_of(kernel.exprs, suits) && std::ranges::all_of(kernel.stores, suits) && has_any;
}

LoopSchedule in_registers(const Kernel& kernel, int axis, int length, int64_t piece, Isa isa) {
  LoopSchedule schedule{.vector = vector_loop(kernel, axis, isa),
                        .item_extents = Shape(kernel.parallel_rank, 1),
                        .prefetches_columns = true,
                        .lanes_per_row = static_cast<int>(piece)};
  schedule.item_extents[axis] = length;
  schedule.vector.wide_lanes = schedule.vector.lanes;
  return schedule;
}

/// The pieces of a column are single elements. Only a long one gains, by a wider item than a loop's.
std::optional<LoopSchedule> columns_side_by_side(const Kernel& kernel, const Machine& machine) {
  const int axis = kernel.parallel_rank - 1;
  const auto is_adjacent = [&](const auto& access) {
    return access.index.is_affine() && !is_masked(kernel, access.guard, AxisSet{1} << axis) &&
           (access.index.coefficient(axis) == 1 || access.index.coefficient(axis) == 0 ||
            (axes_of(kernel, access.index) & kernel.reduced_axes()) == 0);
  };
  if (kernel.rank() != axis + 2 || kernel.row_length() < kFewestStreamedPieces ||
      !kernel.extent(axis).is_static() || kernel.exprs.size() > kMostColumnExprs ||
      !std::ranges::all_of(kernel.exprs, is_adjacent) || !std::ranges::all_of(kernel.stores, is_adjacent))
    return std::nullopt;
  const std::optional<int> length = item_length(kernel, kernel.extents[axis], 1, machine);
  if (length <= kNarrowestItem * machine.isa.float_lanes()) return std::nullopt;
  return in_registers(kernel, axis, *length, 1, machine.isa);
}

}  // namespace

std::optional<std::pair<Kernel, LoopSchedule>> with_rows_side_by_side(const Kernel& kernel,
                                                                      const Machine& machine) {
  for (int reduced = kernel.parallel_rank; reduced < kernel.rank(); ++reduced) {
    for (int parallel = 0; parallel < kernel.parallel_rank; ++parallel) {
      if (!kernel.extent(reduced).is_static() || !kernel.extent(parallel).is_static() ||
          !has_adjacent_pieces(kernel, parallel, reduced)) {
        continue;
      }
      const int64_t piece = kernel.extents[reduced];
      const std::optional<int> length = item_length(kernel, kernel.extents[parallel], piece, machine);
      if (!length || *length == piece || kernel.row_length() < kFewestPieces * piece) continue;
      Kernel joined = with_axes_joined(kernel, parallel, reduced);
      const LoopSchedule schedule = in_registers(joined, parallel, *length, piece, machine.isa);
      return std::pair(std::move(joined), schedule);
    }
  }
  const std::optional<LoopSchedule> columns = columns_side_by_side(kernel, machine);
  return columns ? std::optional(std::pair(kernel, *columns)) : std::nullopt;
}

}  // namespace graphrun::codegen::cpu
