// See device/fourier.cuh.
#include "ir/fourier.h"

#include <algorithm>
#include <bit>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kPointsOfBlock = 1024;

/// In shared memory, a gap of one point follows so many bytes.
constexpr int64_t kBytesBetweenGaps = 128;
constexpr int64_t kWidestGap = 16;

/// Of lines that interleave, a block takes so many if they fit: whole sectors even of real samples.
constexpr int64_t kInterleavedLinesOfBlock = 16;

/// It does not depend on the number of lines, so that one kernel serves all batches.
int64_t lines_of_block(int64_t points, DType dtype, bool interleave) {
  const int64_t wanted = std::max(kPointsOfBlock / points, interleave ? kInterleavedLinesOfBlock : 1);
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
  const ir::FourierPasses passes = ir::FourierPasses::of({dtype, x.shape}).value();
  const int results = kernel.stores[0].buffer;
  const int64_t inner = x.shape[2];
  const int64_t lines = x.shape[0] * inner;
  const int64_t block_lines = lines_of_block(passes.points, dtype, inner > 1);
  const int64_t point_bytes = 2 * size_of(dtype);
  const int64_t bytes = block_lines * passes.points * point_bytes;
  const int64_t butterflies = ceil_div(block_lines * passes.points, ir::FourierPasses::kLargestRadix);
  const int64_t rounds = rounds_of_pass(bytes, lines > hardware.multiprocessors);
  const auto threads = static_cast<int>(round_up(ceil_div(butterflies, rounds), kWarpThreads));
  const bool is_aligned =
      std::min(kernel.buffers[x.buffer].alignment, kernel.buffers[results].alignment) >= point_bytes;

  std::vector<std::string> radices;
  radices.reserve(passes.radices.size());
  for (const int64_t radix : passes.radices) radices.push_back(std::to_string(radix));

  KernelWriter writer("fourier_kernel", {"fourier.cuh"}, {threads});
  writer.declarations.structure("Line", [&] {
    writer.declarations.line("typedef {} Real;", dtype);
    writer.declarations.line("static constexpr u32 kLength = {}, kParts = {}, kPoints = {}, kBins = {};",
                             x.shape[1], x.shape[3], passes.points, settings.bins);
    writer.declarations.line("static constexpr u32 kLines = {}, kThreads = {};", block_lines, threads);
    writer.declarations.line("static constexpr bool kInverse = {}, kAcross = {}, kAligned = {};",
                             settings.inverse, inner > 1, is_aligned);
  });
  writer.reads("samples", to_string(dtype), x.buffer);
  writer.reads("roots", format("Complex<{}>", dtype), kernel.head->operands[1].buffer);
  writer.writes("bins", to_string(dtype), results);
  writer.scalar("lines", lines);
  writer.scalar("inner", inner);
  writer.body.line("auto* const points = (Complex<{}>*)dynamic_shared();", dtype);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line("FourierBlock<Line>{{samples, roots, bins, points, lines, inner}}.pass<1, {}>();",
                   join(radices, ", "));
  return writer.finish(ceil_div(lines, block_lines),
                       static_cast<int>(bytes + bytes / kBytesBetweenGaps * point_bytes));
}

}  // namespace graphrun::codegen::cuda
