// See device/matrix_vector.cuh.
#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"

namespace graphrun::codegen::cuda {
namespace {

/// A thread has 128 bytes in flight: four runs of each of two columns. So two warps take a depth of 2,048 in
/// f16 at once, and eight take 8,192.
constexpr int kTeamColumns = 2;
constexpr int kMostRunsInFlight = 4;
constexpr int kMatrixVectorWarps = 8;

/// With more, converting and multiplying take longer than the memory does.
constexpr int64_t kMostVectors = 4;

/// A smaller matrix has too few blocks, or too little for each lane; a plain reduction is quicker.
constexpr int64_t kFewestMatrixColumns = 256;
constexpr int64_t kFewestDepthRuns = 64;

/// The small kernels before a product leave the memory idle for as long as this takes to come. The blocks
/// that start meanwhile hold about half of it in their registers, and the first few fetch the rest to the
/// cache.
constexpr int64_t kPrefetchedMatrixBytes = 24 << 20;
constexpr int64_t kPrefetchingBlocks = 128;
constexpr int64_t kPrefetchPieceBytes = 16 << 10;

void prefetch_matrix(const Head::Operand& matrix, DType dtype, Source& source) {
  const int64_t bytes = std::min(kPrefetchedMatrixBytes, element_count(matrix.shape) * size_of(dtype));
  const int64_t pieces = bytes / kPrefetchPieceBytes;
  if (2 * bytes <= kPrefetchedMatrixBytes || matrix.strides.back() < matrix.shape.end()[-2]) return;
  source.line("const u32 piece = threadIdx.x * {} + blockIdx.x;", kPrefetchingBlocks);
  source.line("if (blockIdx.x < {0} && piece < {1}) prefetch_bytes(b{2} + piece * {3}, {4});",
              kPrefetchingBlocks, pieces, matrix.buffer, kPrefetchPieceBytes / size_of(dtype),
              kPrefetchPieceBytes);
}

}  // namespace

bool is_matrix_vector(const Kernel& product) {
  const Head& head = *product.head;
  const DType dtype = head.operation.type.dtype;
  if (head.operation.primitive != ir::Primitive::MatMul || !is_float(dtype)) return false;
  const int64_t rows = product.extents.end()[-2];
  const int64_t columns = product.extents.back();
  const int64_t depth = head.operands[0].shape.back();
  return rows <= kMostVectors && product.rows() == rows * columns && columns >= kFewestMatrixColumns &&
         depth * size_of(dtype) >= kFewestDepthRuns * kVectorBytes &&
         std::max(columns, depth) <= std::numeric_limits<int32_t>::max() / 2 && comes_in_runs(product);
}

CudaKernel emit_matrix_vector(const Kernel& product) {
  const Head::Operand& vectors = product.head->operands[0];
  const Head::Operand& matrix = product.head->operands[1];
  const DType dtype = product.head->operation.type.dtype;
  const int64_t rows = product.extents.end()[-2];
  const int64_t columns = product.extents.back();
  const int64_t runs = vectors.shape.back() * size_of(dtype) / kVectorBytes;
  const auto warps_deep = static_cast<int64_t>(std::bit_ceil(
      std::min<uint64_t>(ceil_div(runs, kWarpThreads * kMostRunsInFlight), kMatrixVectorWarps)));
  const int64_t runs_per_thread = ceil_div(runs, warps_deep * kWarpThreads);
  const int64_t loads = ceil_div(runs_per_thread, ceil_div(runs_per_thread, kMostRunsInFlight));
  const bool is_constant = product.buffers[matrix.buffer].is_constant;
  constexpr int kThreads = kMatrixVectorWarps * kWarpThreads;

  const SumOfProducts sum = as_sum_of_products(product);
  Source source;
  ExprWriter epilogue(sum.kernel, {}, source);
  source.structure("Tile", [&] {
    source.line("typedef {} Format;", format_of(dtype));
    source.line("static constexpr int kRows = {}, kColumns = {}, kDepth = {};", rows, columns,
                vectors.shape.back());
    source.line("static constexpr i64 kRowStride = {}, kColumnStride = {};", vectors.strides.end()[-2],
                matrix.strides.back());
    source.line("static constexpr int kThreads = {}, kWarpsDeep = {}, kTeamColumns = {}, kLoads = {};",
                kThreads, warps_deep, kTeamColumns, loads);
    source.line("static constexpr bool kIsConstant = {};", is_constant);
  });
  source.block(signature("matrix_vector_kernel", sum.kernel, kThreads, {}), [&] {
    const char* index = epilogue.index_type();
    source.line("MatrixVector<Tile> product;");
    if (!is_constant) source.line("wait_for_previous_kernel();");
    source.line("product.fetch(b{}, 0);", matrix.buffer);
    if (is_constant) {
      prefetch_matrix(matrix, dtype, source);
      source.line("wait_for_previous_kernel();");
    }
    source.line("const bool live = product.row() < {} && product.column() < {};", rows, columns);
    for (int axis = 0; axis + 2 < product.rank(); ++axis) source.line("const {} a{} = 0;", index, axis);
    source.line("const {} a{} = live ? product.row() : 0, a{} = live ? product.column() : 0;", index,
                product.rank() - 2, product.rank() - 1);
    // What the epilogue reads is on its way meanwhile.
    for (int id = sum.sum + 1; id < std::ssize(sum.kernel.exprs); ++id) {
      if (sum.kernel.exprs[id].kind == Expr::Kind::Load && sum.kernel.exprs[id].pass == 0) epilogue.value(id);
    }
    source.line("const {} total = product.multiply(b{}, b{});", compute_dtype(dtype), vectors.buffer,
                matrix.buffer);
    source.line("if (!live) return;");
    epilogue.bind(sum.sum, "total");
    for (const Store& store : sum.kernel.stores) epilogue.store(store, "");
  });
  return {.name = "matrix_vector_kernel",
          .source = device_code({"matrix_vector.cuh"}) + source.text(),
          .blocks = ceil_div(columns, kMatrixVectorWarps / warps_deep * kTeamColumns),
          .threads = kThreads};
}

}  // namespace graphrun::codegen::cuda
