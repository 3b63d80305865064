// See device/scatter_election.cuh.
#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int64_t kUsualOwnedRows = 4096;

/// Each block that shares a segment reads all its indices. Beyond both of these, that is too slow.
constexpr int64_t kMostSlices = 16;
constexpr int64_t kMostIndexReads = 1 << 23;

/// A word for each of more rows would take more memory than sorting the updates does.
constexpr int64_t kMostRowsForEachUpdate = 4;

int64_t run_bytes(const Kernel& kernel) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  int64_t bytes = std::gcd<int64_t>(
      kernel.rows() / kernel.extents[0] * size_of(kernel.head->operation.type.dtype), kVectorBytes);
  for (const int buffer : {operands[0].buffer, operands[2].buffer, kernel.stores[0].buffer})
    bytes = std::min(bytes, kernel.buffers[buffer].alignment);
  return bytes;
}

int64_t runs_of_row(const Kernel& kernel) {
  return kernel.rows() / kernel.extents[0] * size_of(kernel.head->operation.type.dtype) / run_bytes(kernel);
}

/// With `rows`, `updates` and `results`, in runs.
KernelWriter row_writer(const char* name, const Kernel& kernel, int threads) {
  const DType dtype = kernel.head->operation.type.dtype;
  KernelWriter writer(name, {"scatter_election.cuh"}, {threads});
  writer.declarations.line("typedef Vec<{}, {}> Run;", dtype, run_bytes(kernel) / size_of(dtype));
  writer.reads("rows", "Run", kernel.head->operands[0].buffer);
  writer.reads("updates", "Run", kernel.head->operands[2].buffer);
  writer.writes("results", "Run", kernel.stores[0].buffer);
  return writer;
}

CudaProgram elect_in_global_memory(const Kernel& kernel) {
  constexpr int kThreads = 512;
  constexpr int64_t kRunsOfBlock = 4 * kThreads;
  const Head::Operand& indices = kernel.head->operands[1];
  const int64_t rows = kernel.extents[0];
  const int64_t vectors = ceil_div(rows * size_of(DType::I32), kVectorBytes);
  CudaProgram program(kernel);
  const int last_updates = program.add_temporary(vectors * kVectorBytes);
  const auto with_thread_for_each = [&](const char* name, int64_t count) {
    KernelWriter writer(name, {"scatter_election.cuh"}, {kThreads});
    writer.writes("last_update", "i32", last_updates);
    writer.scalar("count", count);
    writer.body.line("const i64 i = (i64)blockIdx.x * {} + threadIdx.x;", kThreads);
    writer.body.line("wait_for_previous_kernel();");
    writer.body.line("if (i >= count) return;");
    return writer;
  };
  KernelWriter clearer = with_thread_for_each("clear_elections_kernel", vectors);
  clearer.body.line("Vec<i32, 4> none; LANES(4) none[l] = -1;");
  clearer.body.line("store(last_update + 4 * i, none);");
  program.kernels.push_back(clearer.finish_for_threads(vectors));

  KernelWriter elector = with_thread_for_each("elect_kernel", indices.shape[0]);
  elector.reads("indices", "i64", indices.buffer);
  elector.scalar("row_count", rows);
  elector.scalar("wrap", kernel.head->operation.as<ir::ScatterSettings>().wraps ? rows : 0);
  elector.body.line("// The last go first, so that most of those to a crowded row find that they have lost.");
  elector.body.line("const i32 update = count - 1 - i;");
  elector.body.line("const u64 row = wrapped(indices[update], wrap);");
  elector.body.line(
      "if (row < row_count && *(volatile i32*)(last_update + row) < update) atomicMax(last_update + row, "
      "update);");
  program.kernels.push_back(elector.finish_for_threads(indices.shape[0]));

  const int64_t owned = ceil_div(kRunsOfBlock, runs_of_row(kernel));
  KernelWriter writer = row_writer("write_elected_kernel", kernel, kThreads);
  writer.reads("last_update", "i32", last_updates);
  writer.scalar("row_count", rows);
  writer.body.line("const i64 first_row = (i64)blockIdx.x * {};", owned);
  writer.body.line("wait_for_previous_kernel();");
  writer.body.line("write_rows<{}, Run>(rows, first_row, minimum<i64>({}, row_count - first_row), {},",
                   kThreads, owned, runs_of_row(kernel));
  writer.body.line("    last_update + first_row, updates, results);");
  program.kernels.push_back(writer.finish(ceil_div(rows, owned)));
  return program;
}

}  // namespace

std::optional<CudaProgram> emit_scatter_election(const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const auto& settings = kernel.head->operation.as<ir::ScatterSettings>();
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
  const bool reads_too_often = slices > kMostSlices && slices * updates > kMostIndexReads;
  if (settings.combiner != ir::Combiner::Replace ||
      std::max(updates, owned * columns) > std::numeric_limits<int32_t>::max() ||
      (reads_too_often && rows > kMostRowsForEachUpdate * updates))
    return std::nullopt;
  if (reads_too_often) return elect_in_global_memory(kernel);

  const int64_t width = runs_of_row(kernel);
  const int threads = owned <= kUsualOwnedRows && slices == 1 ? 256 : 1024;
  KernelWriter writer = row_writer("scatter_election_kernel", kernel, threads);
  Source& body = writer.body;
  writer.reads("indices", "i64", operands[1].buffer);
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
