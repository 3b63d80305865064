#include <algorithm>
#include <array>
#include <cmath>

#include "graph/run_control.h"
#include "ir/interpreter/families.h"

namespace graphrun::ir {
namespace {

Tensor with_last_axes_swapped(const Tensor& x) {
  Integers order = axis_range(0, x.rank());
  std::swap(order.back(), order.end()[-2]);
  return x.transposed(order);
}

double dot_product(const double* a, const double* b, int64_t length) {
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += a[i] * b[i];
  return sum;
}

constexpr int64_t kTileSide = 4;

/// The dot products of four rows with four columns, which `panel` has interleaved. Each adds up in the same
/// order as alone. It is for products of weights, which a model leaves to be folded.
void multiply_tile(const double* rows, const double* panel, int64_t depth, double* out, int64_t out_stride) {
  std::array<std::array<double, kTileSide>, kTileSide> sums{};
  for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < kTileSide; ++row) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < kTileSide; ++column)
        sums[row][column] += rows[row * depth + i] * panel[i * kTileSide + column];
    }
  }
  for (int64_t row = 0; row < kTileSide; ++row) std::ranges::copy(sums[row], out + row * out_stride);
}

/// [m, k] by [n, k].
void multiply_matrices(const double* rows, const double* columns, int64_t m, int64_t n, int64_t k,
                       double* out) {
  const int64_t tiled_rows = m - m % kTileSide;
  const int64_t tiled_columns = tiled_rows > 0 ? n - n % kTileSide : 0;
  std::vector<double> panel(tiled_columns > 0 ? k * kTileSide : 0);
  for (int64_t column = 0; column < tiled_columns; column += kTileSide) {
    check_cancelled();
    for (int64_t i = 0; i < k * kTileSide; ++i)
      panel[i] = columns[(column + i % kTileSide) * k + i / kTileSide];
    for (int64_t row = 0; row < tiled_rows; row += kTileSide)
      multiply_tile(rows + row * k, panel.data(), k, out + row * n + column, n);
  }
  for (int64_t row = 0; row < m; ++row) {
    check_cancelled();
    for (int64_t column = row < tiled_rows ? tiled_columns : 0; column < n; ++column)
      out[row * n + column] = dot_product(rows + row * k, columns + column * k, k);
  }
}

/// [batch..., m, k] by [batch..., n, k], in f64.
Tensor multiply_rows(const Tensor& left, const Tensor& right) {
  const int64_t m = left.shape().end()[-2];
  const int64_t n = right.shape().end()[-2];
  const int64_t k = left.shape().back();
  Shape shape = left.shape();
  shape.back() = n;
  Tensor result = Tensor::uninitialized({DType::F64, shape});
  const Tensor a = left.cast(DType::F64);
  const Tensor b = right.cast(DType::F64);
  const double* rows = a.values<double>().data();
  const double* columns = b.values<double>().data();
  double* out = result.mutable_values<double>().data();
  for (int64_t batch = 0; batch * m * n < result.size(); ++batch)
    multiply_matrices(rows + batch * m * k, columns + batch * n * k, m, n, k, out + batch * m * n);
  return result;
}

/// The input position that `tap` reads for output `position` (both flat), or -1 in the padding.
int64_t conv_source(const Operation& conv, const Shape& input, const Shape& weights, int64_t position,
                    int64_t tap) {
  const auto& settings = conv.as<ConvSettings>();
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t axis = input.size() - 2; axis > 0; --axis) {
    const int64_t coordinate = position % conv.type.shape[axis] * settings.strides[axis - 1] +
                               tap % weights[axis] * settings.dilations[axis - 1] - settings.before[axis - 1];
    if (coordinate < 0 || coordinate >= input[axis]) return -1;
    source += coordinate * stride;
    stride *= input[axis];
    position /= conv.type.shape[axis];
    tap /= weights[axis];
  }
  return source + position * stride;
}

}  // namespace

Tensor evaluate_matmul(const Operation& operation, Tensors operands) {
  return multiply_rows(operands[0], with_last_axes_swapped(operands[1])).cast(operation.type.dtype);
}

Tensor evaluate_conv(const Operation& operation, Tensors operands) {
  const Tensor x = operands[0].cast(DType::F64);
  const Tensor w = operands[1].cast(DType::F64);
  const int64_t filters = w.shape()[0];
  const int64_t depth = w.shape().back();
  const int64_t taps = extent_of(w.shape(), 1, w.rank() - 1);
  const std::vector<double> padding(x.shape().back(), 0.0);
  Tensor result = Tensor::full({DType::F64, operation.type.shape}, 0);
  const double* weights = w.values<double>().data();
  for (int64_t position = 0; position * filters < result.size(); ++position) {
    check_cancelled();
    double* out = result.mutable_values<double>().data() + position * filters;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = conv_source(operation, x.shape(), w.shape(), position, tap);
      const double* pixel =
          source < 0 ? padding.data() : x.values<double>().data() + source * x.shape().back();
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t group = filter / (filters / operation.as<ConvSettings>().groups);
        out[filter] += dot_product(pixel + group * depth, weights + (filter * taps + tap) * depth, depth);
      }
    }
  }
  return result.cast(operation.type.dtype);
}

Tensor evaluate_attention(const Operation& operation, Tensors operands) {
  Tensor weights = multiply_rows(operands[0], operands[1]);
  const Tensor bias = operands.size() > 3 ? operands[3].cast(DType::F64) : Tensor::full(weights.type(), 0);
  const auto& settings = operation.as<AttentionSettings>();
  for (double& score : weights.mutable_values<double>()) {
    score *= settings.scale;
    if (settings.cap != 0) score = settings.cap * std::tanh(score / settings.cap);
  }
  for (int64_t i = 0; operands.size() > 4 && i < weights.size(); ++i) {
    if (!operands[4].at(i).as<bool>()) weights.set(i, 0);
  }
  const int64_t keys = weights.shape().back();
  for (int64_t first = 0; first < weights.size(); first += keys) {
    const std::span<double> row = weights.mutable_values<double>().subspan(first, keys);
    const double* offset = bias.values<double>().data() + first;
    // Scores are rounded as a kernel holds them: a mask of -3e38 must swallow them in both.
    for (double& score : row) {
      score = Scalar(score + *offset++).converted(compute_dtype(operation.type.dtype)).as<double>();
    }
    const int64_t queries = weights.shape().end()[-2];
    const auto [begin, end] = settings.seen_keys(first / keys % queries, queries, keys);
    std::fill(row.begin(), row.begin() + begin, -INFINITY);
    std::fill(row.begin() + end, row.end(), -INFINITY);
    const double largest = *std::ranges::max_element(row);
    double total = 0;
    for (double& score : row) total += score = std::exp(score - largest);
    for (double& score : row) score = settings.guarded && std::isnan(total) ? 0 : score / total;
  }
  return multiply_rows(weights, with_last_axes_swapped(operands[2])).cast(operation.type.dtype);
}

}  // namespace graphrun::ir
