#include "codegen/cpu/target.h"

#include <algorithm>

#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// Beyond this, compile time grows faster than the memory traffic falls.
constexpr size_t kMostFusedExprs = 400;

/// The pieces of a concat that take turns. Each is a stream for the processor to find again in every band.
constexpr size_t kMostParts = 64;

/// A reduction is cut until there are this many rows to share out, but into no shorter parts than this.
constexpr int64_t kEnoughRows = 64;
constexpr int64_t kShortestPart = 16384;

/// A shorter one that varies may be only typically so long.
constexpr int64_t kShortestVaryingRow = 1 << 16;

/// The sum of a longer row would lose too many digits in f32.
constexpr int64_t kLongestPart = 1 << 18;

/// A part that is swept twice stays in the first-level cache. One of interleaved rows has far more to join,
/// and stays in the second.
constexpr int64_t kTwiceSweptPart = 8192;
constexpr int64_t kInterleavedPart = 65536;
constexpr int64_t kShortestInterleavedPart = 64;

/// Interleaved rows are swept a few at a time, which wastes little while they stay in the last cache, or for
/// several sweeps in the second.
constexpr int64_t kLongestSpan = 1 << 21;
constexpr int64_t kLongestTwiceSweptSpan = 1 << 18;

/// A smaller result stays in the cache, where its order matters less than one more kernel does.
constexpr int64_t kFewestTransposedElements = 8192;

/// In elements. Each lane of a store then has a cache line of its own.
constexpr int64_t kShortestFarStride = 16;

/// Whether a map finds the places of a gather in a table that it reads down its columns.
bool gathers_down_columns(const Kernel& kernel) {
  const int last = kernel.rank() - 1;
  std::vector<bool> crosses;
  for (const Expr& expr : kernel.exprs) {
    const bool follows = std::ranges::any_of(
        inputs_of(expr), [&](int input) { return input != expr.guard && crosses[input]; });
    if (follows && expr.kind == Expr::Kind::Load) return true;
    crosses.push_back(
        follows || (expr.kind == Expr::Kind::Load && expr.index.coefficient(last).typical() >= kCacheLine));
  }
  return false;
}

/// Whether a map reads pieces of a concat, or gathered rows, along an axis on which it stores far apart. Each
/// would be a tile of its own.
bool transposes_pieces(const Kernel& kernel) {
  const auto crosses = [&](const Expr& expr, int axis) {
    return expr.kind == Expr::Kind::Load && !inputs_of(expr).empty() && expr.index.coefficient(axis) == 1 &&
           kernel.stores.back().index.coefficient(axis).typical() >= kShortestFarStride;
  };
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (std::ranges::count_if(kernel.exprs, [&](const Expr& expr) { return crosses(expr, axis); }) > 1)
      return true;
  }
  return false;
}

/// Longer lines are copied faster in one pass.
bool writes_thin_piece(const Kernel& kernel) {
  constexpr int64_t kLongestThinLine = 128;
  return !kernel.head && !kernel.reduces() &&
         (kernel.extents.back() <= kLongestThinLine ||
          kernel.stores[0].index.coefficient(kernel.rank() - 1).typical() > 1);
}

}  // namespace

std::string CpuTarget::objection(const Kernel& kernel) const {
  if (kernel.exprs.size() > kMostFusedExprs) return format("it has over {} expressions", kMostFusedExprs);
  if (kernel.reduces() && kernel.rows() == 1 && kernel.row_length() > kLongestPart)
    return "its one long row would keep a single thread busy";
  if (kernel.head || kernel.reduces() || kernel.rows() < kFewestTransposedElements) return "";
  if (gathers_down_columns(kernel)) return "a gather is faster along its rows";
  return transposes_pieces(kernel) ? "its pieces are faster joined first, and then transposed in tiles" : "";
}

int64_t CpuTarget::fewest_transposed_elements() const { return kFewestTransposedElements; }

std::optional<Kernel> CpuTarget::side_by_side(const Kernel& first, const Kernel& next) const {
  if (!writes_thin_piece(next) ||
      (first.parts.empty() ? !writes_thin_piece(first) : first.parts.size() == kMostParts))
    return std::nullopt;
  return with_part(first, next);
}

bool CpuTarget::reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                               const ir::View& view) const {
  // Only the first operand is not packed. Bytes are widened as one stretch of memory.
  if (operand == 0 && !is_float(consumer.type.dtype)) return false;
  const bool is_bias_or_mask = operand >= 3;  // of an attention, which would gather it in every layer
  if (is_bias_or_mask) return view.strides.back() == 0 || view.strides.back() == 1;
  return operand != 0 || shape.back() == 1 || view.strides.back() == 1;
}

bool CpuTarget::fuses_attention(std::span<const TensorType> operands) const {
  return operands[0].dtype == DType::F32;
}

int64_t CpuTarget::reduction_parts(const ir::ReductionSizes& sizes) const {
  using Purpose = ir::ReductionSizes::Purpose;
  if (sizes.length_varies && sizes.row_length < kShortestVaryingRow) return 1;
  const int64_t for_threads = std::min(kEnoughRows / sizes.rows, sizes.row_length / kShortestPart);
  const int64_t parts = std::max(for_threads > 3 ? for_threads : 1, ceil_div(sizes.row_length, kLongestPart));
  const int64_t span = sizes.row_length * sizes.interleaved_rows;
  if (sizes.interleaved_rows > 1) {
    if (span <= (sizes.purpose == Purpose::Moments ? kLongestTwiceSweptSpan : kLongestSpan)) return parts;
    return std::max(parts,
                    std::min(ceil_div(span, kInterleavedPart), sizes.row_length / kShortestInterleavedPart));
  }
  // In parts, it would take each exponential twice.
  if (sizes.purpose == Purpose::Softmax && span <= kLongestPart) return 1;
  return sizes.purpose == Purpose::Plain || parts == 1 ? parts : ceil_div(span, kTwiceSweptPart);
}

}  // namespace graphrun::codegen::cpu
