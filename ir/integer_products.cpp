#include "ir/integer_products.h"

#include <algorithm>

#include "graph/error.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// Flipping the top bit moves both the codes and the zero point by 128.
Offset with_dtype(Offset x, DType dtype) {
  if ((x.codes.dtype() != DType::U8 && x.codes.dtype() != DType::I8) || x.zero.dtype() != x.codes.dtype())
    fail_argument("{} with the zero point {} is not of one 8-bit dtype", x.codes.type(), x.zero.type());
  if (x.codes.dtype() == dtype) return x;
  const auto flipped = [&](Value bytes) { return bitcast(bitcast(bytes, DType::U8) ^ 128, dtype); };
  return {flipped(x.codes), flipped(x.zero)};
}

/// Unsigned weights of 7 bits are centred, and so keep their reduced range, which some kernels can use.
Offset as_signed_weights(Offset w) {
  constexpr int kMiddle = 64;
  const auto has_seven_bits = [](Value bytes) {
    if (bytes.dtype() != DType::U8 || !bytes.builder->is_cheap_to_fold(bytes) || bytes.size() == 0)
      return false;
    return std::ranges::max(bytes.builder->fold(bytes).value().values<uint8_t>()) <= 2 * kMiddle;
  };
  if (!has_seven_bits(w.zero) || !has_seven_bits(w.codes)) return with_dtype(w, DType::I8);
  return {bitcast(w.codes - kMiddle, DType::I8), bitcast(w.zero - kMiddle, DType::I8)};
}

Value as_sum(Value x) { return convert(x, DType::I32); }

bool is_known_zero(Value zero) {
  if (!zero.builder->is_constant(zero)) return false;
  return std::ranges::all_of(zero.builder->fold(zero).value().to_integers(),
                             [](int64_t number) { return number == 0; });
}

/// For weights it is a product, which the interpreter folds without a wider copy of them.
Value column_sums(Value b) {
  if (!b.builder->is_constant(b)) return sum(as_sum(b), {-2});
  return matmul(b.builder->full(DType::U8, {1, b.dim(-2)}, 1), b);
}

/// The sum of each window of x within each group, for each of that group's filters.
Value window_sums(Value x, Value w, const ConvSettings& geometry) {
  const Integers space = axis_range(1, x.rank() - 1);
  const auto with_channels = [](Value value, int64_t dropped, const Dims& channels) {
    return value.dims().first(value.rank() - dropped).followed_by(channels);
  };
  const Value grouped = reshape(as_sum(x), with_channels(x, 1, {geometry.groups, w.dim(-1)}));
  const Value windows = window(squeeze(sum(grouped, {-1}), {-1}), space, permuted(w.shape(), space),
                               geometry.strides, geometry.dilations);
  const Integers taps = axis_range(x.rank(), windows.rank());
  const Value sums = squeeze(sum(windows, taps), taps);
  if (geometry.groups == 1) return sums;
  const Dims repeated = with_channels(sums, 0, {w.dim(0) / geometry.groups});
  return reshape(broadcast_to(expand_dims(sums, {-1}), repeated), with_channels(sums, 1, {w.dim(0)}));
}

}  // namespace

Value integer_matmul(Offset a, Offset b) {
  a = with_dtype(a, DType::U8);
  b = as_signed_weights(b);
  if ((a.zero.rank() > 0 && a.zero.extent(-1) != 1) || (b.zero.rank() > 1 && b.zero.extent(-2) != 1))
    fail_argument("the zero points {} and {} vary within a sum", a.zero.type(), b.zero.type());
  Value total = matmul(a.codes, b.codes);
  if (!is_known_zero(a.zero)) total = total - as_sum(a.zero) * column_sums(b.codes);
  if (is_known_zero(b.zero)) return total;
  return total - as_sum(b.zero) * sum(as_sum(a.codes) - as_sum(a.zero), {-1});
}

Value integer_conv(Offset x, Offset w, ConvSettings geometry) {
  x = with_dtype(x, DType::U8);
  w = as_signed_weights(w);
  if (x.zero.size() != 1 || (w.zero.size() != 1 && w.zero.size() != w.codes.dim(0)))
    fail_argument("the zero points {} and {} vary within a sum", x.zero.type(), w.zero.type());
  const Value x_zero = reshape(x.zero, {});
  // Where that is 0, the simplifier gives the padding back to the convolution.
  const Value padded =
      pad_axes(x.codes, axis_range(1, x.codes.rank() - 1), geometry.before, geometry.after, x_zero);
  std::ranges::fill(geometry.before, 0);
  std::ranges::fill(geometry.after, 0);

  Value total = conv(padded, w.codes, geometry);
  const int64_t depth = element_count({w.codes.shape().begin() + 1, w.codes.shape().end()});
  if (!is_known_zero(x_zero)) {
    const Value columns = transpose(reshape(w.codes, {w.codes.dim(0), depth}), {1, 0});
    total = total - as_sum(x_zero) * flatten(column_sums(columns));
  }
  if (is_known_zero(w.zero)) return total;
  return total - as_sum(flatten(w.zero)) * (window_sums(padded, w.codes, geometry) - as_sum(x_zero) * depth);
}

}  // namespace graphrun::ir
