// The longest reduced axis is cut into parts. For each pass, one kernel reduces the parts, and a second joins
// them and computes what belongs to the row. A last one stores those elements that wait for the last pass. A
// group norm over [n, group] reduce [pixel, channel] becomes
//
//   [part, n, group, channel] reduce [pixel]    sums
//   [n, group] reduce [part, channel]           the mean
//   [part, n, group, channel] reduce [pixel]    sums of squares
//   [n, group] reduce [part, channel]           the scale
//   [n, group, pixel, channel]                  the result
#include "codegen/cuda/split_reduction.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/cuda/families.h"
#include "codegen/cuda/ragged_rows.h"
#include "codegen/kernel_editor.h"
#include "ir/movement.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Coordinates;

/// A kernel is split if it has fewer threads than this, and each waits for memory longer than another launch
/// takes: 16 loads are four round trips, or about 2 µs.
constexpr int64_t kTooFewThreadsPerMultiprocessor = 512;
constexpr int64_t kFewestSerialLoads = 16;

/// The parts aim for this many threads, each with at least this many loads.
constexpr int64_t kPartThreadsPerMultiprocessor = 1024;
constexpr int64_t kFewestLoadsPerPart = 16;

/// Joining takes longer with more parts than the first number, which only a few rows need.
constexpr int64_t kUsualMostParts = 128;
constexpr int64_t kMostParts = 1024;
constexpr int64_t kFewestPartRows = 8192;

/// A block shares a contiguous part: 128 threads with two loads each, at the least.
constexpr int64_t kThreadsPerContiguousPart = 128;
constexpr int64_t kFewestLoadsPerContiguousPart = 256;

/// A contiguous reduced axis that is shorter, as a group's channels are, is left to the joining kernel, so
/// that neighbouring threads read neighbouring rows.
constexpr int64_t kShortestContiguousAxis = 64;

/// A line is a part if it is this long, and there are this many in all.
constexpr int64_t kShortestLineOfPart = 4096;
constexpr int64_t kFewestLines = 256;

struct Cut {
  int axis = 0;
  int64_t length = 0;  // of a part
  int64_t parts = 0;
  std::optional<int> deferred_axis;
};

/// On a multiprocessor. Down long columns even more are, since each block reads only a sliver of a line.
int64_t too_few_threads(const LoopSchedule& schedule) {
  constexpr int64_t kSerialLoadsOfLongColumn = 64;
  if (schedule.row_is_contiguous || schedule.iterations() < kSerialLoadsOfLongColumn)
    return kTooFewThreadsPerMultiprocessor;
  const bool is_narrowest = schedule.rows_per_block * schedule.lanes.count <= kFewestStridedRows;
  return (is_narrowest ? 4 : 2) * kTooFewThreadsPerMultiprocessor;
}

/// A multiple of `unit` near `wanted`, which divides `extent` if any does.
int64_t part_length_for(int64_t extent, int64_t wanted, int64_t unit) {
  const int64_t nearest = round_up(wanted, unit);
  for (int64_t gap = 0; gap <= nearest / 2; gap += unit) {
    for (const int64_t length : {nearest + gap, nearest - gap}) {
      if (extent % length == 0) return length;
    }
  }
  return nearest;
}

/// A row of several long lines, as a channel is over a batch. Whole lines are read in vectors at any length.
std::optional<Cut> cut_into_lines(const Kernel& kernel, const LoopSchedule& schedule) {
  const int outer = kernel.parallel_rank;
  if (kernel.rank() != outer + 2 || !schedule.row_is_contiguous || schedule.lanes.axis != outer + 1 ||
      kernel.extents.back() < kShortestLineOfPart || kernel.extents[outer] > kMostParts ||
      kernel.rows() * kernel.extents[outer] < kFewestLines)
    return std::nullopt;
  return Cut{.axis = outer, .length = 1, .parts = kernel.extents[outer]};
}

Cut choose_cut(const Kernel& kernel, const LoopSchedule& schedule, const Hardware& hardware) {
  const auto longest = std::max_element(kernel.extents.begin() + kernel.parallel_rank, kernel.extents.end());
  if (const std::optional<Cut> lines = cut_into_lines(kernel, schedule)) return *lines;
  Cut cut{.axis = static_cast<int>(longest - kernel.extents.begin())};
  const int inner = schedule.lanes.axis;
  const int64_t inner_loads = kernel.extents[inner] / schedule.lanes.count;
  int64_t threads_per_part = schedule.rows;
  int64_t fewest_loads = kFewestLoadsPerPart;
  if (schedule.row_is_contiguous && inner != cut.axis && kernel.extents[inner] < kShortestContiguousAxis) {
    cut.deferred_axis = inner;
    threads_per_part *= inner_loads;
    fewest_loads *= inner_loads;
  } else if (schedule.row_is_contiguous) {
    threads_per_part *= kThreadsPerContiguousPart;
    fewest_loads = kFewestLoadsPerContiguousPart;
  } else if (inner_loads < kFewestStridedRows) {  // then only threads that share a part read whole sectors
    threads_per_part *= kThreadsPerContiguousPart;
    fewest_loads *= kThreadsPerContiguousPart;
  }
  const int64_t filling =
      ceil_div(hardware.multiprocessors * kPartThreadsPerMultiprocessor, threads_per_part);
  const int64_t most = std::clamp(kFewestPartRows / threads_per_part, kUsualMostParts, kMostParts);
  const int64_t wanted = std::clamp<int64_t>(std::min(filling, schedule.row_length / fewest_loads), 1, most);
  cut.length =
      part_length_for(*longest, ceil_div(*longest, wanted), cut.axis == inner ? schedule.lanes.count : 1);
  cut.parts = ceil_div(*longest, cut.length);
  return cut;
}

/// One of the kernels, with those of the program's buffers that it uses.
class SplitPiece {
 public:
  /// For each of the whole's expressions that an earlier piece has stored, its buffer in the program.
  using Stored = std::map<int, int>;

  /// The whole's loop axis i is at[i] here.
  SplitPiece(const Kernel& whole, const Stored& stored, const Shape& parallel, const Shape& reduced,
             Coordinates at)
      : whole_(whole),
        stored_(stored),
        at_(std::move(at)),
        kernel_{.extents = ir::joined(parallel, reduced),
                .parallel_rank = static_cast<int>(parallel.size())} {}

  KernelEditor& editor() { return editor_; }

  /// The position of the whole's row.
  Index row() const {
    return ir::linearize({at_.begin(), at_.begin() + whole_.parallel_rank},
                         {whole_.extents.begin(), whole_.extents.begin() + whole_.parallel_rank});
  }

  void substitute(int id, int expr) { copies_[id] = expr; }

  int copy(int id) {
    if (const auto found = copies_.find(id); found != copies_.end()) return found->second;
    Expr expr = whole_.exprs[id];
    if (stored_.contains(id)) return copies_[id] = load_temporary(stored_.at(id), expr.dtype, row());
    for (int& operand : expr.operands) operand = copy(operand);
    if (expr.guard != kNoGuard) expr.guard = copy(expr.guard);
    if (expr.kind == Expr::Kind::Load) expr.buffer = use(expr.buffer, whole_.buffers[expr.buffer]);
    expr.index = copy(expr.index);
    expr.axes = 0;
    return copies_[id] = editor_.add(std::move(expr));
  }

  /// Only where `condition`, an expression of this piece, holds.
  void copy(const Store& store, int condition = kNoGuard) {
    int guard = store.guard == kNoGuard ? condition : copy(store.guard);
    if (guard != condition && condition != kNoGuard)
      guard = editor_.apply(ir::Primitive::And, DType::Bool, {guard, condition});
    kernel_.stores.push_back(
        {use(store.buffer, whole_.buffers[store.buffer]), copy(store.index), copy(store.value), guard});
  }

  int load_temporary(int buffer, DType dtype, const Index& index) {
    const int own = use(buffer, {.dtype = dtype, .size = index.max() + 1});
    return editor_.add({.kind = Expr::Kind::Load, .dtype = dtype, .buffer = own, .index = index});
  }

  /// Returns the new buffer.
  int store_temporary(CudaProgram& program, int expr, const Index& index) {
    const Buffer buffer{.dtype = kernel_.exprs[expr].dtype, .is_written = true, .size = index.max() + 1};
    const int number = program.add_temporary(buffer.size * size_of(buffer.dtype));
    kernel_.stores.push_back({use(number, buffer), index, expr});
    return number;
  }

  void add_to(CudaProgram& program, const Hardware& hardware) {
    if (kernel_.stores.empty()) return;
    canonicalize_loops(kernel_);
    program.kernels.push_back(emit_loops(kernel_, hardware));
    program.kernels.back().buffers = buffers_;
  }

 private:
  Index copy(const Index& index) {
    return index.substitute([&](const Index::Atom& atom) {
      return atom.kind == Index::Atom::Kind::Axis ? at_[atom.id] : Index::value(copy(atom.id), atom.max + 1);
    });
  }

  int use(int number, const Buffer& buffer) {
    const auto own = static_cast<size_t>(std::ranges::find(buffers_, number) - buffers_.begin());
    if (own == buffers_.size()) {
      buffers_.push_back(number);
      kernel_.buffers.push_back(buffer);
    }
    return static_cast<int>(own);
  }

  const Kernel& whole_;
  const Stored& stored_;
  const Coordinates at_;
  Kernel kernel_;
  KernelEditor editor_{kernel_};
  std::vector<int> buffers_;
  std::map<int, int> copies_;
};

class ReductionSplitter {
 public:
  ReductionSplitter(const Kernel& kernel, const Cut& cut, const Hardware& hardware)
      : kernel_(kernel),
        cut_(cut),
        hardware_(hardware),
        rows_(kernel.extents.begin(), kernel.extents.begin() + kernel.parallel_rank),
        deferred_(cut.deferred_axis ? kernel.extents[*cut.deferred_axis] : 1),
        partials_(ir::joined(ir::joined({cut.parts}, rows_), {deferred_})),
        program_(kernel) {}

  CudaProgram split() {
    const int last_pass = std::ranges::max(kernel_.exprs, {}, &Expr::pass).pass;
    for (int pass = 1; pass <= last_pass; ++pass) join_parts(pass, reduce_parts(pass));
    SplitPiece last(kernel_, stored_, kernel_.extents, {}, ir::loop_coordinates(kernel_.extents));
    for (const Store& store : kernel_.stores) {
      if (is_per_element(store.axes) && store.pass == last_pass) last.copy(store);
    }
    last.add_to(program_, hardware_);
    return std::move(program_);
  }

 private:
  bool is_per_element(AxisSet axes) const { return (axes & kernel_.reduced_axes()) != 0; }

  /// Returns the buffer of each reduction's parts.
  std::map<int, int> reduce_parts(int pass) {
    const Coordinates parallel = ir::loop_coordinates(partials_);
    Shape reduced(kernel_.extents.begin() + kernel_.parallel_rank, kernel_.extents.end());
    reduced[cut_.axis - kernel_.parallel_rank] = cut_.length;
    if (cut_.deferred_axis) reduced[*cut_.deferred_axis - kernel_.parallel_rank] = 1;
    Coordinates at(parallel.begin() + 1, parallel.end() - 1);
    for (const Index& index : ir::loop_coordinates(reduced, static_cast<int>(partials_.size())))
      at.push_back(index);
    if (cut_.deferred_axis) at[*cut_.deferred_axis] = parallel.back();
    // What the last part has beyond the end wraps round, to stay within the buffers, and is not counted.
    const Index position = parallel[0] * cut_.length + at[cut_.axis];
    const int64_t extent = kernel_.extents[cut_.axis];
    at[cut_.axis] = position % extent;

    SplitPiece piece(kernel_, stored_, partials_, reduced, at);
    KernelEditor& editor = piece.editor();
    const int counts = editor.also_in_range(kNoGuard, position, extent);
    std::map<int, int> buffers;
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      const Expr& expr = kernel_.exprs[id];
      if (expr.kind != Expr::Kind::Reduce || expr.pass != pass) continue;
      const int value = piece.copy(expr.operands[0]);
      const int term =
          editor.select(counts, value, editor.literal(expr.dtype, identity_of(expr.combiner, expr.dtype)));
      buffers[id] =
          piece.store_temporary(program_, add_like(expr, term, editor), ir::linearize(parallel, partials_));
    }
    for (const Store& store : kernel_.stores) {
      if (is_per_element(store.axes) && store.pass == pass - 1) piece.copy(store, counts);
    }
    piece.add_to(program_, hardware_);
    return buffers;
  }

  void join_parts(int pass, const std::map<int, int>& parts) {
    const Shape reduced{cut_.parts, deferred_};
    const Coordinates within = ir::loop_coordinates(reduced, kernel_.parallel_rank);
    Coordinates at = ir::loop_coordinates(rows_);
    at.resize(kernel_.rank());
    SplitPiece piece(kernel_, stored_, rows_, reduced, at);
    const Index partial = (within[0] * kernel_.rows() + piece.row()) * deferred_ + within[1];
    for (const auto& [id, buffer] : parts) {
      const Expr& expr = kernel_.exprs[id];
      piece.substitute(id, add_like(expr, piece.load_temporary(buffer, expr.dtype, partial), piece.editor()));
    }
    for (const Store& store : kernel_.stores) {
      if (!is_per_element(store.axes) && std::max(store.pass, 1) == pass) piece.copy(store);
    }
    for (const int id : needed_later(pass)) {
      const int buffer = piece.store_temporary(program_, piece.copy(id), piece.row());
      stored_[id] = buffer;
    }
    piece.add_to(program_, hardware_);
  }

  static int add_like(const Expr& reduction, int operand, KernelEditor& editor) {
    return editor.add({.kind = Expr::Kind::Reduce,
                       .dtype = reduction.dtype,
                       .combiner = reduction.combiner,
                       .operands = {operand}});
  }

  /// The expressions of the row that this pass completes, and that later kernels read.
  std::set<int> needed_later(int pass) const {
    std::set<int> needed;
    const auto consider = [&](const auto& reader, const std::vector<int>& inputs) {
      if (!is_per_element(reader.axes) && reader.pass <= pass) return;
      for (const int id : inputs) {
        if (id != kNoGuard && kernel_.exprs[id].pass == pass && !is_per_element(kernel_.exprs[id].axes))
          needed.insert(id);
      }
    };
    for (const Expr& expr : kernel_.exprs) consider(expr, inputs_of(expr));
    for (const Store& store : kernel_.stores) consider(store, {store.value, store.guard});
    return needed;
  }

  const Kernel& kernel_;
  const Cut cut_;
  const Hardware& hardware_;
  const Shape rows_;
  const int64_t deferred_;  // the extent of that axis
  const Shape partials_;    // [part, row..., deferred]
  CudaProgram program_;
  SplitPiece::Stored stored_;
};

}  // namespace

std::optional<CudaProgram> split_reduction(const Kernel& kernel, const LoopSchedule& schedule,
                                           const Hardware& hardware) {
  const auto is_reduction = [](const Expr& expr) { return expr.kind == Expr::Kind::Reduce; };
  if (schedule.iterations() < kFewestSerialLoads || std::ranges::none_of(kernel.exprs, is_reduction) ||
      schedule.rows * schedule.threads_per_row / schedule.blocks_per_row >
          hardware.multiprocessors * too_few_threads(schedule))
    return std::nullopt;
  const bool is_held = schedule.blocks_per_row > 1
                           ? kernel.row_length() <= longest_held_row(hardware)
                           : schedule.row_is_contiguous && schedule.keeps_row_in_registers;
  if (is_held) return std::nullopt;
  const std::optional<RaggedRows> ragged = as_ragged_rows(kernel, schedule, hardware);
  if (ragged && ragged->schedule.iterations() < kFewestSerialLoads) return std::nullopt;
  const Cut cut = choose_cut(kernel, schedule, hardware);
  if (cut.parts < 2) return std::nullopt;
  return ReductionSplitter(kernel, cut, hardware).split();
}

}  // namespace graphrun::codegen::cuda
