// See device/scatter_sums.cuh.
#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr LaunchBounds kGroupingBounds{512, 3};
constexpr LaunchBounds kBoundsForHugeTile{1024, 1};
constexpr int kSummingThreads = 1024;

/// The smaller tiles are for updates that would otherwise leave multiprocessors idle.
constexpr int64_t kLargeTile = 4096;
constexpr int64_t kSmallTile = 2048;

/// So few updates take as long as a block's barriers do, which is less with half the threads.
constexpr int64_t kMostUpdatesOfHalfBlocks = 1 << 17;

/// With more waves of bins than this, each would read only a few updates from a large tile.
constexpr int64_t kMostWavesOfLargeTile = 2;
constexpr int64_t kHugeTile = 16384;
constexpr int64_t kTileBytesPerUpdate = 6;

/// A block holds this many in its registers.
constexpr int64_t kMostUngroupedUpdates = 8 * kSummingThreads;

/// Each block looks through the indices of this many whole rows in less time than grouping them takes.
constexpr int64_t kMostUngroupedRows = 16 * kSummingThreads;
constexpr int64_t kListedRowBytes = 4;
constexpr int64_t kGroupedListBytes = 8 * 4 * kSummingThreads;

/// Many rows this short are gathered more slowly than their elements are grouped.
constexpr int64_t kMostColumnsOfSpreadRow = 4;

/// Longer rows are sorted, unless they have this few elements in all.
constexpr int64_t kMostWidthAlwaysBinned = 15;
constexpr int64_t kMostWidthOfMiddlingRow = 63;
constexpr int64_t kMostBinnedElementsOfMiddlingRows = 1 << 22;
constexpr int64_t kMostBinnedElementsOfLongRows = 1 << 20;

/// Their tallies and a tile fit the 48 kB of any card.
constexpr int64_t kMostBins = 4096;
constexpr int64_t kMostTallyBytes = 24 * 1024;

/// With fewer rows, few blocks would have all the work.
constexpr int64_t kFewestBinnedRows = 64;

/// With fewer updates, sorting them takes less time than the bins' passes over all rows.
constexpr int64_t kMostRowsPerUpdate = 64;

/// A sector of f32, so that a block writes whole ones; or a line, where they come from memory.
constexpr int64_t kRowsOfShortRun = 8;
constexpr int64_t kRowsOfLongRun = 32;
constexpr int64_t kFewestRowsInLongRuns = 1 << 20;

/// Its largest update, and two words of its sum.
constexpr int64_t kRowBytes = 12;

/// Each of the two visits to the grouped updates has two words for each thread.
constexpr int kOtherSummingBytes = 16 * kSummingThreads + 1024;

/// A signed 64-bit sum, less the significand of an f32.
constexpr int kFreeSumBits = 63 - 24;

/// The sizes as device/scatter_sums.cuh counts them.
struct BinnedScatter {
  int64_t rows = 0;
  int64_t updates = 0;
  int64_t width = 1;
  int64_t columns = 1;
  int resident_blocks = 1;

  int64_t run = 0;  // of neighbouring rows
  int64_t bins = 0;
  int64_t bin_rows = 0;
  bool is_grouped = true;

  int64_t sum_bytes() const { return kRowBytes * bin_rows * width; }
  int64_t list_bytes() const {
    return width == 1 ? 0 : is_grouped ? kGroupedListBytes : kListedRowBytes * updates;
  }
};

/// Whole waves of the largest bins that fit, since a tile then has long stretches for each. One more wave
/// pays if a block then holds all its updates.
std::optional<BinnedScatter> binned(int64_t rows, int64_t columns, int64_t updates,
                                    const Hardware& hardware) {
  BinnedScatter scatter =
      columns > (updates * columns <= kMostBinnedElementsOfLongRows ? 1 : kMostColumnsOfSpreadRow) &&
              2 * rows >= hardware.multiprocessors
          ? BinnedScatter{.rows = rows, .updates = updates, .width = columns}
          : BinnedScatter{.rows = rows * columns, .updates = updates * columns, .columns = columns};
  const int64_t elements = rows * columns;
  // Where the copy is most of the work, blocks that take turns at it keep memory busy.
  if (elements >= kFewestRowsInLongRuns && rows > 2 * updates) scatter.resident_blocks = 2;
  const int blocks = scatter.resident_blocks;
  scatter.run = ceil_div(elements >= kFewestRowsInLongRuns                        ? kRowsOfLongRun
                         : elements >= kRowsOfShortRun * hardware.multiprocessors ? kRowsOfShortRun
                                                                                  : 1,
                         scatter.width);
  const int64_t runs = ceil_div(scatter.rows, scatter.run);
  const int64_t room = hardware.shared_for_each_of(blocks) - kOtherSummingBytes / blocks;
  const int64_t most_runs = (room - scatter.list_bytes()) / (kRowBytes * scatter.run * scatter.width);
  if (most_runs < 1) return std::nullopt;
  const int64_t wave = int64_t{blocks} * hardware.multiprocessors;
  scatter.bins = std::min(runs, round_up(ceil_div(runs, most_runs), wave));
  const int64_t holding = ceil_div(scatter.updates * blocks, kMostUngroupedUpdates * 7 / 8);
  if (scatter.width == 1 && scatter.bins > wave && holding > scatter.bins && holding <= scatter.bins + wave)
    scatter.bins += wave;
  scatter.bin_rows = ceil_div(runs, scatter.bins) * scatter.run;
  scatter.is_grouped = scatter.bins > hardware.multiprocessors ||
                       (scatter.width == 1 ? scatter.updates > kMostUngroupedUpdates
                                           : updates > kMostUngroupedRows ||
                                                 scatter.sum_bytes() + kListedRowBytes * updates > room);
  return scatter;
}

bool beats_sorting(const BinnedScatter& scatter) {
  if (scatter.rows < kFewestBinnedRows || scatter.rows > kMostRowsPerUpdate * scatter.updates) return false;
  if (scatter.width <= kMostWidthAlwaysBinned && scatter.columns <= kMostColumnsOfSpreadRow) return true;
  const bool is_middling = scatter.width > 1 && scatter.width <= kMostWidthOfMiddlingRow;
  return scatter.updates * scatter.width <=
         (is_middling ? kMostBinnedElementsOfMiddlingRows : kMostBinnedElementsOfLongRows);
}

bool has_half_blocks(const BinnedScatter& scatter) {
  return scatter.is_grouped && scatter.width == 1 && scatter.resident_blocks == 1 &&
         scatter.updates <= kMostUpdatesOfHalfBlocks && scatter.rows < kFewestRowsInLongRuns;
}

/// Updates that are not grouped are read a tile at a time.
int64_t tile_length(const BinnedScatter& scatter, const Hardware& hardware) {
  const int64_t updates = scatter.updates;
  if (!scatter.is_grouped)
    return std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(updates)), kSummingThreads,
                               kMostUngroupedUpdates);
  if (scatter.bins > kMostWavesOfLargeTile * hardware.multiprocessors &&
      updates >= kHugeTile * hardware.multiprocessors &&
      kHugeTile * kTileBytesPerUpdate + kMostTallyBytes <= hardware.shared_per_block)
    return kHugeTile;
  if (has_half_blocks(scatter)) return kSmallTile / 2;
  return updates < kLargeTile * hardware.multiprocessors ? kSmallTile : kLargeTile;
}

}  // namespace

std::optional<CudaProgram> emit_scatter_sums(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int64_t columns = kernel.rows() / kernel.extents[0];
  if (settings.combiner != ir::Combiner::Sum || compute_dtype(dtype) != DType::F32 ||
      operands[1].shape[0] * columns > std::numeric_limits<int32_t>::max())
    return std::nullopt;
  const std::optional<BinnedScatter> scatter =
      binned(kernel.extents[0], columns, operands[1].shape[0], hardware);
  if (!scatter || scatter->bins > kMostBins || !beats_sorting(*scatter)) return std::nullopt;

  const int64_t updates = scatter->updates;
  const bool has_rows = scatter->width > 1;
  const int64_t tile = tile_length(*scatter, hardware);
  const auto begin = [&](const char* name, LaunchBounds bounds) {
    KernelWriter writer(name, {has_rows ? "scatter_row_sums.cuh" : "scatter_sums.cuh"}, bounds);
    Source& source = writer.declarations;
    source.structure("Bins", [&] {
      source.line("typedef {} Format;", format_of(dtype));
      source.line("static constexpr u32 kThreads = {}, kTile = {}, kWidth = {}, kColumns = {};",
                  bounds.threads, tile, scatter->width, scatter->columns);
      source.line("static constexpr u32 kRun = {}, kBins = {}, kRows = {};", scatter->run, scatter->bins,
                  scatter->bin_rows);
      source.line("static constexpr bool kWraps = {};", settings.wraps);
    });
    writer.scalar("row_count", scatter->rows);
    return writer;
  };
  const auto read_updates = [&](KernelWriter& writer) {
    writer.reads("indices", "i64", operands[1].buffer);
    writer.reads("updates", to_string(dtype), operands[2].buffer);
    writer.scalar("count", updates);
  };

  CudaProgram program(kernel);
  const int shrinkage = has_half_blocks(*scatter) ? 2 : 1;
  KernelWriter summer = begin(
      "sum_bins_kernel", {kSummingThreads / scatter->resident_blocks / shrinkage, scatter->resident_blocks});
  if (scatter->is_grouped) {
    const int64_t tiles = ceil_div(updates, tile);
    const int grouped = program.add_temporary(tiles * tile * size_of(DType::U32));
    const int lowers = program.add_temporary(has_rows ? 0 : tiles * tile * size_of(DType::U16));
    const int starts = program.add_temporary((scatter->bins + 1) * tiles * size_of(DType::U16));
    LaunchBounds bounds = tile == kHugeTile ? kBoundsForHugeTile : kGroupingBounds;
    bounds.threads /= shrinkage;
    bounds.resident_blocks =
        std::min(bounds.resident_blocks, hardware.threads_per_multiprocessor / bounds.threads);
    KernelWriter grouper = begin("group_by_bin_kernel", bounds);
    read_updates(grouper);
    grouper.writes("grouped", "BinnedUpdate", grouped);
    grouper.writes("lowers", "u16", lowers);
    grouper.writes("starts", "u16", starts);
    grouper.body.line("wait_for_previous_kernel();");
    grouper.body.line("group_by_bin<Bins>(indices, updates, count, row_count, grouped, lowers, starts);");
    program.kernels.push_back(grouper.finish(tiles, static_cast<int>(tile * kTileBytesPerUpdate)));

    summer.reads("grouped", "BinnedUpdate", grouped);
    has_rows ? summer.reads("updates", to_string(dtype), operands[2].buffer)
             : summer.reads("lowers", "u16", lowers);
    summer.reads("starts", "u16", starts);
    summer.scalar("tiles", tiles);
    summer.body.line("const {};", has_rows
                                      ? "GroupedRows<Bins> source{grouped, starts, (u32)tiles, updates}"
                                      : "GroupedUpdates<Bins> source{grouped, lowers, starts, (u32)tiles}");
  } else {
    read_updates(summer);
    summer.body.line("const {}<Bins> source{{indices, updates, (u32)count, (u32)row_count}};",
                     has_rows ? "AllRows" : "AllUpdates");
  }
  summer.reads("rows", to_string(dtype), operands[0].buffer);
  summer.writes("results", to_string(dtype), kernel.stores[0].buffer);
  summer.scalar("spare_bits", kFreeSumBits - std::bit_width(static_cast<uint64_t>(updates)));
  summer.body.line("BinSums<Bins>{{(u32)spare_bits}}.run(source, rows, row_count * Bins::kWidth, results);");
  program.kernels.push_back(
      summer.finish(scatter->bins, static_cast<int>(scatter->sum_bytes() + scatter->list_bytes())));
  return program;
}

}  // namespace graphrun::codegen::cuda
