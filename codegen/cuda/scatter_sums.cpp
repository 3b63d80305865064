// See device/scatter_sums.cuh.
#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kGroupingThreads = 512;
constexpr int kSummingThreads = 1024;
constexpr int64_t kTileUpdates = 4096;

/// Their tallies and a tile fit the 48 kB of any card.
constexpr int64_t kMostBins = 4096;

/// With fewer rows, few blocks would have all the work.
constexpr int64_t kFewestBinnedRows = 64;

/// With fewer updates, sorting them takes less time than the bins' passes over all rows.
constexpr int64_t kMostRowsPerUpdate = 64;

/// A sector of f32, so that a block writes whole ones.
constexpr int64_t kRowsOfRun = 8;

/// Its largest update, and two words of its sum.
constexpr int64_t kRowBytes = 12;
constexpr int kOtherSummingBytes = 10 * 1024;

/// A signed 64-bit sum, less the significand of an f32.
constexpr int kFreeSumBits = 63 - 24;

struct RowBins {
  int64_t run = 0;  // of neighbouring rows
  int64_t count = 0;
  int64_t rows = 0;  // of each
};

/// Whole waves of the largest bins that fit, since a tile then has long stretches for each.
RowBins bins_of(int64_t rows, const Hardware& hardware) {
  const int64_t run = rows >= kRowsOfRun * hardware.multiprocessors ? kRowsOfRun : 1;
  const int64_t runs = ceil_div(rows, run);
  const int64_t most_runs = (hardware.shared_for_each_of(1) - kOtherSummingBytes) / kRowBytes / run;
  const int64_t count = std::min(runs, round_up(ceil_div(runs, most_runs), hardware.multiprocessors));
  return {run, count, ceil_div(runs, count) * run};
}

}  // namespace

std::optional<CudaProgram> emit_scatter_sums(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int64_t rows = kernel.extents[0];
  const int64_t updates = operands[1].shape[0];
  const RowBins bins = bins_of(rows, hardware);
  if (settings.combiner != ir::Combiner::Sum || compute_dtype(dtype) != DType::F32 || kernel.rows() != rows ||
      rows < kFewestBinnedRows || rows > kMostRowsPerUpdate * updates || bins.count > kMostBins ||
      updates > std::numeric_limits<int32_t>::max())
    return std::nullopt;

  const int64_t tiles = ceil_div(updates, kTileUpdates);
  CudaProgram program(kernel);
  const int grouped = program.add_temporary(tiles * kTileUpdates * size_of(DType::U32));
  const int lowers = program.add_temporary(tiles * kTileUpdates * size_of(DType::U16));
  const int starts = program.add_temporary((bins.count + 1) * tiles * size_of(DType::U16));
  const auto begin = [&](const char* name, int threads, int resident_blocks) {
    KernelWriter writer(name, {"scatter_sums.cuh"}, threads, resident_blocks);
    Source& source = writer.declarations;
    source.structure("Bins", [&] {
      source.line("typedef {} Format;", format_of(dtype));
      source.line("static constexpr u32 kThreads = {}, kTile = {};", threads, kTileUpdates);
      source.line("static constexpr u32 kRun = {}, kBins = {}, kRows = {};", bins.run, bins.count, bins.rows);
      source.line("static constexpr bool kWraps = {};", settings.wraps);
    });
    writer.scalar("row_count", rows);
    return writer;
  };

  KernelWriter grouper = begin("group_by_bin_kernel", kGroupingThreads,
                               std::min(3, hardware.threads_per_multiprocessor / kGroupingThreads));
  grouper.reads("indices", "i64", operands[1].buffer);
  grouper.reads("updates", to_string(dtype), operands[2].buffer);
  grouper.writes("grouped", "BinnedUpdate", grouped);
  grouper.writes("lowers", "u16", lowers);
  grouper.writes("starts", "u16", starts);
  grouper.scalar("count", updates);
  grouper.body.line("wait_for_previous_kernel();");
  grouper.body.line("group_by_bin<Bins>(indices, updates, count, row_count, grouped, lowers, starts);");
  program.kernels.push_back(grouper.finish(tiles));

  KernelWriter summer = begin("sum_bins_kernel", kSummingThreads, 1);
  summer.reads("grouped", "BinnedUpdate", grouped);
  summer.reads("lowers", "u16", lowers);
  summer.reads("starts", "u16", starts);
  summer.reads("rows", to_string(dtype), operands[0].buffer);
  summer.writes("results", to_string(dtype), kernel.stores[0].buffer);
  summer.scalar("tiles", tiles);
  summer.scalar("spare_bits", kFreeSumBits - std::bit_width(static_cast<uint64_t>(updates)));
  summer.body.line("const BinSums<Bins> sums{{grouped, lowers, starts, (u32)tiles, (u32)spare_bits}};");
  summer.body.line("sums.run(rows, row_count, results);");
  program.kernels.push_back(summer.finish(bins.count, static_cast<int>(kRowBytes * bins.rows)));
  return program;
}

}  // namespace graphrun::codegen::cuda
