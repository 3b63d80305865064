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

/// With more waves of bins than this, each would read only a few updates from a large tile.
constexpr int64_t kMostWavesOfLargeTile = 2;
constexpr int64_t kHugeTile = 16384;
constexpr int64_t kTileBytesPerUpdate = 6;

/// A block holds this many in its registers.
constexpr int64_t kMostUngroupedUpdates = 8 * kSummingThreads;

/// Rows of more than a few elements are sorted whole, unless those are this few in all. An odd row counts as
/// short, since it would be copied by single elements.
constexpr int64_t kMostColumnsAlwaysBinned = 4;
constexpr int64_t kMostColumnsOfShortRow = 8;
constexpr int64_t kMostBinnedElementsOfShortRows = 1 << 21;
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

struct RowBins {
  int64_t run = 0;  // of neighbouring rows
  int64_t count = 0;
  int64_t rows = 0;  // of each
};

/// Whole waves of the largest bins that fit, since a tile then has long stretches for each. One more wave
/// pays if a block then holds all its updates.
RowBins bins_of(int64_t rows, int64_t updates, int resident_blocks, const Hardware& hardware) {
  const int64_t run = rows >= kFewestRowsInLongRuns                        ? kRowsOfLongRun
                      : rows >= kRowsOfShortRun * hardware.multiprocessors ? kRowsOfShortRun
                                                                           : 1;
  const int64_t runs = ceil_div(rows, run);
  const int64_t most_runs =
      (hardware.shared_for_each_of(resident_blocks) - kOtherSummingBytes / resident_blocks) / kRowBytes / run;
  const int64_t wave = int64_t{resident_blocks} * hardware.multiprocessors;
  int64_t count = std::min(runs, round_up(ceil_div(runs, most_runs), wave));
  const int64_t holding = ceil_div(updates * resident_blocks, kMostUngroupedUpdates * 7 / 8);
  if (count > wave && holding > count && holding <= count + wave) count += wave;
  return {run, count, ceil_div(runs, count) * run};
}

/// Updates that are not grouped are all one tile.
int64_t tile_length(int64_t updates, int64_t bins, bool is_grouped, const Hardware& hardware) {
  if (!is_grouped) return std::max<int64_t>(std::bit_ceil(static_cast<uint64_t>(updates)), kSummingThreads);
  if (bins > kMostWavesOfLargeTile * hardware.multiprocessors &&
      updates >= kHugeTile * hardware.multiprocessors &&
      kHugeTile * kTileBytesPerUpdate + kMostTallyBytes <= hardware.shared_per_block)
    return kHugeTile;
  return updates < kLargeTile * hardware.multiprocessors ? kSmallTile : kLargeTile;
}

}  // namespace

std::optional<CudaProgram> emit_scatter_sums(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int64_t rows = kernel.rows();
  const int64_t columns = rows / kernel.extents[0];
  const int64_t updates = operands[1].shape[0] * columns;
  // Where the copy is most of the work, blocks that take turns at it keep memory busy.
  const int resident_blocks = rows >= kFewestRowsInLongRuns && rows > 2 * updates ? 2 : 1;
  const RowBins bins = bins_of(rows, updates, resident_blocks, hardware);
  const bool is_grouped = updates > kMostUngroupedUpdates || bins.count > hardware.multiprocessors;
  const bool is_short = columns <= kMostColumnsOfShortRow || columns % 2 != 0;
  const bool beats_sorting = columns <= kMostColumnsAlwaysBinned ||
                             updates <= kMostBinnedElementsOfLongRows ||
                             (is_short && updates <= kMostBinnedElementsOfShortRows);
  if (settings.combiner != ir::Combiner::Sum || compute_dtype(dtype) != DType::F32 || !beats_sorting ||
      rows < kFewestBinnedRows || rows > kMostRowsPerUpdate * updates || bins.count > kMostBins ||
      updates > std::numeric_limits<int32_t>::max())
    return std::nullopt;

  const int64_t tile = tile_length(updates, bins.count, is_grouped, hardware);
  const auto begin = [&](const char* name, LaunchBounds bounds) {
    KernelWriter writer(name, {"scatter_sums.cuh"}, bounds);
    Source& source = writer.declarations;
    source.structure("Bins", [&] {
      source.line("typedef {} Format;", format_of(dtype));
      source.line("static constexpr u32 kThreads = {}, kTile = {}, kColumns = {};", bounds.threads, tile,
                  columns);
      source.line("static constexpr u32 kRun = {}, kBins = {}, kRows = {};", bins.run, bins.count, bins.rows);
      source.line("static constexpr bool kWraps = {};", settings.wraps);
    });
    writer.scalar("row_count", rows);
    return writer;
  };
  const auto read_updates = [&](KernelWriter& writer) {
    writer.reads("indices", "i64", operands[1].buffer);
    writer.reads("updates", to_string(dtype), operands[2].buffer);
    writer.scalar("count", updates);
  };

  CudaProgram program(kernel);
  KernelWriter summer = begin("sum_bins_kernel", {kSummingThreads / resident_blocks, resident_blocks});
  if (is_grouped) {
    const int64_t tiles = ceil_div(updates, tile);
    const int grouped = program.add_temporary(tiles * tile * size_of(DType::U32));
    const int lowers = program.add_temporary(tiles * tile * size_of(DType::U16));
    const int starts = program.add_temporary((bins.count + 1) * tiles * size_of(DType::U16));
    LaunchBounds bounds = tile == kHugeTile ? kBoundsForHugeTile : kGroupingBounds;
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
    summer.reads("lowers", "u16", lowers);
    summer.reads("starts", "u16", starts);
    summer.scalar("tiles", tiles);
    summer.body.line("const GroupedUpdates<Bins> source{{grouped, lowers, starts, (u32)tiles}};");
  } else {
    read_updates(summer);
    summer.body.line("const AllUpdates<Bins> source{{indices, updates, (u32)count, (u32)row_count}};");
  }
  summer.reads("rows", to_string(dtype), operands[0].buffer);
  summer.writes("results", to_string(dtype), kernel.stores[0].buffer);
  summer.scalar("spare_bits", kFreeSumBits - std::bit_width(static_cast<uint64_t>(updates)));
  summer.body.line("BinSums<Bins>{{(u32)spare_bits}}.run(source, rows, row_count, results);");
  program.kernels.push_back(summer.finish(bins.count, static_cast<int>(kRowBytes * bins.rows)));
  return program;
}

}  // namespace graphrun::codegen::cuda
