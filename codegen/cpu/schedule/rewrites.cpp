#include "codegen/cpu/schedule/rewrites.h"

#include <algorithm>
#include <utility>

#include "codegen/cpu/schedule/loop_costs.h"
#include "codegen/kernel_editor.h"
#include "ir/few_filters.h"
#include "ir/jammed_sums.h"

namespace graphrun::codegen::cpu {
namespace {

using ir::Coordinates;
using ir::Primitive;

/// So few and short rows read a small matrix again, from the first-level cache, sooner than it is packed. A
/// wide and shallow one may wait in the second.
bool has_few_rows_for_small_matrix(const Kernel& kernel) {
  constexpr int64_t kMostRows = 12;
  constexpr int64_t kLargestLeft = 256;
  constexpr int64_t kLargestRight = 4096;
  constexpr int64_t kLargestShallowRight = 1 << 17;
  constexpr int64_t kMostLinesRead = 60;
  const Head::Operand& right = kernel.head->operands[1];
  const int64_t rows = kernel.extents.end()[-2];
  const int64_t depth = right.shape.end()[-2];
  const bool is_shallow = rows / ir::jammed_sums(rows) * depth <= kMostLinesRead;
  return right.strides.back() == 1 && rows <= kMostRows && rows * depth <= kLargestLeft &&
         depth * right.shape.back() <= (is_shallow ? kLargestShallowRight : kLargestRight);
}

bool shares_right(const Kernel& matmul) {
  const Head::Operand& right = matmul.head->operands[1];
  return right.shape.size() > 2 && right.shape.end()[-3] > 1 && right.strides.end()[-3] == 0;
}

/// Each sweep of so few rows reads the matrix once, where it lies, which packing it would do as well. Narrow
/// tiles leave the multipliers waiting, so there two sweeps will do.
bool sweeps_matrix_quickly(int64_t rows, int64_t columns) {
  constexpr int64_t kMostRowsByWideMatrix = 4;
  constexpr int64_t kMostNarrowColumns = 64;
  return rows <= kMostRowsByWideMatrix ||
         (columns <= kMostNarrowColumns && rows <= 2 * ir::jammed_sums(rows));
}

/// It is bound by storing the result, which tiles do down many rows at once. With few rows they also pass it
/// through scratch memory.
bool is_shallow(int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kTermsForEachJammedSum = 2;
  constexpr int64_t kFewRows = 24;
  constexpr int64_t kMostTermsOfFewRows = 8;
  constexpr int64_t kFewestColumns = 64;
  return columns >= kFewestColumns && (depth <= kTermsForEachJammedSum * ir::jammed_sums(rows) ||
                                       (rows < kFewRows && depth <= kMostTermsOfFewRows));
}

Kernel copy_kernel(const Shape& extents, DType dtype) {
  const int64_t size = element_count(extents);
  return {.extents = extents,
          .parallel_rank = static_cast<int>(extents.size()),
          .buffers = {{.dtype = dtype, .size = size},
                      {.dtype = compute_dtype(dtype), .is_written = true, .size = size}}};
}

Kernel storing(Kernel copy, int value) {
  copy.stores = {{.buffer = 1,
                  .index = ir::linearize(ir::loop_coordinates(copy.extents), copy.extents),
                  .value = value}};
  canonicalize_loops(copy);
  return copy;
}

}  // namespace

bool has_lone_filter(const Kernel& kernel) { return ir::is_lone_filter(kernel.head->operands[1].shape); }

bool is_better_as_reduction(const Kernel& kernel) {
  const Head& head = *kernel.head;
  const Head::Operand& right = head.operands[1];
  if (head.operation.primitive == Primitive::Conv) {
    return has_lone_filter(kernel) ||
           (head.operation.as<ir::ConvSettings>().groups > 1 && right.shape.back() == 1);
  }
  if (right.shape.back() == 1) return true;
  return (kernel.extents.end()[-2] == 1 || has_few_rows_for_small_matrix(kernel)) && !shares_right(kernel) &&
         !kernel.buffers[right.buffer].is_constant;
}

bool is_better_as_jammed_sums(const Kernel& planned) {
  if (planned.head->operation.primitive != Primitive::MatMul) return false;
  const Head::Operand& right = planned.head->operands[1];
  const ir::Dim rows = planned.extent(planned.rank() - 2);
  const ir::Dim depth = right.dims().end()[-2];
  if (!rows.is_static() || right.stride_dims().back() != 1) return false;
  const bool is_packed_once = planned.buffers[right.buffer].is_constant || shares_right(planned);
  return (depth.is_static() && is_shallow(rows.fixed(), depth.fixed(), planned.extents.back())) ||
         (!is_packed_once && sweeps_matrix_quickly(rows.fixed(), planned.extents.back()));
}

bool is_better_as_map(const Kernel& planned) {
  constexpr int64_t kFewestPoints = 64;
  if (planned.head->operation.primitive != Primitive::MatMul) return false;
  const Head::Operand& points = planned.head->operands[0];
  const ir::Dims sides = planned.head->operands[1].dims().from(planned.rank() - 2);
  return sides.is_static() && std::max(sides[0].fixed(), sides[1].fixed()) <= kLongestShuffledStride &&
         planned.extents.end()[-2] >= kFewestPoints && points.stride_dims().end()[-2] == sides[0];
}

bool has_tiny_matrix(const Kernel& planned, Isa isa) {
  constexpr int64_t kLongestSide = 8;
  constexpr int64_t kFewestRows = 256;
  if (planned.head->operation.primitive != Primitive::MatMul ||
      planned.head->operation.type.dtype != DType::F32)
    return false;
  const ir::Dims sides = planned.head->operands[1].dims().from(planned.rank() - 2);
  return isa.has(Feature::Avx512) && sides.is_static() &&
         std::max(sides[0].fixed(), sides[1].fixed()) <= kLongestSide &&
         planned.extents.end()[-2] >= kFewestRows && planned.head->operands[1].stride_dims().back() == 1;
}

Kernel with_filters_last(Kernel kernel) {
  Head::Operand& weights = kernel.head->operands[1];
  weights.strides = row_major_strides(weights.shape);
  for (int64_t& stride : weights.strides) stride *= weights.shape[0];
  weights.strides[0] = 1;
  return kernel;
}

Kernel widening_copy(const Head::Operand& operand, DType dtype) {
  Kernel copy = copy_kernel(operand.shape, dtype);
  const int value =
      KernelEditor(copy).load(0, strided_index(ir::loop_coordinates(operand.shape), operand.strides));
  return storing(std::move(copy), value);
}

Kernel padding_copy(const Shape& input, const Integers& before, const Shape& padded, DType dtype) {
  // The channels join the last spatial axis, so that few of them still fill a vector.
  const auto with_channels_joined = [&](Integers values) {
    values.resize(input.size() - 1);
    values.back() *= input.back();
    return values;
  };
  Integers shift = before;
  shift.insert(shift.begin(), 0);
  shift = with_channels_joined(shift);
  const Shape source_shape = with_channels_joined(input);
  Kernel copy = copy_kernel(with_channels_joined(padded), dtype);
  KernelEditor editor(copy);
  Coordinates source = ir::loop_coordinates(copy.extents);
  int guard = kNoGuard;
  for (size_t axis = 1; axis < source.size(); ++axis) {
    source[axis] = source[axis] + -shift[axis];
    guard = editor.also_in_range(guard, source[axis], source_shape[axis]);
  }
  const int value = editor.load(0, strided_index(source, row_major_strides(source_shape)), guard);
  return storing(std::move(copy), value);
}

}  // namespace graphrun::codegen::cpu
