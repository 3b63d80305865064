// See device/matrix_vector.cuh.
#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/vector_product.h"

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
         std::max(columns, depth) <= std::numeric_limits<int32_t>::max() / 2 &&
         depth_run_bytes(product) == kVectorBytes;
}

CudaKernel emit_matrix_vector(const Kernel& product, const Hardware& hardware) {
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
  constexpr int kThreads = kMatrixVectorWarps * kWarpThreads;

  VectorProductWriter writer(product, hardware, kThreads);
  Source& source = writer.source;
  source.structure("Tile", [&] {
    source.line("typedef {} Format;", format_of(dtype));
    source.line("static constexpr int kRows = {}, kColumns = {}, kDepth = {};", rows, columns,
                vectors.shape.back());
    source.line("static constexpr i64 kRowStride = {}, kColumnStride = {};", vectors.strides.end()[-2],
                matrix.strides.back());
    source.line("static constexpr int kThreads = {}, kWarpsDeep = {}, kPartnerDistance = {}, kLoads = {};",
                kThreads, warps_deep, partner_distance(product).value_or(1), loads);
    source.line("static constexpr bool kIsConstant = {};", writer.has_constant_weights());
  });
  const auto fetch = [&] {
    source.line("MatrixVector<Tile> product;");
    source.line("product.fetch(b{}, 0);", matrix.buffer);
  };
  writer.write(fetch, format("product.row() < {}", rows),
               [&](const std::string& x) { return format("product.multiply({}, b{})", x, matrix.buffer); });
  return writer.finish("matrix_vector_kernel", "matrix_vector.cuh",
                       {{columns, kMatrixVectorWarps / warps_deep * kTeamColumns}});
}

}  // namespace graphrun::codegen::cuda
