// See device/scatter.cuh. Unless the updates are few, only replace, or are single floats to be summed, they
// are sorted by their row, and a thread applies those of each row in order. So the time is linear in the
// operand and the updates.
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

/// Up to this many updates, and reads of an index in all, searching takes less time than two more launches.
constexpr int64_t kMostSearchedUpdates = 256;
constexpr int64_t kMostSearchSteps = 1 << 24;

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
    const bool is_small = updates_ <= kMostSearchedUpdates && kernel_.rows() <= kMostSearchSteps / updates_;
    const bool comes_sorted = operands_.size() > 3;
    if (!comes_sorted && (updates_ <= kFreeSearchedUpdates || is_small)) {
      search(rows_, columns_, updates_);
    } else if (auto election = comes_sorted ? std::nullopt : emit_scatter_election(kernel_, hardware_)) {
      return std::move(*election);
    } else if (auto sums = comes_sorted ? std::nullopt : emit_scatter_sums(kernel_, hardware_)) {
      return std::move(*sums);
    } else {
      if (!goes_by_row()) search(1, kernel_.rows(), 0);
      apply_sorted(comes_sorted ? list_updates() : sort_updates());
    }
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

  /// With `updates`, and a `thread` for each of `items` and each group of columns.
  KernelWriter begin(const char* name, int64_t items, int64_t columns) const {
    const DType wide = compute_dtype(dtype_);
    const bool replaces = combiner_ == ir::Combiner::Replace;
    KernelWriter writer(name, {"scatter.cuh"}, kScatterThreads);
    writer.declarations.structure("Scatter", [&] {
      writer.declarations.line("typedef {} Format;", format_of(dtype_));
      writer.declarations.line("static constexpr int kLanes = {}, kPiece = {};", lanes_for(columns),
                               kPieceUpdates);
      writer.declarations.line("static constexpr bool kReplaces = {};", replaces);
      writer.declarations.line("static INLINE {0} join({0} a, {0} b) {{ return {1}; }}", wide,
                               replaces ? "b" : combination(combiner_, wide, "a", "b"));
    });
    writer.reads("updates", to_string(dtype_), operands_[2].buffer);
    writer.scalar("items", items);
    writer.scalar("columns", columns);
    writer.body.line("const ScatterColumns<Scatter> thread(columns);");
    writer.body.line("wait_for_previous_kernel();");
    writer.body.line("if (thread.item >= items) return;");
    return writer;
  }

  void finish(KernelWriter& writer, int64_t items, int64_t columns) {
    program_.kernels.push_back(writer.finish_for_threads(items * (columns / lanes_for(columns))));
  }

  void search(int64_t rows, int64_t columns, int64_t updates) {
    KernelWriter writer = begin("scatter_kernel", rows, columns);
    writer.reads("rows", to_string(dtype_), operands_[0].buffer);
    writer.reads("indices", "i64", operands_[1].buffer);
    writer.writes("results", to_string(dtype_), kernel_.stores[0].buffer);
    writer.scalar("count", updates);
    writer.scalar("wrap", wrap_);
    writer.body.line("thread.search(rows, indices, wrap, updates, count, results);");
    finish(writer, rows, columns);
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
    KernelWriter writer("scatter_entries_kernel", {"sort.cuh"}, kScatterThreads);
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
    if (piece_count > 0) {
      KernelWriter writer = begin("scatter_pieces_kernel", piece_count, columns_);
      writer.reads("sorted", "SortEntry<u32>", sorted);
      writer.writes("pieces", to_string(wide), pieces);
      writer.body.line("thread.join_piece(sorted, updates, pieces);");
      finish(writer, piece_count, columns_);
    }
    const int64_t items = goes_by_row() ? rows_ : updates_;
    KernelWriter writer = begin("scatter_sorted_kernel", items, columns_);
    writer.scalar("count", updates_);
    writer.reads("rows", to_string(dtype_), operands_[0].buffer);
    writer.reads("sorted", "SortEntry<u32>", sorted);
    writer.reads("pieces", to_string(wide), pieces);
    writer.writes("results", to_string(dtype_), kernel_.stores[0].buffer);
    writer.scalar("row_count", rows_);
    writer.body.line("thread.apply_by_{}(rows, row_count, sorted, updates, count, pieces, results);",
                     goes_by_row() ? "row" : "update");
    finish(writer, items, columns_);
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

CudaProgram emit_scatter(const Kernel& kernel, const Hardware& hardware) {
  return ScatterEmitter(kernel, hardware).emit();
}

}  // namespace graphrun::codegen::cuda
