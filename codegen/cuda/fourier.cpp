// See device/fourier.cuh.
#include "ir/fourier.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kThreadsOfShortLines = 128;

/// In shared memory, a gap of one point follows so many bytes.
constexpr int64_t kBytesBetweenGaps = 128;
constexpr int64_t kWidestGap = 16;

/// Of lines that interleave, a block takes so many if they fit: whole sectors even of real samples.
constexpr int64_t kInterleavedLinesOfBlock = 16;

/// It does not depend on the number of lines, so that one kernel serves all batches.
int64_t lines_of_block(int64_t points, int64_t points_of_thread, DType dtype, bool interleave) {
  const int64_t wanted =
      std::max(kThreadsOfShortLines * points_of_thread / points, interleave ? kInterleavedLinesOfBlock : 1);
  const int64_t most =
      std::max<int64_t>(ir::FourierPasses::kUsualLineBytes / (2 * size_of(dtype)) / points, 1);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, most))));
}

/// The butterflies of a thread. Smaller blocks let a second long line load while the first is transformed.
int64_t rounds_of_pass(int64_t bytes, bool has_several_waves) {
  constexpr int64_t kMostBytesInTwoRounds = 48 << 10;
  if (bytes <= ir::FourierPasses::kUsualLineBytes) return 1;
  return has_several_waves && bytes > kMostBytesInTwoRounds ? 4 : 2;
}

}  // namespace

int64_t most_fourier_row_bytes(const Hardware& hardware) {
  return hardware.shared_per_block / (kBytesBetweenGaps + kWidestGap) * kBytesBetweenGaps;
}

CudaKernel emit_fourier(const Kernel& kernel, const Hardware& hardware) {
  const auto& settings = kernel.head->operation.as<ir::FourierSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const Head::Operand& x = kernel.head->operands[0];
  const ir::FourierPasses passes = ir::FourierPasses::of({dtype, x.shape}, settings.bins).value();
  const int results = kernel.stores[0].buffer;
  const int64_t inner = x.shape[2];
  const int64_t lines = x.shape[0] * inner;
  const int64_t points_of_thread = std::max(passes.radices[0], ir::FourierPasses::kLargestUsualRadix);
  const int64_t block_lines = lines_of_block(passes.period, points_of_thread, dtype, inner > 1);
  const int64_t point_bytes = 2 * size_of(dtype);
  const int64_t bytes = block_lines * passes.period * point_bytes;
  const int64_t butterflies = ceil_div(block_lines * passes.period, points_of_thread);
  const int64_t rounds = rounds_of_pass(bytes, lines > hardware.multiprocessors);
  const auto threads = static_cast<int>(round_up(ceil_div(butterflies, rounds), kWarpThreads));
  const bool is_aligned =
      std::min(kernel.buffers[x.buffer].alignment, kernel.buffers[results].alignment) >= point_bytes;

  // The way back from a product with the response starts with the butterflies that gave the spectrum.
  std::string radices;
  for (const int64_t radix : passes.radices) radices += format(", {}", radix);
  if (passes.uses_chirps()) {
    for (const int64_t radix : passes.radices | std::views::reverse | std::views::drop(1))
      radices += format(", {}", radix);
  }

  KernelWriter writer("fourier_kernel", {"fourier.cuh"}, {threads});
  writer.declarations.structure("Line", [&] {
    writer.declarations.line("typedef {} Real;", dtype);
    writer.declarations.line("static constexpr u32 kLength = {}, kParts = {}, kPoints = {}, kBins = {};",
                             x.shape[1], x.shape[3], passes.points, settings.bins);
    writer.declarations.line(
        "static constexpr u32 kPeriod = {}, kRootsOfPeriod = {}, kResponse = {}, kChirp = {}, kTwiddles = "
        "{};",
        passes.period, passes.first_root_of_period(), passes.first_of_response(), passes.first_of_chirp(),
        passes.table_length());
    writer.declarations.line("static constexpr u32 kLines = {}, kThreads = {};", block_lines, threads);
    writer.declarations.line("static constexpr bool kInverse = {}, kTurns = {}, kAcross = {}, kAligned = {};",
                             settings.inverse, settings.turns, inner > 1, is_aligned);
  });
  writer.reads("samples", to_string(dtype), x.buffer);
  writer.reads("table", format("Complex<{}>", dtype), kernel.head->operands[1].buffer);
  writer.writes("bins", to_string(dtype), results);
  writer.scalar("lines", lines);
  writer.scalar("inner", inner);
  writer.body.line("auto* const points = (Complex<{}>*)dynamic_shared();", dtype);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line("FourierBlock<Line>{{samples, table, bins, points, lines, inner}}.pass<false, 1{}>();",
                   radices);
  CudaKernel emitted = writer.finish(ceil_div(lines, block_lines),
                                     static_cast<int>(bytes + bytes / kBytesBetweenGaps * point_bytes));
  emitted.spreads = true;
  return emitted;
}

}  // namespace graphrun::codegen::cuda
