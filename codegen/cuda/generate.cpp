#include "codegen/cuda/generate.h"

#include <algorithm>
#include <utility>

#include "codegen/cuda/families.h"
#include "codegen/cuda/split_reduction.h"
#include "codegen/cuda/spreading.h"
#include "codegen/head_rewrites.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

/// Below this many operations a product is bound by latency, which a plain reduction has least of.
constexpr int64_t kSmallProduct = 8'000'000;

/// With this few rows, each weight is hardly reused.
constexpr int64_t kFewRows = 2;

/// Up to this many operations the pipelined product is about as fast as the libraries on an H100, or faster.
/// It also takes any epilogue, and spares opening them. Those are the products that take a few microseconds,
/// so a slower card has lower limits: 15 million for a matmul in f16 on an RTX 3060.
struct PipelinedLimits {
  int64_t matmul;
  int64_t convolution;
};
constexpr PipelinedLimits kTensorCoreLimits{160'000'000, 1'200'000'000};
constexpr PipelinedLimits kFloatLimits{300'000'000, 2'000'000'000};

/// Launches are no slower on the slowest cards.
constexpr double kLeastRelativeSpeed = 1.0 / 16;

/// cuDNN's kernels waste most of their tiles on fewer channels or filters than these.
constexpr int64_t kFewChannels = 32;
constexpr int64_t kFewFilters = 16;

/// Beyond these, along an axis, it falls back on kernels that are several times slower.
constexpr int64_t kMostLibraryTaps = 32;
constexpr int64_t kMostLibraryDilation = 16;

/// Weights with a shorter inner axis are read as they are.
constexpr int64_t kLongInnerAxis = 32;

CudaProgram generate_loops(Kernel kernel, const Hardware& hardware) {
  kernel = with_wide_stores(std::move(kernel));
  if (const std::optional<TransposeSchedule> tiles = schedule_transpose(kernel))
    return emit_transposing(kernel, *tiles);
  const LoopSchedule schedule = schedule_loops(kernel, hardware);
  if (std::optional<CudaProgram> split = split_reduction(kernel, schedule, hardware))
    return std::move(*split);
  return emit_loops(kernel, hardware);
}

bool has_little_reuse(const Kernel& product) {
  if (operation_count(product) <= kSmallProduct || is_matrix_vector(product)) return true;
  const Head& head = *product.head;
  if (head.operation.primitive == Primitive::Conv)
    return head.operation.as<ir::ConvSettings>().groups > 1 && head.operands[1].shape.back() == 1;
  return product.extents.end()[-2] <= kFewRows || product.extents.back() == 1;
}

/// On Hopper a generated matmul also starts, and fetches its weights, while the kernel before it ends. In a
/// model that outweighs a slower loop over the depth, up to these sizes.
bool beats_cublas_in_warpgroups(const Kernel& matmul, int64_t operations) {
  constexpr int64_t kMostOperations = 640'000'000;
  constexpr int64_t kMostShallowOperations = 2'560'000'000;
  constexpr int64_t kMostShallowDepth = 800;
  constexpr int64_t kMostRowsBoundByWeights = 32;
  const Head& head = *matmul.head;
  if (!is_half(head.operation.type.dtype) || !matmul.buffers[head.operands[1].buffer].is_constant)
    return false;
  const bool is_shallow = head.operands[0].shape.back() <= kMostShallowDepth;
  return operations <= (is_shallow ? kMostShallowOperations : kMostOperations) ||
         matmul.rows() <= kMostRowsBoundByWeights * matmul.extents.back();
}

/// On Hopper cuDNN's fast kernels take no larger windows, and waste part of their tiles unless filters and
/// channels fill them.
bool beats_cudnn_in_warpgroups(const Head& conv) {
  constexpr int64_t kLibraryTile = 64;
  const Shape& weights = conv.operands[1].shape;
  const int64_t taps = element_count(weights) / weights[0] / weights.back();
  return is_half(conv.operation.type.dtype) && conv.operation.as<ir::ConvSettings>().groups == 1 &&
         (taps > kMostLibraryTaps || weights[0] < kLibraryTile ||
          (weights.back() % kLibraryTile != 0 && weights.back() < 2 * kLibraryTile));
}

bool suits_cudnn(const Head& conv, const Hardware& hardware) {
  const Shape& weights = conv.operands[1].shape;
  return weights.back() >= kFewChannels && weights[0] >= kFewFilters &&
         *std::max_element(weights.begin() + 1, weights.end() - 1) <= kMostLibraryTaps &&
         std::ranges::max(conv.operation.as<ir::ConvSettings>().dilations) <= kMostLibraryDilation &&
         !(hardware.has_warpgroups() && beats_cudnn_in_warpgroups(conv));
}

CudaProgram generate_product(const Kernel& product, const Hardware& hardware, int variant) {
  if (is_matrix_vector(product)) return emit_matrix_vector(product, hardware);
  if (is_tiled_depthwise(product)) return emit_depthwise(product, hardware);
  if (has_little_reuse(product)) return generate_loops(as_reduction(product), hardware);
  if (!can_pipeline(product, hardware)) return emit_tiled_product(product);
  const ProductLoops loops(product);
  return emit_pipelined_product(loops, pipelined_schedules(loops, hardware).at(variant));
}

CudaProgram generate_family(const Kernel& kernel, const Hardware& hardware, int variant) {
  if (!kernel.head) return generate_loops(kernel, hardware);
  switch (as_head(kernel.head->operation.primitive)) {
    case ir::HeadKind::Attention: return emit_attention(kernel, hardware);
    case ir::HeadKind::Scan: return emit_scan(kernel, hardware);
    case ir::HeadKind::ArgSort: return emit_arg_sort(kernel, hardware);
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

bool wants_library(const Kernel& kernel, const Hardware& hardware) {
  if (!is_product(kernel) || has_little_reuse(kernel)) return false;
  if (!is_float(kernel.head->operation.type.dtype)) return false;
  if (hardware.prefers_libraries || !can_pipeline(kernel, hardware)) return true;
  const Head& head = *kernel.head;
  const PipelinedLimits& limits =
      is_half(head.operation.type.dtype) || hardware.allows_tf32 ? kTensorCoreLimits : kFloatLimits;
  const auto operations = static_cast<int64_t>(static_cast<double>(operation_count(kernel)) /
                                               std::max(hardware.relative_speed(), kLeastRelativeSpeed));
  if (head.operation.primitive == Primitive::MatMul)
    return operations > limits.matmul &&
           !(hardware.has_warpgroups() && beats_cublas_in_warpgroups(kernel, operations));
  return operations > limits.convolution && suits_cudnn(head, hardware);
}

std::optional<int> transposed_weights(const Kernel& kernel) {
  if (!kernel.head || kernel.head->operation.primitive != Primitive::MatMul) return std::nullopt;
  const Head::Operand& weights = kernel.head->operands[1];
  const Buffer& buffer = kernel.buffers[weights.buffer];
  const bool is_whole = weights.run_time_shape.empty() &&
                        weights.strides == row_major_strides(weights.shape) && buffer.offset == 0 &&
                        buffer.size == element_count(weights.shape);
  return buffer.is_constant && is_whole && weights.shape.end()[-2] >= kLongInnerAxis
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
  if (!is_product(kernel) || has_little_reuse(kernel) || !can_pipeline(kernel, hardware)) return 1;
  return static_cast<int>(pipelined_schedules(ProductLoops(kernel), hardware).size());
}

CudaProgram generate(const Kernel& kernel, const Hardware& hardware, int variant) {
  CudaProgram program = generate_family(kernel, hardware, variant);
  for (CudaKernel& each : program.kernels) each = spread_evenly(std::move(each), hardware);
  return program;
}

}  // namespace graphrun::codegen::cuda
