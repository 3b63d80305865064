#include "codegen/cuda/any_size.h"

#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/library_product.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/side_by_side.h"
#include "codegen/cuda/split_reduction.h"
#include "codegen/cuda/spreading.h"
#include "codegen/head_rewrites.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// A generated kernel beside a library's is worth compiling if it serves at least the first of these.
constexpr int64_t kFewestSmallRows = 128;
constexpr int64_t kMostSmallRows = 1024;

/// Fewer leave most of a tile empty, and a library is then bound by the weights alone.
constexpr int64_t kFewestLargeRows = 80;

/// They take some 20 µs, which in a long stream repays opening a library.
constexpr int64_t kMostReducedOperations = 64'000'000;

/// Indices then fit 32 bits.
constexpr int64_t kMostLargeElements = 1 << 30;

/// Whether nothing varies but the outermost extent, which every generated kernel takes as an argument.
bool is_only_batched(const Kernel& kernel) {
  const auto is_batched = [](const Head::Operand& operand) {
    return operand.dims().from(1).is_static() && operand.stride_dims().is_static();
  };
  return SizeArguments(kernel).values().empty() &&
         (!kernel.head || std::ranges::all_of(kernel.head->operands, is_batched));
}

CudaKernel emit_any_size(Kernel kernel, const Hardware& hardware) {
  if (!kernel.parts.empty()) return emit_side_by_side(kernel, hardware);
  kernel = with_wide_stores(std::move(kernel));
  if (const std::optional<TransposeSchedule> tiles = schedule_transpose(kernel))
    return emit_transposing(kernel, *tiles);
  return emit_loops(kernel, hardware);
}

Kernel with_outer_extent(const Kernel& batched, int64_t extent) {
  return bound(batched, [&](const ir::Dim& dim) { return dim.is_static() ? dim.fixed() : extent; });
}

int64_t most_outer_extent(const Kernel& batched) {
  int64_t elements = batched.dims().from(1).count().fixed();
  for (const Head::Operand& operand : batched.head->operands) {
    if (!operand.dims().is_static()) elements = std::max(elements, operand.strides[0]);
  }
  return kMostLargeElements / std::max<int64_t>(elements, 1);
}

/// Of a product that is typically small, as after the strides of a speech model, but not in this run.
bool outgrows_reduction(const Kernel& product, const Hardware& hardware) {
  return operation_count(product) > kMostReducedOperations && !has_little_reuse(product, hardware) &&
         match_library_product(product, hardware.allows_tf32);
}

int64_t row_unit_of(const Kernel& planned) {
  int64_t unit = 1;
  for (int axis = 0; axis + 1 < planned.rank(); ++axis) unit *= planned.extent(axis).content();
  return unit;
}

ir::Dim position_count(const Kernel& kernel, const std::vector<int>& axes) {
  ir::Dim count = 1;
  for (const int axis : axes) count = count * kernel.extent(axis);
  return count;
}

/// With the tiles that suit `loops`, which is `batched` at one outer extent. It serves all that are less,
/// too.
CudaKernel emit_batched_product(const Kernel& batched, const ProductLoops& loops, const Hardware& hardware) {
  const PipelinedSchedule tiles = pipelined_schedules(loops, hardware).at(0);
  CudaKernel kernel = emit_pipelined_product(loops, tiles);
  kernel.run_time = {{{loops.is_conv ? loops.batches : position_count(batched, loops.batch_axes)},
                      {position_count(batched, loops.row_axes), tiles.height()},
                      {loops.columns, tiles.width()},
                      {tiles.blocks_deep}},
                     {batched.extent(0)}};
  return kernel;
}

}  // namespace

bool takes_any_epilogue(const Kernel& planned, const Hardware& hardware) {
  // On an H100 a pass over a result in f16 takes as long as mma loses to wgmma over this depth.
  constexpr int64_t kMostHalfDepth = 320;
  constexpr int64_t kMostWarpgroupDepth = 1024;
  constexpr int64_t kMostFloatDepth = 64;
  if (!is_only_batched(planned)) return false;
  const Kernel kernel = with_transposed_weights(typical(planned));
  if (kernel.head->operation.primitive == ir::Primitive::Conv && prefers_persistence(kernel, hardware))
    return true;
  const int64_t most_depth = !is_half(kernel.head->operation.type.dtype) ? kMostFloatDepth
                             : hardware.has_warpgroups()                 ? kMostWarpgroupDepth
                                                                         : kMostHalfDepth;
  return can_pipeline(kernel, hardware) && ProductLoops(kernel).depth <= most_depth;
}

bool wants_library_for_any_size(const Kernel& planned, Hardware hardware) {
  if (!is_product(planned)) return false;
  if (is_static(planned)) return wants_library(planned, hardware);
  if (!is_only_batched(planned) && AnySizeConv::suits(planned, hardware)) return false;
  hardware.prefers_libraries |= !is_only_batched(planned);
  return is_library_sized(typical(planned), hardware);
}

AnySizeStep::AnySizeStep(const Kernel& planned, const Hardware& hardware)
    : hardware_(hardware),
      is_only_batched_(is_only_batched(planned)),
      wants_library_(wants_library_for_any_size(planned, hardware)) {
  if (!planned.head) loops_ = emit_any_size(planned, hardware);
  const Kernel kernel = with_transposed_weights(planned);
  if (is_vector_product(kernel)) {
    loops_ = generate(kernel, hardware).kernels[0];
  } else if (is_product(kernel) && !is_only_batched_ && AnySizeConv::suits(kernel, hardware)) {
    conv_.emplace(kernel, hardware);
  } else if (is_product(kernel) && !is_only_batched_ && !wants_library_) {
    is_reduced_product_ = !is_tiled_depthwise(kernel);
    loops_ = is_reduced_product_ ? emit_any_size(as_reduction(kernel), hardware)
                                 : emit_depthwise(kernel, hardware);
  } else if (wants_library_ && is_only_batched_ && kernel.rank() == 2 && kernel.extent(0).as_variable()) {
    make_small_product(kernel);
  }
  if (!is_product(kernel) || !is_only_batched_ || loops_) return;
  make_large_product(kernel);
  make_persistent_products(kernel);
}

/// It has the tiles of the most rows that it takes, so that no other count compiles.
void AnySizeStep::make_small_product(const Kernel& matmul) {
  for (int64_t rows = kFewestSmallRows;
       rows <= kMostSmallRows && !is_library_sized(with_outer_extent(matmul, rows), hardware_); rows *= 2)
    most_small_rows_ = rows;
  if (most_small_rows_ == 0) return;
  const Kernel largest = with_outer_extent(matmul, most_small_rows_);
  if (can_pipeline(largest, hardware_))
    small_product_ = emit_batched_product(matmul, ProductLoops(largest), hardware_);
}

void AnySizeStep::make_large_product(const Kernel& product) {
  if (product.head->operation.type.dtype != DType::F32 || !hardware_.splits_floats()) return;
  const int64_t most = most_outer_extent(product);
  if (most < 2 || !beats_libraries_in_floats(with_outer_extent(product, most), hardware_)) return;
  const ProductLoops loops(with_outer_extent(product, most));
  large_product_ = emit_batched_product(product, loops, hardware_);
  large_rows_ = position_count(product, loops.row_axes);
  most_large_extent_ = most;
}

void AnySizeStep::make_persistent_products(const Kernel& product) {
  const int64_t most = most_outer_extent(product);
  if (most < 2) return;
  const Kernel largest = with_outer_extent(product, most);
  if (!may_prefer_persistence(largest, hardware_)) return;
  for (const PersistentSchedule& tiles : persistent_schedules_for_any_rows(ProductSizes(largest), hardware_))
    persistent_products_.emplace_back(tiles, emit_persistent_product(largest, tiles, hardware_));
  most_large_extent_ = most;
}

std::vector<CudaKernel> AnySizeStep::large_products() const {
  std::vector<CudaKernel> kernels = conv_ ? conv_->kernels() : std::vector<CudaKernel>();
  if (large_product_) kernels.push_back(*large_product_);
  for (const auto& [tiles, kernel] : persistent_products_) kernels.push_back(kernel);
  return kernels;
}

std::optional<CudaKernel> AnySizeStep::persistent_product_for(const Kernel& bound) const {
  if (persistent_products_.empty() || bound.extents[0] > most_large_extent_ ||
      !prefers_persistence(bound, hardware_))
    return std::nullopt;
  const ProductSizes sizes(bound);
  const auto cycles = [&](const auto& product) { return product.first.estimated_cycles(sizes, hardware_); };
  const auto& [tiles, kernel] = *std::ranges::min_element(persistent_products_, {}, cycles);
  return fitted_to(bound, kernel, tiles, hardware_);
}

std::optional<CudaKernel> AnySizeStep::loops_for(const Kernel& planned, const ir::Measure& measure) const {
  if (conv_) return conv_->kernel_for(planned, measure);
  if (large_product_ && measure(planned.extent(0)) <= most_large_extent_ &&
      measure(large_rows_) >= kFewestLargeRows) {
    CudaKernel large = bound(*large_product_, measure);
    if (2 * large.blocks > hardware_.multiprocessors) return spread_evenly(std::move(large), hardware_);
  }
  if (small_product_ && measure(planned.extent(0)) <= most_small_rows_)
    return spread_evenly(bound(*small_product_, measure), hardware_);
  if (!loops_ || (is_reduced_product_ &&
                  outgrows_reduction(with_transposed_weights(bound(planned, measure)), hardware_)))
    return std::nullopt;
  if (is_only_batched_ && planned.reduces()) {
    const Kernel kernel = bound(planned, measure);
    if (split_reduction(kernel, schedule_loops(kernel, hardware_), hardware_)) return std::nullopt;
  }
  return spread_evenly(bound(*loops_, measure), hardware_);
}

std::optional<CudaProgram> AnySizeStep::attention_for(const Kernel& planned, const Kernel& bound) const {
  if (!planned.head || planned.head->operation.primitive != ir::Primitive::Attention) return std::nullopt;
  const bool queries_vary = !planned.extent(planned.rank() - 2).is_static();
  return emit_attention(bound, hardware_, queries_vary ? VaryingSizes::Queries : VaryingSizes::BatchOrKeys);
}

int64_t AnySizeStep::library_row_unit(const Kernel& planned, const Kernel& bound) const {
  if (!(wants_library_ || is_reduced_product_ || is_library_sized(bound, hardware_)) ||
      is_matrix_vector(bound) || (is_only_batched_ && prefers_persistence(bound, hardware_)))
    return 0;
  return row_unit_of(planned);
}

int64_t AnySizeStep::row_unit_beside_persistence(const Kernel& planned) const {
  const bool has_both = wants_library_ && !persistent_products_.empty() &&
                        planned.head->operation.primitive == ir::Primitive::MatMul;
  return has_both ? row_unit_of(planned) : 0;
}

}  // namespace graphrun::codegen::cuda
