// See device/fourier.cuh.
#include "ir/fourier.h"

#include <algorithm>
#include <bit>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kPointsOfBlock = 1024;

/// Of lines that interleave, a block takes so many if they fit: whole sectors even of real samples.
constexpr int64_t kInterleavedLinesOfBlock = 16;

/// It does not depend on the number of lines, so that one kernel serves all batches.
int64_t lines_of_block(int64_t points, DType dtype, bool interleave) {
  const int64_t wanted = std::max(kPointsOfBlock / points, interleave ? kInterleavedLinesOfBlock : 1);
  const int64_t most = ir::FourierPasses::kMostLineBytes / (2 * size_of(dtype)) / points;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, most))));
}

}  // namespace

CudaKernel emit_fourier(const Kernel& kernel) {
  const auto& settings = kernel.head->operation.as<ir::FourierSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const Head::Operand& x = kernel.head->operands[0];
  const ir::FourierPasses passes = ir::FourierPasses::of({dtype, x.shape}).value();
  const int results = kernel.stores[0].buffer;
  const int64_t inner = x.shape[2];
  const int64_t lines = x.shape[0] * inner;
  const int64_t block_lines = lines_of_block(passes.points, dtype, inner > 1);
  const auto threads = static_cast<int>(
      round_up(ceil_div(block_lines * passes.points, ir::FourierPasses::kLargestRadix), kWarpThreads));
  const bool is_aligned =
      std::min(kernel.buffers[x.buffer].alignment, kernel.buffers[results].alignment) >= 2 * size_of(dtype);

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
  writer.body.line("__shared__ Complex<{}> points[FourierBlock<Line>::kSharedPoints];", dtype);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line("FourierBlock<Line>{{samples, roots, bins, points, lines, inner}}.pass<1, {}>();",
                   join(radices, ", "));
  return writer.finish(ceil_div(lines, block_lines));
}

}  // namespace graphrun::codegen::cuda
