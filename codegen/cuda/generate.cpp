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

/// From here on, a warp has enough to do in one dot product.
constexpr int64_t kLongInnerAxis = 64;

CudaKernel generate_loops(const Kernel& kernel, const Hardware& hardware) {
  if (const std::optional<TransposeSchedule> tiles = schedule_transpose(kernel))
    return emit_transposing(kernel, *tiles);
  return emit_loops(kernel, schedule_loops(kernel, hardware));
}

CudaKernel generate_as_reduction(Kernel product, const Hardware& hardware) {
  if (transposed_weights(product)) product.head->operands[1].strides = {1, product.head->operands[1].shape[0]};
  Kernel reduction = as_sum_of_products(std::move(product)).kernel;
  canonicalize_loops(reduction);
  return generate_loops(reduction, hardware);
}

}  // namespace

bool is_better_as_reduction(const Kernel& product) {
  if (operation_count(product) <= kSmallProduct) return true;
  const Head& head = *product.head;
  if (head.operation.primitive == Primitive::Conv)
    return head.operation.settings.groups > 1 && head.operands[1].shape.back() == 1;
  return product.extents.end()[-2] <= kFewRows || product.extents.back() == 1;
}

std::optional<int> transposed_weights(const Kernel& kernel) {
  if (!kernel.head || kernel.head->operation.primitive != Primitive::MatMul || !is_better_as_reduction(kernel)) return std::nullopt;
  const Head::Operand& weights = kernel.head->operands[1];
  const Buffer& buffer = kernel.buffers[weights.buffer];
  const bool is_whole_matrix = weights.shape.size() == 2 && weights.strides == Integers{weights.shape[1], 1} &&
                               buffer.offset == 0 && buffer.size == element_count(weights.shape);
  return buffer.is_constant && is_whole_matrix && weights.shape[0] >= kLongInnerAxis ? std::optional(weights.buffer) : std::nullopt;
}

CudaKernel generate(const Kernel& kernel, const Hardware& hardware) {
  if (!kernel.head) return generate_loops(kernel, hardware);
  switch (kernel.head->operation.primitive) {
    case Primitive::Attention: return emit_attention(kernel, hardware);
    case Primitive::Scan: return emit_scan(kernel);
    case Primitive::ArgSort: return emit_arg_sort(kernel);
    case Primitive::Scatter: return emit_scatter(kernel);
    default:
      return is_better_as_reduction(kernel) ? generate_as_reduction(kernel, hardware)
                                            : emit_tiled_product(kernel);
  }
}

}  // namespace graphrun::codegen::cuda
