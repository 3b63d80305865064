#include "codegen/cuda/matmul_estimate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "codegen/cuda/generate.h"
#include "codegen/cuda/jammed_rows.h"
#include "codegen/cuda/pipelined_schedule.h"

namespace graphrun::codegen::cuda {
namespace {

// In cycles of one multiprocessor, fitted to 250 matmuls on an H200.

constexpr double kReductionLaunchCycles = 2100;
constexpr double kTermCycles = 0.03;
constexpr double kLoadCycles = 0.14;
constexpr double kStoreCycles = 0.6;
constexpr double kJammedStoreCycles = 0.12;

/// Each row reads the weights from the second-level cache again.
constexpr double kVectorCycles = 0.45;

/// Of each thread that shares the sum of a result.
constexpr double kSharerCycles = 0.14;

/// Threads that go along the columns wait for each term in turn, until the depth is divided among them.
constexpr double kWaitCycles = 35;
constexpr double kMostWaitingCycles = 5300;

/// They load vectors to no avail from this depth on, and with few columns take longer still.
constexpr int64_t kShallowestUnvectorized = 16;
constexpr int64_t kFewColumns = 16;
constexpr int64_t kShallowestInterleaved = 8;
constexpr double kInterleavedTermCycles = 0.45;

/// Of cuBLASLt's two kernels for such a depth, and of each term in f32.
constexpr double kSplitLibraryCycles = 18'000;
constexpr double kLibraryFloatTermCycles = 0.02;

/// Of a tile of 16 by 16, and of each of its terms: in halves that come in whole vectors, or otherwise.
constexpr double kPlainTileCycles = 600;
constexpr double kTileTermCycles = 1.5;
constexpr double kSlowTileTermCycles = 8;

/// Shallow ones mostly store, and with odd columns take longer over that than their estimate says.
constexpr double kSlownessOfRaggedTiles = 1.4;

int64_t tile_count(const Kernel& matmul, int64_t side) {
  const int64_t rows = matmul.extents.end()[-2];
  const int64_t columns = matmul.extents.back();
  return matmul.rows() / (rows * columns) * ceil_div(rows, side) * ceil_div(columns, side);
}

/// One kernel for all sizes could count on no divisor of the rows.
int jammed_rows(const Kernel& matmul, const Hardware& hardware) {
  if (matmul.head->was_measured || weight_strides(matmul).end()[-2] == 1) return 1;
  const int64_t vector = kVectorBytes / size_of(matmul.buffers[matmul.head->operands[0].buffer].dtype);
  return rows_of_thread({.results = matmul.rows(),
                         .rows = matmul.extents.end()[-2],
                         .columns = matmul.extents.back(),
                         .depth = matmul.head->operands[0].shape.back(),
                         .lanes = std::gcd(matmul.extents.back(), vector)},
                        hardware);
}

double reduction_cycles(const Kernel& matmul, const Hardware& hardware) {
  const int64_t depth = matmul.head->operands[0].shape.back();
  const int64_t columns = matmul.extents.back();
  const bool goes_along_depth = weight_strides(matmul).end()[-2] == 1;
  const int64_t vector = kVectorBytes / size_of(matmul.buffers[matmul.head->operands[0].buffer].dtype);
  const auto lanes = static_cast<double>(std::gcd(goes_along_depth ? depth : columns, vector));
  const auto terms = static_cast<double>(depth);
  const double results = static_cast<double>(matmul.rows()) / hardware.multiprocessors;
  if (goes_along_depth) {
    const double sharers = std::min<double>(terms / lanes, kWarpThreads);
    const double load = std::max(kLoadCycles / lanes, kVectorCycles / static_cast<double>(vector));
    return kReductionLaunchCycles +
           results * (terms * (kTermCycles + load) + sharers * kSharerCycles + kStoreCycles);
  }
  const double waiting = kReductionLaunchCycles + std::min(terms * kWaitCycles, kMostWaitingCycles);
  const int rows = jammed_rows(matmul, hardware);
  if (rows > 1) return waiting + results * (terms * (kTermCycles + kLoadCycles / rows) + kJammedStoreCycles);
  const double term = columns < kFewColumns && depth >= kShallowestInterleaved
                          ? kInterleavedTermCycles
                          : kTermCycles + kLoadCycles / (depth < kShallowestUnvectorized ? lanes : 1);
  return waiting + results * (terms * term + kStoreCycles / lanes);
}

/// Roughly, and on the high side. Ranking all tilings takes a tenth of a millisecond, which each new shape
/// would pay several times.
double plain_tile_cycles(const Kernel& matmul, const Hardware& hardware) {
  constexpr int64_t kTile = 16;
  const int64_t depth = matmul.head->operands[0].shape.back();
  const bool is_slow =
      depth_run_bytes(matmul) < kVectorBytes || size_of(matmul.head->operation.type.dtype) > 2;
  const auto rounds = static_cast<double>(ceil_div(tile_count(matmul, kTile), hardware.multiprocessors));
  return kReductionLaunchCycles +
         rounds * (kPlainTileCycles +
                   static_cast<double>(depth) * (is_slow ? kSlowTileTermCycles : kTileTermCycles));
}

/// Infinite unless the tiles would leave most multiprocessors idle, whatever their clusters.
double split_library_cycles(const Kernel& matmul, const Hardware& hardware) {
  constexpr int64_t kTile = 64;
  constexpr int64_t kShallowestSplit = 2048;
  const int64_t depth = matmul.head->operands[0].shape.back();
  const DType dtype = matmul.head->operation.type.dtype;
  if (!is_float(dtype) || depth < kShallowestSplit ||
      2 * tile_count(matmul, kTile) * hardware.most_cluster_blocks() > hardware.multiprocessors)
    return std::numeric_limits<double>::infinity();
  const double terms = static_cast<double>(matmul.rows() * depth) / hardware.multiprocessors;
  return kSplitLibraryCycles + (is_half(dtype) ? 0 : terms * kLibraryFloatTermCycles);
}

}  // namespace

bool is_quickest_as_reduction(const Kernel& matmul, const Hardware& hardware) {
  const double reduction = reduction_cycles(matmul, hardware);
  if (reduction >= std::min(plain_tile_cycles(matmul, hardware), split_library_cycles(matmul, hardware)))
    return false;
  const bool is_ragged =
      matmul.head->operands[0].shape.back() < kShallowestUnvectorized && jammed_rows(matmul, hardware) > 1;
  return reduction <
         pipelined_cycles(ProductLoops(matmul), hardware) * (is_ragged ? kSlownessOfRaggedTiles : 1);
}

bool is_too_deep_for_tiles(const Kernel& matmul, const Hardware& hardware) {
  const double library = split_library_cycles(matmul, hardware);
  return std::isfinite(library) && library < pipelined_cycles(ProductLoops(matmul), hardware);
}

}  // namespace graphrun::codegen::cuda
