#include "codegen/cpu/target.h"

#include <algorithm>

#include "codegen/cpu/isa.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// Beyond this, compile time grows faster than the memory traffic falls.
constexpr size_t kMostFusedExprs = 400;

/// A reduction is cut until there are this many rows to share out, but into no shorter parts than this.
constexpr int64_t kEnoughRows = 64;
constexpr int64_t kShortestPart = 16384;

/// The sum of a longer row would lose too many digits in f32.
constexpr int64_t kLongestPart = 1 << 18;

/// With fewer, a transposing map has no whole tiles.
constexpr int64_t kFewestTransposedColumns = 8;
constexpr int64_t kFewestTransposedRows = 16;

/// A smaller result stays in the cache, where its order matters less than one more kernel does.
constexpr int64_t kFewestTransposedElements = 65536;

/// Whether each column of a product's result goes to a cache line of its own.
bool scatters_its_columns(const Kernel& kernel) {
  const int last = kernel.rank() - 1;
  if (last < 0 || kernel.extents[last] < kFewestTransposedColumns ||
      kernel.rows() < std::max(kFewestTransposedElements, kFewestTransposedRows * kernel.extents[last]))
    return false;
  return std::ranges::any_of(kernel.stores, [&](const Store& store) {
    const int64_t stride = store.index.is_affine()
                               ? store.index.coefficient(last).typical()
                               : lane_stride(kernel, store.index, last, kFewestTransposedColumns).value_or(0);
    return stride * size_of(kernel.buffers[store.buffer].dtype) >= kCacheLine;
  });
}

}  // namespace

std::string CpuTarget::objection(const Kernel& kernel) const {
  if (kernel.exprs.size() > kMostFusedExprs) return format("it has over {} expressions", kMostFusedExprs);
  if (kernel.reduces() && kernel.rows() == 1 && kernel.row_length() > kLongestPart)
    return "its one long row would keep a single thread busy";
  if (kernel.head && scatters_its_columns(kernel)) return "a map would transpose its result faster, in tiles";
  return "";
}

bool CpuTarget::reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                               const ir::View& view) const {
  // Only the first operand is not packed. Bytes are widened as one stretch of memory.
  if (operand == 0 && !is_float(consumer.type.dtype)) return false;
  return operand != 0 || shape.back() == 1 || view.strides.back() == 1;
}

bool CpuTarget::fuses_attention(std::span<const TensorType> operands) const {
  return operands[0].dtype == DType::F32;
}

int64_t CpuTarget::reduction_parts(int64_t rows, int64_t row_length) const {
  const int64_t for_threads = std::min(kEnoughRows / rows, row_length / kShortestPart);
  return std::max(for_threads > 3 ? for_threads : 1, ceil_div(row_length, kLongestPart));
}

}  // namespace graphrun::codegen::cpu
