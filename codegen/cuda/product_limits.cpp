#include "codegen/cuda/product_limits.h"

#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/matmul_estimate.h"
#include "codegen/cuda/patch_conv.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

/// Up to this many operations the pipelined product is about as fast as the libraries on an H100, or faster.
/// It also takes any epilogue, and spares opening them. Those are the products that take a few microseconds,
/// so a slower card has lower limits: 15 million for a matmul in f16 on an RTX 3060.
struct PipelinedLimits {
  int64_t matmul;
  int64_t convolution;
};
constexpr PipelinedLimits kTensorCoreLimits{160'000'000, 1'200'000'000};
constexpr PipelinedLimits kFloatLimits{300'000'000, 2'000'000'000};

/// Likewise for a matmul whose slabs are gathered. The libraries have slow kernels for ragged halves too.
constexpr int64_t kMostGatheredHalfOperations = 40'000'000;
constexpr int64_t kMostGatheredRaggedOperations = 400'000'000;
constexpr int64_t kMostGatheredFloatOperations = 160'000'000;

/// Launches are no slower on the slowest cards.
constexpr double kLeastRelativeSpeed = 1.0 / 16;

/// cuDNN's kernels waste most of their tiles on fewer channels or filters than these.
constexpr int64_t kFewChannels = 32;
constexpr int64_t kFewFilters = 16;

/// Beyond these, along an axis, it falls back on kernels that are several times slower.
constexpr int64_t kMostLibraryTaps = 32;
constexpr int64_t kMostLibraryDilation = 16;

/// With fewer, the persistent product's slabs or tiles would be largely empty.
constexpr int64_t kFewestPersistentChannels = 64;
constexpr int64_t kFewestPersistentRows = 96;
constexpr int64_t kFewestPersistentColumns = 24;

/// With fewer tiles of 128 by 64, the pipelined product's division of the depth pays.
constexpr int64_t kMostMultiprocessorsForTile = 4;

/// So it does with a few more from this depth on, in clusters.
constexpr int64_t kMultiprocessorsForDeepTile = 3;
constexpr int64_t kShallowestForClusters = 4096;

/// A deeper matmul gains little from an epilogue that overlaps. cuBLASLt has more shapes of tile, to fill the
/// last round, and is 3% faster for the largest products.
constexpr int64_t kMostDepthBoundByEpilogue = 1536;
constexpr int64_t kMostPersistentOperations = 40'000'000'000;
constexpr double kLeastDeepEfficiency = 0.7;

/// Those that an H100 would do in the same time.
int64_t relative_operations(const Kernel& product, const Hardware& hardware) {
  return static_cast<int64_t>(static_cast<double>(operation_count(product)) /
                              std::max(hardware.relative_speed(), kLeastRelativeSpeed));
}

/// On Hopper a generated matmul also starts, and fetches its weights, while the kernel before it ends. In a
/// model that outweighs a slower loop over the depth, up to these sizes; but not for a second round of
/// blocks.
bool beats_cublas_in_warpgroups(const Kernel& matmul, const Hardware& hardware) {
  constexpr int64_t kMostOperations = 640'000'000;
  constexpr int64_t kMostShallowOperations = 2'560'000'000;
  constexpr int64_t kMostShallowDepth = 800;
  constexpr int64_t kDepthOfTwoSlabs = 128;
  constexpr int64_t kResultsOfRound = 2 * 128 * 128;
  constexpr int64_t kMostRowsBoundByWeights = 32;
  const Head& head = *matmul.head;
  if (head.operation.primitive != Primitive::MatMul || !is_half(head.operation.type.dtype) ||
      !matmul.buffers[head.operands[1].buffer].is_constant)
    return false;
  const int64_t depth = head.operands[0].shape.back();
  const bool repeats_its_pipeline =
      depth > kDepthOfTwoSlabs && matmul.rows() > kResultsOfRound * hardware.multiprocessors;
  const bool is_shallow = depth <= kMostShallowDepth && !repeats_its_pipeline;
  return relative_operations(matmul, hardware) <= (is_shallow ? kMostShallowOperations : kMostOperations) ||
         matmul.rows() <= kMostRowsBoundByWeights * matmul.extents.back();
}

/// On Hopper cuDNN's fast kernels take no larger windows, and waste part of their tiles unless filters and
/// channels fill them. Groups that are wide, or have more channels than filters or fewer, go one at a time,
/// through copies.
bool beats_cudnn_in_warpgroups(const Head& conv) {
  constexpr int64_t kLibraryTile = 64;
  constexpr int64_t kWidestLibraryGroup = 32;
  const Shape& weights = conv.operands[1].shape;
  const int64_t taps = element_count(weights) / weights[0] / weights.back();
  const int64_t groups = conv.operation.as<ir::ConvSettings>().groups;
  if (groups > 1) return weights[0] / groups > kWidestLibraryGroup || weights[0] / groups != weights.back();
  return taps > kMostLibraryTaps || weights[0] < kLibraryTile ||
         (weights.back() % kLibraryTile != 0 && weights.back() < 2 * kLibraryTile);
}

/// cuBLASLt's fast kernels need rows or columns of whole 16 bytes, in the result too.
bool has_ragged_halves(const Kernel& matmul) {
  const DType dtype = matmul.head->operation.type.dtype;
  const auto is_ragged = [&](int64_t elements) {
    return elements != 1 && elements * size_of(dtype) % kVectorBytes != 0;
  };
  const auto has_ragged_lines = [&](size_t operand, const Integers& strides) {
    return matmul.buffers[matmul.head->operands[operand].buffer].alignment < kVectorBytes ||
           std::ranges::any_of(strides, is_ragged);
  };
  return is_half(dtype) &&
         (has_ragged_lines(0, matmul.head->operands[0].strides) ||
          has_ragged_lines(1, weight_strides(matmul)) || is_ragged(matmul.head->operands[0].shape.back()) ||
          is_ragged(matmul.extents.back()));
}

/// In f32 it has no tensor cores. For few results it chooses badly, or leaves the depth whole.
bool outdoes_cudnn(const Kernel& conv, const Hardware& hardware) {
  if (conv.head->operation.type.dtype == DType::F32) return hardware.splits_floats() && !hardware.allows_tf32;
  return hardware.has_warpgroups() &&
         (beats_cudnn_in_warpgroups(*conv.head) || may_prefer_persistence(conv, hardware));
}

bool suits_cudnn(const Kernel& product, const Hardware& hardware) {
  const Head& conv = *product.head;
  const Shape& weights = conv.operands[1].shape;
  return weights.back() >= kFewChannels && weights[0] >= kFewFilters &&
         *std::max_element(weights.begin() + 1, weights.end() - 1) <= kMostLibraryTaps &&
         std::ranges::max(conv.operation.as<ir::ConvSettings>().dilations) <= kMostLibraryDilation &&
         !outdoes_cudnn(product, hardware);
}

}  // namespace

bool is_library_sized(const Kernel& kernel, const Hardware& hardware) {
  if (!is_product(kernel) || has_little_reuse(kernel, hardware)) return false;
  if (!is_float(kernel.head->operation.type.dtype)) return false;
  if (hardware.prefers_libraries || !can_pipeline_somehow(kernel, hardware)) return true;

  const Head& head = *kernel.head;
  const PipelinedLimits& limits =
      is_half(head.operation.type.dtype) || hardware.allows_tf32 ? kTensorCoreLimits : kFloatLimits;
  const int64_t operations = relative_operations(kernel, hardware);
  if (head.operation.primitive == Primitive::MatMul) {
    if (is_too_deep_for_tiles(kernel, hardware)) return true;
    if (can_pipeline(kernel, hardware)) return operations > limits.matmul && !has_ragged_halves(kernel);
    return operations > (!is_half(head.operation.type.dtype) ? kMostGatheredFloatOperations
                         : has_ragged_halves(kernel)         ? kMostGatheredRaggedOperations
                                                             : kMostGatheredHalfOperations);
  }
  return operations > limits.convolution && suits_cudnn(kernel, hardware) &&
         !schedule_patches(kernel, hardware);
}

bool may_prefer_persistence(const Kernel& product, const Hardware& hardware) {
  return is_product(product) && !hardware.prefers_libraries && can_persist(product, hardware) &&
         product.extents.back() >= kFewestPersistentColumns &&
         ProductSizes(product).channels >= kFewestPersistentChannels && !has_little_reuse(product, hardware);
}

bool fills_persistent_tiles(const Kernel& product, const Hardware& hardware) {
  if (!may_prefer_persistence(product, hardware)) return false;
  const ProductSizes sizes(product);
  return sizes.rows >= kFewestPersistentRows &&
         kMostMultiprocessorsForTile * sizes.tile_count(128, 64) >= hardware.multiprocessors;
}

bool prefers_persistence(const Kernel& product, const Hardware& hardware) {
  if (!fills_persistent_tiles(product, hardware)) return false;
  const ProductSizes sizes(product);
  const int64_t depth = operation_count(product) / 2 / product.rows();
  if (product.head->operation.primitive == Primitive::Conv && depth >= kShallowestForClusters &&
      kMultiprocessorsForDeepTile * sizes.tile_count(128, 64) <= hardware.multiprocessors)
    return false;
  return product.head->operation.primitive == Primitive::Conv ||
         sizes.channels <= kMostDepthBoundByEpilogue ||
         (operation_count(product) <= kMostPersistentOperations &&
          persistent_efficiency(sizes, hardware) >= kLeastDeepEfficiency);
}

bool wants_library(const Kernel& kernel, const Hardware& hardware) {
  if (!is_library_sized(kernel, hardware) || prefers_persistence(kernel, hardware)) return false;
  return hardware.prefers_libraries || !hardware.has_warpgroups() || !can_pipeline(kernel, hardware) ||
         (kernel.head->operation.primitive == Primitive::MatMul && is_too_deep_for_tiles(kernel, hardware)) ||
         !(beats_cublas_in_warpgroups(kernel, hardware) || beats_libraries_in_floats(kernel, hardware));
}

bool beats_libraries_in_floats(const Kernel& product, const Hardware& hardware) {
  return !hardware.allows_tf32 && !has_little_reuse(product, hardware) &&
         suits_split_floats(product, hardware);
}

}  // namespace graphrun::codegen::cuda
