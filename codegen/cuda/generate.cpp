#include "codegen/cuda/generate.h"

#include <algorithm>
#include <utility>

#include "codegen/cuda/families.h"
#include "codegen/cuda/patch_conv.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/side_by_side.h"
#include "codegen/cuda/split_reduction.h"
#include "codegen/cuda/spreading.h"
#include "codegen/head_rewrites.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

/// Weights with a shorter inner axis are read as they are, unless it makes runs for the pipelined product.
constexpr int64_t kLongInnerAxis = 32;
constexpr int64_t kShortestInnerAxisInRuns = 8;

constexpr int kPersistentVariants = 5;

CudaProgram generate_loops(Kernel kernel, const Hardware& hardware) {
  kernel = with_wide_stores(std::move(kernel));
  if (const std::optional<TransposeSchedule> tiles = schedule_transpose(kernel))
    return emit_transposing(kernel, *tiles);
  const LoopSchedule schedule = schedule_loops(kernel, hardware);
  if (std::optional<CudaProgram> split = split_reduction(kernel, schedule, hardware))
    return std::move(*split);
  return emit_loops(kernel, hardware);
}

CudaProgram generate_product(const Kernel& product, const Hardware& hardware, int variant) {
  if (is_matrix_vector(product)) return emit_matrix_vector(product, hardware);
  if (is_tiled_depthwise(product)) return emit_depthwise(product, hardware);
  if (is_sum_of_outer_products(product)) return generate_loops(as_map(product), hardware);
  if (has_little_reuse(product, hardware)) return generate_loops(as_reduction(product), hardware);
  if (prefers_persistence(product, hardware)) {
    if (variant < kPersistentVariants)
      return emit_persistent_product(product, persistent_schedules(ProductSizes(product), hardware)[variant],
                                     hardware);
    variant -= kPersistentVariants;
  }
  if (!can_pipeline_somehow(product, hardware)) return emit_tiled_product(product);
  if (const std::optional<PatchSchedule> patches = schedule_patches(product, hardware);
      patches && variant-- == 0)
    return emit_patch_conv(product, *patches, hardware);
  const ProductLoops loops(product);
  return emit_pipelined_product(loops, pipelined_schedules(loops, hardware).at(variant));
}

CudaProgram generate_family(const Kernel& kernel, const Hardware& hardware, int variant) {
  if (!kernel.parts.empty()) return emit_side_by_side(kernel, hardware);
  if (!kernel.head) return generate_loops(kernel, hardware);
  switch (as_head(kernel.head->operation.primitive)) {
    case ir::HeadKind::Attention: return emit_attention(kernel, hardware);
    case ir::HeadKind::Scan: return emit_scan(kernel, hardware);
    case ir::HeadKind::ArgSort: return emit_arg_sort(kernel, hardware);
    case ir::HeadKind::Fourier: return emit_fourier(kernel, hardware);
    case ir::HeadKind::Scatter: return emit_scatter(kernel, hardware);
    case ir::HeadKind::PackedMatMul: return emit_packed_product(kernel, hardware);
    case ir::HeadKind::MatMul:
    case ir::HeadKind::Conv: break;
  }
  return generate_product(kernel, hardware, variant);
}

}  // namespace

bool is_product(const Kernel& kernel) {
  return kernel.head && (kernel.head->operation.primitive == Primitive::MatMul ||
                         kernel.head->operation.primitive == Primitive::Conv);
}

std::optional<int> transposed_weights(const Kernel& kernel) {
  if (!kernel.head || kernel.head->operation.primitive != Primitive::MatMul) return std::nullopt;
  const Head::Operand& weights = kernel.head->operands[1];
  const Buffer& buffer = kernel.buffers[weights.buffer];
  const bool is_whole = weights.run_time_shape.empty() &&
                        weights.strides == row_major_strides(weights.shape) && buffer.offset == 0 &&
                        buffer.size == element_count(weights.shape);
  const int64_t depth = weights.shape.end()[-2];
  return buffer.is_constant && is_whole &&
                 depth >= (depth % 4 == 0 ? kShortestInnerAxisInRuns : kLongInnerAxis)
             ? std::optional(weights.buffer)
             : std::nullopt;
}

Integers weight_strides(const Kernel& product) {
  const Head::Operand& weights = product.head->operands[1];
  Integers strides = weights.strides;
  if (!transposed_weights(product)) return strides;
  strides.end()[-2] = 1;
  strides.back() = weights.shape.end()[-2];
  return strides;
}

Kernel with_transposed_weights(Kernel kernel) {
  if (transposed_weights(kernel)) kernel.head->operands[1].strides = weight_strides(kernel);
  return kernel;
}

int variant_count(const Kernel& kernel, const Hardware& hardware) {
  if (!is_product(kernel) || has_little_reuse(kernel, hardware) || !can_pipeline_somehow(kernel, hardware))
    return 1;
  return static_cast<int>(pipelined_schedules(ProductLoops(kernel), hardware).size()) +
         (schedule_patches(kernel, hardware) ? 1 : 0) +
         (prefers_persistence(kernel, hardware) ? kPersistentVariants : 0);
}

CudaProgram generate(const Kernel& kernel, const Hardware& hardware, int variant) {
  CudaProgram program = generate_family(kernel, hardware, variant);
  for (CudaKernel& each : program.kernels) each = spread_evenly(std::move(each), hardware);
  return program;
}

}  // namespace graphrun::codegen::cuda
