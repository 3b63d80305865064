#include "codegen/cuda/operand_maps.h"

#include <algorithm>

#include "codegen/cuda/generate.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr size_t kMostAxes = 5;
constexpr int64_t kElementBytes = 2;
constexpr int64_t kMostWindowStride = 8;

/// Corners and taps share 16 bits among an image's axes.
constexpr int kWindowBits = 16;

void add_axis(TensorMap& map, int64_t extent, int64_t stride) {
  map.extents.push_back(extent);
  map.strides.push_back(stride * kElementBytes);
}

OperandMap matrix_map(const Head::Operand& operand, const Integers& strides, int depth_axis, int line_axis) {
  OperandMap matrix{{operand.buffer, {operand.shape[depth_axis]}}};
  add_axis(matrix.map, operand.shape[line_axis], strides[line_axis]);
  for (int axis = std::min(depth_axis, line_axis); axis-- > 0;) {
    if (strides[axis] == 0) continue;
    add_axis(matrix.map, operand.shape[axis], strides[axis]);
    matrix.batch_axes.push_back(axis);
  }
  matrix.map.is_batched = (matrix.batch_axes.empty() ? line_axis : matrix.batch_axes.back()) == 0;
  return matrix;
}

std::optional<OperandMap> image_map(const Head& conv) {
  const auto& settings = conv.operation.as<ir::ConvSettings>();
  const Shape& image = conv.operands[0].shape;
  const Integers strides = row_major_strides(image);
  const int64_t axes = std::ssize(image) - 2;
  if (settings.groups > 1 || axes < 1) return std::nullopt;
  const int64_t limit = int64_t{1} << (kWindowBits / axes - 1);
  TensorMap map{.buffer = conv.operands[0].buffer, .extents = {image.back()}, .is_batched = true};
  TensorMap::Windows windows;
  for (int64_t axis = axes; axis >= 0; --axis) add_axis(map, image[axis], strides[axis]);
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const int64_t reach = (conv.operands[1].shape[axis + 1] - 1) * settings.dilations[axis];
    windows.lower.push_back(-settings.before[axis]);
    windows.upper.push_back(settings.after[axis] - reach);
    windows.strides.push_back(settings.strides[axis]);
    if (std::max(std::abs(windows.lower.back()), std::abs(windows.upper.back())) >= limit ||
        reach >= 2 * limit || settings.strides[axis] > kMostWindowStride)
      return std::nullopt;
  }
  map.windows = std::move(windows);
  return OperandMap{std::move(map)};
}

OperandMap filter_map(const Head::Operand& filters) {
  const int64_t channels = filters.shape.back();
  const int64_t depth = element_count(filters.shape) / filters.shape[0];
  TensorMap map{filters.buffer, {channels}};
  add_axis(map, filters.shape[0], depth);
  add_axis(map, depth / channels, channels);
  return {std::move(map)};
}

bool is_within_limits(const OperandMap& operand) {
  return operand.map.extents.size() <= kMostAxes && std::ranges::max(operand.map.extents) < INT32_MAX / 2 &&
         std::ranges::min(operand.map.strides) > 0;
}

}  // namespace

std::optional<std::array<OperandMap, 2>> operand_maps(const Kernel& product) {
  const Head& head = *product.head;
  const int last = product.rank() - 1;
  std::array<OperandMap, 2> maps;
  if (head.operation.primitive == ir::Primitive::MatMul) {
    maps = {matrix_map(head.operands[0], head.operands[0].strides, last, last - 1),
            matrix_map(head.operands[1], weight_strides(product), last - 1, last)};
  } else if (std::optional<OperandMap> images = image_map(head)) {
    maps = {std::move(*images), filter_map(head.operands[1])};
  } else {
    return std::nullopt;
  }
  return std::ranges::all_of(maps, is_within_limits) ? std::optional(std::move(maps)) : std::nullopt;
}

}  // namespace graphrun::codegen::cuda
