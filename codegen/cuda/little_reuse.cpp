#include "codegen/cuda/little_reuse.h"

#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/matmul_estimate.h"
#include "ir/few_filters.h"

namespace graphrun::codegen::cuda {
namespace {

/// Below this many operations a product is bound by latency, which a plain reduction has least of.
constexpr int64_t kSmallProduct = 8'000'000;

/// With this few rows, each weight is hardly reused.
constexpr int64_t kFewRows = 2;

/// Such a matrix, as mixes heads or colours, would fill next to nothing of a tile.
constexpr int64_t kMostTinyMatrixElements = 32;

bool has_runs_of_weights(const Kernel& product, const Hardware& hardware) {
  return product.buffers[product.head->operands[1].buffer].is_constant && can_pipeline(product, hardware);
}

/// A reduction of many short rows, as in the gate of a squeeze-and-excitation, would leave most of its lanes
/// idle. With more rows than terms it would gather the weights, and take up to twenty times as long.
bool has_many_results(const Kernel& product, const Hardware& hardware) {
  constexpr int64_t kFewestRows = 5;
  constexpr int64_t kFewestColumns = 16;
  constexpr int64_t kFewestResults = 4096;
  if (!has_runs_of_weights(product, hardware)) return false;
  const ProductLoops loops(product);
  // cuDNN would plan anew for each size.
  if (loops.is_conv && hardware.prefers_libraries) return false;
  return loops.rows >= kFewestRows && loops.columns >= kFewestColumns &&
         (product.rows() >= kFewestResults || loops.rows >= loops.depth);
}

/// A group of one filter would fill one column of a tile. Without tensor cores the empty ones cost as much as
/// the others, though a reduction needs terms enough for a warp.
bool has_few_filters(const Head& conv) {
  constexpr int64_t kFewestChannelsForEachFilter = 8;
  constexpr int64_t kFewestTerms = 128;
  constexpr int64_t kMostFilters = 2;
  const Shape& weights = conv.operands[1].shape;
  const int64_t filters = weights[0];
  const int64_t groups = conv.operation.as<ir::ConvSettings>().groups;
  if (groups > 1) return weights.back() == 1 || filters == groups;
  return conv.operation.type.dtype == DType::F32 &&
         (ir::filters_one_plane(weights) ||
          (filters <= kMostFilters && weights.back() >= kFewestChannelsForEachFilter * filters * filters &&
           element_count(weights) >= kFewestTerms * filters));
}

bool is_written_out_in_vectors(const Kernel& matmul) {
  constexpr int64_t kFewestLanes = 4;
  return matmul.head->operands[0].shape.back() < kMostTermsWrittenOut &&
         matmul.extents.back() % kFewestLanes == 0;
}

/// As the gates of a squeeze-and-excitation are. Within a model they are quicker than estimates for a lone
/// matmul say, and the limits above were found there.
bool is_small_dense_layer(const Kernel& matmul, const Hardware& hardware) {
  constexpr int64_t kMostRows = 256;
  return operation_count(matmul) <= kSmallProduct && matmul.extents.end()[-2] <= kMostRows &&
         has_runs_of_weights(matmul, hardware);
}

/// At the most terms, that pays only where a tile would be mostly empty.
bool is_written_out(const Kernel& matmul) {
  constexpr int64_t kNarrowSide = 16;
  const int64_t depth = matmul.head->operands[0].shape.back();
  return (depth < kMostTermsWrittenOut ||
          (depth == kMostTermsWrittenOut &&
           std::min(matmul.extents.end()[-2], matmul.extents.back()) <= kNarrowSide));
}

/// Each would take a tile of its own, or a library's, and leave most of it empty.
bool is_batch_of_small_matrices(const Kernel& matmul) {
  constexpr int64_t kMostLeftElements = 320;
  constexpr int64_t kMostColumns = 128;
  const Head::Operand& right = matmul.head->operands[1];
  return matmul.rank() > 2 && weight_strides(matmul).back() == 1 && matmul.extents.back() <= kMostColumns &&
         matmul.extents.end()[-2] * right.shape.end()[-2] <= kMostLeftElements;
}

}  // namespace

bool is_sum_of_outer_products(const Kernel& product) {
  constexpr int64_t kMostTerms = 2;
  return product.head->operation.primitive == ir::Primitive::MatMul &&
         product.head->operands[0].shape.back() <= kMostTerms;
}

bool has_little_reuse(const Kernel& product, const Hardware& hardware) {
  const Head& head = *product.head;
  const auto is_small = [&] {
    return operation_count(product) <= kSmallProduct && !has_many_results(product, hardware);
  };
  if (head.operation.primitive == ir::Primitive::Conv) return is_small() || has_few_filters(head);
  if (is_matrix_vector(product) || product.extents.end()[-2] <= kFewRows || product.extents.back() == 1 ||
      is_sum_of_outer_products(product) || is_written_out_in_vectors(product))
    return true;
  if (is_small_dense_layer(product, hardware)) return is_small();
  if (can_pipeline_somehow(product, hardware) && !hardware.prefers_libraries)
    return is_quickest_as_reduction(product, hardware);
  // Only a library, or the plainest tiles, could take it instead.
  return is_small() || is_written_out(product) || is_batch_of_small_matrices(product) ||
         head.operands[0].shape.back() * product.extents.back() <= kMostTinyMatrixElements;
}

}  // namespace graphrun::codegen::cuda
