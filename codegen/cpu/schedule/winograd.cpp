#include "codegen/cpu/schedule/winograd.h"

#include <cmath>

#include "codegen/cpu/isa.h"

namespace graphrun::codegen::cpu {
namespace {

/// With fewer channels or filters, the transforms cost what the products save.
constexpr int64_t kFewestChannels = 32;

/// The transformed weights are 4 or 16/9 times as large. With fewer tiles to use each of them, the time goes
/// into fetching them.
constexpr int64_t kFewestTiles = 25;

/// Of the product of (x - root), lowest power first, padded to `size`.
std::vector<double> coefficients_from_roots(const std::vector<double>& roots, size_t size) {
  std::vector<double> coefficients(size);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (size_t power = size; power-- > 0;)
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - root * coefficients[power];
  }
  return coefficients;
}

}  // namespace

// Toom-Cook: evaluate at these points and at infinity, multiply, and interpolate. Points near 1 in size keep
// the rounding errors small, and these few bits keep B and A exact.
WinogradTransforms winograd_transforms(int tile_size) {
  const std::vector<double> points =
      tile_size == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5};
  const size_t size = points.size() + 1;
  WinogradTransforms transforms{.output = Matrix(tile_size, std::vector<double>(size))};
  for (size_t i = 0; i < points.size(); ++i) {
    const double point = points[i];
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    transforms.input.push_back(coefficients_from_roots(others, size));
    transforms.weights.push_back({scale, scale * point, scale * point * point});
    for (int power = 0; power < tile_size; ++power) transforms.output[power][i] = std::pow(point, power);
  }
  transforms.input.push_back(coefficients_from_roots(points, size));
  transforms.weights.push_back({0, 0, 1});
  transforms.output.back().back() = 1;
  return transforms;
}

std::optional<int> winograd_tile_size(const Kernel& kernel) {
  const ir::Operation& operation = kernel.head->operation;
  if (operation.primitive != ir::Primitive::Conv) return std::nullopt;
  const auto& settings = operation.as<ir::ConvSettings>();
  const Head::Operand& weights = kernel.head->operands[1];
  if (operation.type.dtype != DType::F32 || settings.groups != 1 || settings.strides != Integers{1, 1} ||
      settings.dilations != Integers{1, 1} || weights.shape[1] != 3 || weights.shape[2] != 3 ||
      !kernel.buffers[weights.buffer].is_constant) {
    return std::nullopt;
  }
  const int64_t channels = weights.shape[3];
  if (channels < kFewestChannels || channels % float_lanes(Isa::Avx512) != 0 ||
      weights.shape[0] < kFewestChannels)
    return std::nullopt;
  for (const int size : {4, 2}) {
    const int64_t height = kernel.extents[1];
    const int64_t width = kernel.extents[2];
    if (height >= size && width >= size && ceil_div(height, size) * ceil_div(width, size) >= kFewestTiles)
      return size;
  }
  return std::nullopt;
}

}  // namespace graphrun::codegen::cpu
