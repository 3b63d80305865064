// See device/scatter.cuh. Unless the updates are few, only replace, may come in any order, or are floats that
// are summed element by element, they are sorted by their row, and a thread applies those of each row in
// order. So the time is linear in the operand and the updates.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "codegen/cuda/families.h"
#include "codegen/cuda/sort.h"
#include "graph/error.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kScatterThreads = 256;
constexpr int64_t kPieceUpdates = 256;

/// Reading this many indices costs a thread no more than its own load and store do.
constexpr int64_t kFreeSearchedUpdates = 8;

/// Unless those are of single elements, and many.
constexpr int64_t kMostNarrowSearches = 1 << 19;

constexpr int64_t kLongestShortRow = 8;
constexpr int64_t kMostListedShortRows = 8192;

/// A warp shares the updates of a row if they are this many on average, and threads would be this few.
constexpr int64_t kFewestUpdatesForWarp = 32;
constexpr int64_t kMostLoneThreadsPerMultiprocessor = 256;

class ScatterEmitter {
 public:
  ScatterEmitter(const Kernel& kernel, const Hardware& hardware)
      : kernel_(kernel),
        hardware_(hardware),
        operands_(kernel.head->operands),
        dtype_(kernel.head->operation.type.dtype),
        combiner_(kernel.head->operation.as<ir::ScatterSettings>().combiner),
        rows_(kernel.extents[0]),
        columns_(kernel.rows() / rows_),
        updates_(operands_[1].shape[0]),
        wrap_(kernel.head->operation.as<ir::ScatterSettings>().wraps ? rows_ : 0),
        program_(kernel) {}

  CudaProgram emit() {
    const bool comes_sorted = operands_.size() > 3;
    if (!comes_sorted) {
      if (updates_ <= kFreeSearchedUpdates &&
          (lanes_for(columns_) > 1 || kernel_.rows() * updates_ <= kMostNarrowSearches)) {
        search(rows_, columns_, updates_);
        return std::move(program_);
      }
      if (auto election = emit_scatter_election(kernel_, hardware_)) return std::move(*election);
      if (auto atomics = emit_scatter_atomics(kernel_, hardware_)) return std::move(*atomics);
      std::optional<CudaProgram> sums = emit_scatter_sums(kernel_, hardware_);
      // A list gives each update a whole warp, which short rows would leave idle.
      const bool has_short_rows = columns_ == 1 ||
                                  (columns_ < kWarpThreads && sums && sums->kernels.size() == 1) ||
                                  (columns_ <= kLongestShortRow && updates_ > kMostListedShortRows);
      if (auto list = sums && has_short_rows ? std::nullopt : emit_scatter_list(kernel_, hardware_))
        return std::move(*list);
      if (sums) return std::move(*sums);
    }
    if (!goes_by_row()) search(1, kernel_.rows(), 0);
    apply_sorted(comes_sorted ? list_updates() : sort_updates());
    return std::move(program_);
  }

 private:
  /// With a thread for each update, most would then have nothing to do, and keep busy ones from starting.
  bool goes_by_row() const { return updates_ >= rows_; }

  int64_t lanes_for(int64_t columns) const {
    int64_t bytes = kVectorBytes;
    for (const int buffer : {operands_[0].buffer, operands_[2].buffer, kernel_.stores[0].buffer})
      bytes = std::min(bytes, kernel_.buffers[buffer].alignment);
    return std::gcd(columns, bytes / size_of(dtype_));
  }

  /// The threads that share the updates of a run of columns.
  int team() const {
    const bool is_shared =
        combiner_ != ir::Combiner::Replace && updates_ >= kFewestUpdatesForWarp * rows_ &&
        kernel_.rows() / lanes_for(columns_) <= kMostLoneThreadsPerMultiprocessor * hardware_.multiprocessors;
    return is_shared ? kWarpThreads : 1;
  }

  /// With `updates`, and a `thread` for each of `items` and each run of columns, or a team of them.
  KernelWriter begin(const char* name, int64_t items, int64_t columns, int team = 1) const {
    KernelWriter writer(name, {"scatter.cuh"}, {kScatterThreads});
    writer.declarations.structure("Scatter", [&] {
      declare_scatter_join(kernel_, writer.declarations);
      writer.declarations.line("static constexpr int kLanes = {}, kTeam = {}, kPiece = {};",
                               lanes_for(columns), team, kPieceUpdates);
      writer.declarations.line("static constexpr bool kReplaces = {};", combiner_ == ir::Combiner::Replace);
    });
    writer.reads("updates", to_string(dtype_), operands_[2].buffer);
    writer.scalar("items", items);
    writer.scalar("columns", columns);
    writer.body.line("const ScatterColumns<Scatter> thread(columns);");
    writer.body.line("wait_for_previous_kernel();");
    return writer;
  }

  int64_t threads_for(int64_t items, int64_t columns, int team = 1) const {
    return items * (columns / lanes_for(columns)) * team;
  }

  void search(int64_t rows, int64_t columns, int64_t updates) {
    KernelWriter writer = begin("scatter_kernel", rows, columns);
    writer.reads("rows", to_string(dtype_), operands_[0].buffer);
    writer.reads("indices", "i64", operands_[1].buffer);
    writer.writes("results", to_string(dtype_), kernel_.stores[0].buffer);
    writer.scalar("count", updates);
    writer.scalar("wrap", wrap_);
    writer.body.line("if (thread.item < items) thread.search(rows, indices, wrap, updates, count, results);");
    program_.kernels.push_back(writer.finish_for_threads(threads_for(rows, columns)));
  }

  /// Returns the buffer of their entries.
  int sort_updates() {
    if (rows_ > std::numeric_limits<uint32_t>::max())
      fail_unsupported("the GPU scatters many updates into fewer than 2^32 rows, not {}", rows_);
    const auto define_keys = [&](KernelWriter& writer) {
      writer.reads("indices", "i64", operands_[1].buffer);
      writer.scalar("row_count", rows_);
      writer.scalar("wrap", wrap_);
      writer.body.lambda("key_at", "i64 i", [&] {
        writer.body.line("return (Key)minimum<u64>(wrapped(indices[i], wrap), row_count);");
      });
    };
    const int sorted = program_.add_temporary(updates_ * 2 * size_of(DType::U32));
    add_sort(program_,
             {.length = updates_,
              .kept = updates_,
              .key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(rows_))),
              .define_keys = define_keys,
              .results = sorted,
              .gives_entries = true},
             hardware_);
    return sorted;
  }

  /// Likewise, of those that are sorted already.
  int list_updates() {
    const int64_t sources = operands_[2].shape[0];
    if (std::max(sources, updates_) > std::numeric_limits<uint32_t>::max())
      fail_unsupported("the GPU scatters fewer than 2^32 updates, from fewer than 2^32 rows");
    const int sorted = program_.add_temporary(updates_ * 2 * size_of(DType::U32));
    KernelWriter writer("scatter_entries_kernel", {"sort.cuh"}, {kScatterThreads});
    writer.reads("indices", "i64", operands_[1].buffer);
    writer.reads("sources", "i64", operands_[3].buffer);
    writer.writes("sorted", "SortEntry<u32>", sorted);
    writer.scalar("count", updates_);
    writer.scalar("last_source", sources - 1);
    writer.body.line("const i64 i = (i64)blockIdx.x * {} + threadIdx.x;", kScatterThreads);
    writer.body.line("wait_for_previous_kernel();");
    writer.body.line("if (i >= count) return;");
    writer.body.line(
        "sorted[i] = {{(u32)indices[i], (u32)minimum(maximum<i64>(sources[i], 0), last_source)}};");
    program_.kernels.push_back(writer.finish_for_threads(updates_));
    return sorted;
  }

  void apply_sorted(int sorted) {
    const DType wide = compute_dtype(dtype_);
    const int64_t piece_count = combiner_ == ir::Combiner::Replace ? 0 : updates_ / kPieceUpdates;
    const int pieces = program_.add_temporary(piece_count * columns_ * size_of(wide));
    const int64_t start_count = goes_by_row() ? rows_ + 1 : 0;
    const int starts = program_.add_temporary(start_count * size_of(DType::U32));
    if (piece_count + start_count > 0) {
      KernelWriter writer = begin("scatter_pieces_kernel", piece_count, columns_, team());
      writer.reads("sorted", "SortEntry<u32>", sorted);
      writer.writes("pieces", to_string(wide), pieces);
      writer.writes("starts", "u32", starts);
      writer.scalar("count", updates_);
      writer.scalar("start_count", start_count);
      writer.body.line("find_row_starts(sorted, count, starts, start_count);");
      writer.body.line("if (thread.item < items) thread.join_piece(sorted, updates, pieces);");
      program_.kernels.push_back(
          writer.finish_for_threads(std::max(threads_for(piece_count, columns_, team()), start_count)));
    }
    const int64_t items = goes_by_row() ? rows_ : updates_;
    KernelWriter writer = begin("scatter_sorted_kernel", items, columns_, team());
    writer.reads("rows", to_string(dtype_), operands_[0].buffer);
    writer.reads("sorted", "SortEntry<u32>", sorted);
    writer.reads("pieces", to_string(wide), pieces);
    writer.writes("results", to_string(dtype_), kernel_.stores[0].buffer);
    writer.body.line("if (thread.item >= items) return;");
    if (goes_by_row()) {
      writer.reads("starts", "u32", starts);
      writer.body.line("thread.apply_by_row(rows, starts, sorted, updates, pieces, results);");
    } else {
      writer.scalar("row_count", rows_);
      writer.body.line("thread.apply_by_update(rows, row_count, sorted, updates, items, pieces, results);");
    }
    program_.kernels.push_back(writer.finish_for_threads(threads_for(items, columns_, team())));
  }

  const Kernel& kernel_;
  const Hardware& hardware_;
  const std::vector<Head::Operand>& operands_;
  const DType dtype_;
  const ir::Combiner combiner_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t updates_;
  const int64_t wrap_;  // what is added to a negative index
  CudaProgram program_;
};

}  // namespace

void declare_scatter_join(const Kernel& kernel, Source& source) {
  const DType dtype = kernel.head->operation.type.dtype;
  const DType wide = compute_dtype(dtype);
  const ir::Combiner combiner = kernel.head->operation.as<ir::ScatterSettings>().combiner;
  source.line("typedef {} Format;", format_of(dtype));
  source.line("static INLINE {0} join({0} a, {0} b) {{ return {1}; }}", wide,
              combiner == ir::Combiner::Replace ? "b" : combination(combiner, wide, "a", "b"));
}

CudaProgram emit_scatter(const Kernel& kernel, const Hardware& hardware) {
  return ScatterEmitter(kernel, hardware).emit();
}

}  // namespace graphrun::codegen::cuda
