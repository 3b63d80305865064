#include "codegen/cpu/schedule/winograd_transforms.h"

#include <cmath>

namespace graphrun::codegen::cpu {
namespace {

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

/// Toom-Cook: evaluate at these points and at infinity, multiply, and interpolate.
AxisTransforms transforms_at(const std::vector<double>& points, MinimalFilter filter) {
  const size_t positions = points.size() + 1;
  AxisTransforms transforms{.weights = Matrix(positions, std::vector<double>(filter.taps)),
                            .output = Matrix(filter.size, std::vector<double>(positions))};
  for (size_t i = 0; i < points.size(); ++i) {
    const double point = points[i];
    std::vector<double> others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    transforms.input.push_back(coefficients_from_roots(others, positions));
    for (int power = 0; power < filter.taps; ++power)
      transforms.weights[i][power] = scale * std::pow(point, power);
    for (int power = 0; power < filter.size; ++power) transforms.output[power][i] = std::pow(point, power);
  }
  transforms.input.push_back(coefficients_from_roots(points, positions));
  transforms.weights.back().back() = 1;
  transforms.output.back().back() = 1;
  return transforms;
}

/// Points near 1 in size keep the rounding errors small, and these few bits keep B and A exact.
AxisTransforms float_transforms(MinimalFilter filter) {
  switch (filter.positions()) {
    case 1: return transforms_at({}, filter);
    case 4: return transforms_at({0, 1, -1}, filter);
    case 6: return transforms_at({0, 0.625, -0.625, 1.5, -1.5}, filter);
    default: return transforms_at({0, 1, -1, 0.5, -0.5, 2, -2}, filter);
  }
}

}  // namespace

WinogradTransforms winograd_transforms(MinimalFilter down, MinimalFilter across) {
  return {float_transforms(down), float_transforms(across)};
}

WinogradTransforms integer_winograd_transforms(int size) {
  AxisTransforms transforms =
      size == 2 ? transforms_at({0, 1, -1}, {2, 3}) : transforms_at({0, 1, -1, 2, -2}, {4, 3});
  const int denominator = size == 2 ? 2 : 24;
  for (std::vector<double>& row : transforms.weights) {
    for (double& factor : row) factor = std::round(factor * denominator);
  }
  // 24 · 24 · 128 would not fit, but 12 · 12 · 128 does.
  transforms.weights.back().back() /= 2;
  transforms.output.back().back() *= 2;
  return {transforms, transforms, int64_t{denominator} * denominator};
}

}  // namespace graphrun::codegen::cpu
