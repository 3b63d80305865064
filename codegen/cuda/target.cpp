#include "codegen/cuda/target.h"

#include <algorithm>

#include "codegen/cuda/any_size.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/joining.h"
#include "codegen/cuda/library_product.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/schedule.h"
#include "codegen/cuda/side_by_side.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// One block sums about this many elements in the time of another launch.
constexpr int64_t kElementsPerPart = 16384;

/// More rows are left to split_reduction(), which sees their layout, and keeps a norm's passes fused.
constexpr int64_t kMostRowsToCut = 16;

/// That takes only fixed lengths. Columns that vary, as in pooling an image of any size, are cut here, or a
/// few blocks would have all the work.
constexpr int64_t kShortestVaryingColumn = 2048;
constexpr int64_t kMostVaryingColumns = 1 << 15;
constexpr int64_t kElementsPerColumnPart = 256;

/// The rows under way at once then outgrow the cache, and each pass would read them from memory.
constexpr int64_t kShortestUncachedRow = 1 << 16;

/// Interleaved rows that span this much are too few for one kernel, and their parts take three in place of
/// five. So do those of which few elements lie together, where one kernel would use little of each sector.
constexpr int64_t kShortestCutSpan = 750'000;
constexpr int64_t kFewestAdjacentElements = 8;
constexpr int64_t kElementsPerInterleavedPart = 16384;
constexpr int64_t kShortestInterleavedPart = 32;

/// A shallow matmul reads its right operand for each of its rows, and with this many a transposed copy pays.
constexpr int64_t kFewestRowsToRepayCopy = 256;

/// With a shorter side, the copies for padding a matmul would take longer than they save. A generated kernel
/// does without them for longer if it can copy pairs of halves. Many columns repay padding an odd depth
/// alone.
constexpr int64_t kShortestPaddedSide = 64;
constexpr int64_t kShortestPaddedSideOfPairs = 512;
constexpr int64_t kShortestPaddedDepth = 25;

}  // namespace

std::string CudaTarget::objection(const Kernel& planned) const {
  if (!planned.head) return "";
  const Kernel kernel = typical(planned);
  if (kernel.head->operation.primitive == ir::Primitive::Attention) {
    const ir::Index& stored = kernel.stores[0].index;
    Integers strides;
    for (int axis = 0; axis < kernel.rank(); ++axis) strides.push_back(stored.stride(axis));
    return stored.constant() == 0 && attention_can_address(kernel.head->operation.type.dtype, strides, 0)
               ? ""
               : "attention stores whole rows";
  }
  if (wants_library_for_any_size(planned, hardware_) && !match_library_product(kernel, false) &&
      !takes_any_epilogue(planned, hardware_))
    return "the library's epilogue is bias, residual, and ReLU or a half-precision GELU";
  return "";
}

std::optional<Kernel> CudaTarget::joined(const Kernel& producer, const Kernel& consumer) const {
  return join_with_vector_product(producer, consumer, hardware_);
}

std::optional<Kernel> CudaTarget::side_by_side(const Kernel& first, const Kernel& next) const {
  return put_side_by_side(first, next);
}

bool CudaTarget::reads_in_place(const ir::Operation& consumer, size_t operand, const Shape& shape,
                                const ir::View& view) const {
  if (consumer.primitive == ir::Primitive::MatMul) {
    const bool is_read_in_vectors = operand == 1 && shape.end()[-2] < kMostTermsWrittenOut &&
                                    consumer.dims().end()[-2].typical() >= kFewestRowsToRepayCopy;
    return is_library_matrix(shape, view.strides) && (!is_read_in_vectors || view.strides.back() <= 1);
  }
  // Each layer would gather a bias or a mask whose keys lie apart. Stored in order, it serves them all.
  if (operand >= 3) return view.strides.back() == 0 || view.strides.back() == 1;
  return attention_can_address(consumer.type.dtype, view.strides, view.offset);
}

bool CudaTarget::fuses_attention(std::span<const TensorType> operands) const {
  return supports_attention(operands, hardware_);
}

ir::ProductSides CudaTarget::padded_sides(ir::Primitive product, ir::ProductSides sides) const {
  constexpr int64_t kRun = kVectorBytes / 2;
  const ir::ProductSides padded{round_up(sides.depth, kRun), round_up(sides.columns, kRun)};
  if (product == ir::Primitive::Attention) return padded;
  const int64_t shorter = std::min(sides.depth, sides.columns);
  if (!hardware_.copies_asynchronously()) return shorter >= kShortestPaddedSide ? padded : sides;
  const bool has_pairs = sides.depth % 2 == 0 && sides.columns % 2 == 0;
  if (shorter >= (has_pairs ? kShortestPaddedSideOfPairs : kShortestPaddedSide)) return padded;
  const bool repays_depth = sides.depth % 2 != 0 && sides.depth >= kShortestPaddedDepth &&
                            sides.columns >= kShortestPaddedSideOfPairs;
  return {repays_depth ? padded.depth : sides.depth, sides.columns};
}

std::optional<ir::WindowLimits> CudaTarget::lines_first() const {
  return ir::WindowLimits{
      .fewest_taps = 49, .fewest_terms = 2'500'000, .whole_run = kVectorBytes / 2, .takes_halves = true};
}

int64_t CudaTarget::reduction_parts(const ir::ReductionSizes& sizes) const {
  const bool finds_moments = sizes.purpose == ir::ReductionSizes::Purpose::Moments;
  const int64_t span = sizes.row_length * sizes.interleaved_rows;
  const bool wastes_sectors = sizes.adjacent_elements < kFewestAdjacentElements &&
                              sizes.rows * sizes.row_length >= kShortestCutSpan &&
                              span >= kShortestUncachedRow;
  if (finds_moments && sizes.interleaved_rows > 1 && (span >= kShortestCutSpan || wastes_sectors))
    return std::min(span / kElementsPerInterleavedPart, sizes.row_length / kShortestInterleavedPart);
  const bool is_contiguous = sizes.interleaved_rows == 1;
  if (!is_contiguous && sizes.length_varies && sizes.row_length >= kShortestVaryingColumn &&
      sizes.rows <= kMostVaryingColumns)
    return sizes.row_length / kElementsPerColumnPart;
  if (is_contiguous && sizes.row_length <= longest_held_row(hardware_)) return 1;
  const bool has_passes =
      finds_moments || (is_contiguous && sizes.purpose == ir::ReductionSizes::Purpose::Softmax);
  const bool is_uncached = has_passes && sizes.row_length >= kShortestUncachedRow;
  if (sizes.rows > kMostRowsToCut && !is_uncached) return 1;
  const int64_t parts = sizes.row_length / kElementsPerPart;
  return parts >= 4 ? parts : 1;
}

ir::DeviceTraits traits_of(const Hardware& hardware) {
  return {.saves_launches = true,
          .most_fourier_row_bytes = most_fourier_row_bytes(hardware),
          .scatters_slowly = true};
}

}  // namespace graphrun::codegen::cuda
