// See device/scatter_election.cuh.
#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kUsualOwnedRows = 4096;

/// Each block that shares a segment reads all its indices. Beyond both of these, a sort is faster.
constexpr int64_t kMostSlices = 16;
constexpr int64_t kMostIndexReads = 1 << 23;

}  // namespace

std::optional<CudaKernel> emit_scatter_election(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
  const DType dtype = kernel.head->operation.type.dtype;
  const int64_t rows = kernel.extents[0];
  const int64_t columns = kernel.rows() / rows;
  const int64_t updates = operands[1].shape[0];

  // Short segments are taken several together, and long ones in slices.
  const int64_t segment_rows = settings.segment_rows > 0 ? settings.segment_rows : rows;
  const int64_t segments = rows / segment_rows;
  const int64_t usual_rows = std::min(kUsualOwnedRows, ceil_div(rows, hardware.multiprocessors));
  const int64_t together = std::max<int64_t>(usual_rows / segment_rows, 1);
  const int64_t fitting_rows = hardware.shared_for_each_of(1) / size_of(DType::I32);
  const int64_t slices = std::max(ceil_div(segment_rows, fitting_rows),
                                  std::clamp<int64_t>(hardware.multiprocessors / segments, 1, segment_rows));
  const int64_t owned = ceil_div(together * segment_rows, slices);
  if (settings.combiner != ir::Combiner::Replace ||
      (slices > kMostSlices && slices * updates > kMostIndexReads) ||
      std::max(updates, owned * columns) > std::numeric_limits<int32_t>::max())
    return std::nullopt;

  int64_t run_bytes = std::gcd<int64_t>(columns * size_of(dtype), kVectorBytes);
  for (const int buffer : {operands[0].buffer, operands[2].buffer, kernel.stores[0].buffer})
    run_bytes = std::min(run_bytes, kernel.buffers[buffer].alignment);
  const int64_t width = columns * size_of(dtype) / run_bytes;
  const int threads = owned <= kUsualOwnedRows && slices == 1 ? 256 : 1024;
  KernelWriter writer("scatter_election_kernel", {"scatter_election.cuh"}, {threads});
  Source& body = writer.body;
  writer.declarations.line("typedef Vec<{}, {}> Run;", dtype, run_bytes / size_of(dtype));
  writer.reads("rows", "Run", operands[0].buffer);
  writer.reads("indices", "i64", operands[1].buffer);
  writer.reads("updates", "Run", operands[2].buffer);
  writer.writes("results", "Run", kernel.stores[0].buffer);
  writer.scalar("row_count", rows);
  writer.scalar("update_count", updates);
  writer.scalar("group_rows", together * segment_rows);
  writer.scalar("group_updates", together * (updates / segments));
  writer.scalar("slices", slices);
  writer.scalar("owned", owned);
  writer.scalar("wrap", settings.wraps ? rows : 0);
  body.line("const i64 group = blockIdx.x / (u32)slices, first_update = group * group_updates;");
  body.line("const i64 end_row = minimum((group + 1) * group_rows, row_count);");
  body.line("const i64 first_row = minimum(group * group_rows + blockIdx.x % (u32)slices * owned, end_row);");
  body.line("replace_rows<{}, Run>(rows, first_row, minimum(owned, end_row - first_row), {},", threads,
            width);
  body.line("    indices + first_update, wrap, updates + first_update * {},", width);
  body.line("    minimum(group_updates, update_count - first_update), results);");
  return writer.finish(ceil_div(segments, together) * slices, static_cast<int>(owned * size_of(DType::I32)));
}

}  // namespace graphrun::codegen::cuda
