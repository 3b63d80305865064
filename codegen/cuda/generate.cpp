#include "codegen/cuda/generate.h"

#include "codegen/cuda/families.h"
#include "codegen/head_rewrites.h"
#include "codegen/kernel_editing.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

/// Below this many operations a product is bound by latency, which a plain reduction has least of.
constexpr int64_t kSmallProduct = 8'000'000;

/// With this few rows, each weight is hardly reused.
constexpr int64_t kFewRows = 2;

/// Up to this many operations, the pipelined product beats the libraries on an H100.
constexpr int64_t kLargestPipelinedHalfProduct = 400'000'000;
constexpr int64_t kLargestPipelinedFloatProduct = 1'000'000'000;
constexpr int64_t kLargestPipelinedTf32Product = 100'000'000;

/// Weights with a shorter inner axis are read as they are.
constexpr int64_t kLongInnerAxis = 32;

CudaKernel generate_loops(const Kernel& kernel, const Hardware& hardware) {
  if (const std::optional<TransposeSchedule> tiles = schedule_transpose(kernel))
    return emit_transposing(kernel, *tiles);
  return emit_loops(kernel, schedule_loops(kernel, hardware));
}

bool is_better_as_reduction(const Kernel& product) {
  if (operation_count(product) <= kSmallProduct) return true;
  const Head& head = *product.head;
  if (head.operation.primitive == Primitive::Conv)
    return head.operation.settings.groups > 1 && head.operands[1].shape.back() == 1;
  return product.extents.end()[-2] <= kFewRows || product.extents.back() == 1;
}

CudaKernel generate_product(const Kernel& product, const Hardware& hardware, int variant) {
  if (is_better_as_reduction(product)) {
    Kernel reduction = as_sum_of_products(product).kernel;
    canonicalize_loops(reduction);
    return generate_loops(reduction, hardware);
  }
  if (!can_pipeline(product, hardware)) return emit_tiled_product(product);
  const ProductLoops loops(product);
  return emit_pipelined_product(loops, pipelined_schedules(loops, hardware).at(variant));
}

}  // namespace

bool is_product(const Kernel& kernel) {
  return kernel.head && (kernel.head->operation.primitive == Primitive::MatMul ||
                         kernel.head->operation.primitive == Primitive::Conv);
}

bool wants_library(const Kernel& kernel, const Hardware& hardware) {
  if (!is_product(kernel) || is_better_as_reduction(kernel)) return false;
  const int64_t largest = is_half(kernel.head->operation.type.dtype) ? kLargestPipelinedHalfProduct
                          : hardware.allows_tf32                     ? kLargestPipelinedTf32Product
                                                                     : kLargestPipelinedFloatProduct;
  return hardware.prefers_libraries || !can_pipeline(kernel, hardware) ||
         operation_count(kernel) > (getenv("X_LIMIT") ? atoll(getenv("X_LIMIT")) : largest);
}

std::optional<int> transposed_weights(const Kernel& kernel) {
  if (!kernel.head || kernel.head->operation.primitive != Primitive::MatMul) return std::nullopt;
  const Head::Operand& weights = kernel.head->operands[1];
  const Buffer& buffer = kernel.buffers[weights.buffer];
  const bool is_whole_matrix = weights.shape.size() == 2 &&
                               weights.strides == Integers{weights.shape[1], 1} && buffer.offset == 0 &&
                               buffer.size == element_count(weights.shape);
  return buffer.is_constant && is_whole_matrix && weights.shape[0] >= kLongInnerAxis
             ? std::optional(weights.buffer)
             : std::nullopt;
}

Kernel with_transposed_weights(Kernel kernel) {
  if (transposed_weights(kernel)) kernel.head->operands[1].strides = {1, kernel.head->operands[1].shape[0]};
  return kernel;
}

int variant_count(const Kernel& kernel, const Hardware& hardware) {
  if (!is_product(kernel) || is_better_as_reduction(kernel) || !can_pipeline(kernel, hardware)) return 1;
  return static_cast<int>(pipelined_schedules(ProductLoops(kernel), hardware).size());
}

CudaKernel generate(const Kernel& kernel, const Hardware& hardware, int variant) {
  if (!kernel.head) return generate_loops(kernel, hardware);
  switch (kernel.head->operation.primitive) {
    case Primitive::Attention: return emit_attention(kernel);
    case Primitive::Scan: return emit_scan(kernel);
    case Primitive::ArgSort: return emit_arg_sort(kernel);
    case Primitive::Scatter: return emit_scatter(kernel);
    default: return generate_product(kernel, hardware, variant);
  }
}

}  // namespace graphrun::codegen::cuda
