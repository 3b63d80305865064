// The Fourier transform as products with matrices. A long one is split, by Cooley and Tukey's method, into
// transforms as long as its factors.
#include <algorithm>
#include <functional>
#include <numbers>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// Up to here, one product costs less than two with the passes between them. Most transforms in f64 are
/// small, and gain more by fewer kernels.
constexpr int64_t kLongestWholeTransform = 128;
constexpr int64_t kLongestWholeWideTransform = 512;

/// Up to this many numbers f64 costs little, and leaves bins that should be 0 within 1e-7 of it. Most cards
/// take 64 times as long over it as over f32.
constexpr int64_t kMostWideSamples = 1 << 14;

struct Complex {
  Value real;
  Value imaginary;  // null for real numbers
};

template <class Change>
Complex each_part(const Complex& z, const Change& change) {
  return {change(z.real), z.imaginary ? change(z.imaginary) : Value()};
}

template <class Product>
Complex times(const Complex& z, const Complex& w, const Product& product) {
  const Complex partial{product(z.real, w.real), product(z.real, w.imaginary)};
  if (!z.imaginary) return partial;
  return {partial.real - product(z.imaginary, w.imaginary), partial.imaginary + product(z.imaginary, w.real)};
}

/// The matrix of the angles `turn` × row × column / length.
Complex unit_roots(Builder& builder, DType dtype, int64_t rows, int64_t columns, int64_t length,
                   double turn) {
  const Value powers = expand_dims(builder.iota(rows), {1}) * builder.iota(columns) % length;
  const Value angles = convert(builder.iota(length), DType::F64) * turn / length;
  // Exactly 0 at half a turn, so that the last bin of a real signal is real, as the first is.
  const Value sines = select(equal(builder.iota(length) * 2, length), 0, unary(Primitive::Sin, angles));
  return each_part({unary(Primitive::Cos, angles), sines},
                   [&](Value part) { return gather(convert(part, dtype), powers, 0); });
}

/// The factor nearest below the root, or 1. The other is even if the length is, which keeps the last bin
/// real.
int64_t first_factor(int64_t length) {
  int64_t best = 1;
  for (int64_t factor = 2; factor <= length / factor; ++factor) {
    if (length % factor == 0 && length / factor % 2 == length % 2) best = factor;
  }
  return best;
}

/// The first `bins` of the transform along the last axis, which zeros fill to `length`.
Complex transform(Builder& builder, const Complex& x, int64_t length, int64_t bins, double turn) {
  const DType dtype = x.real.dtype();
  const int64_t used = x.real.dim(-1);
  const int64_t longest = dtype == DType::F64 ? kLongestWholeWideTransform : kLongestWholeTransform;
  const int64_t rows = std::min(used, bins) > longest ? first_factor(length) : 1;
  if (rows == 1) {
    return times(x, unit_roots(builder, dtype, used, bins, length, turn),
                 [](Value a, Value b) { return matmul(a, b); });
  }
  const int64_t columns = length / rows;
  const int64_t axis = x.real.rank() - 1;
  const Dims batch = x.real.dims().first(axis);
  const auto swapped = [](Value part) { return swap_axes(part, -1, -2); };
  const Complex grid = each_part(x, [&](Value part) {
    const Value whole = pad_axes(part, {axis}, {0}, {length - used}, builder.scalar(dtype, 0));
    return swapped(reshape(whole, batch.followed_by({rows, columns})));
  });
  const Complex turned = times(transform(builder, grid, rows, rows, turn),
                               unit_roots(builder, dtype, columns, rows, length, turn), std::multiplies());
  const int64_t wanted = ceil_div(bins, rows);
  return each_part(transform(builder, each_part(turned, swapped), columns, wanted, turn), [&](Value part) {
    return slice_axis(reshape(swapped(part), batch.followed_by({wanted * rows})), -1, 0, bins);
  });
}

Outputs lower_dft(OpContext& c) {
  Value x = c.input(0);
  const int64_t axis = normalize_axis(c.has_input(2) ? c.known_integer(2) : -2, x.rank());
  if (axis == x.rank() - 1 || (x.dim(-1) != 1 && x.dim(-1) != 2))
    fail_argument("{} is not real or complex numbers along axis {}", c.input(0).type(), axis);
  const bool inverse = c.attributes.flag("inverse");
  const bool from_half = inverse && c.attributes.flag("onesided");
  const bool to_half = !inverse && c.attributes.flag("onesided");
  const int64_t length = c.has_input(1) ? c.known_integer(1)
                         : from_half    ? 2 * (x.dim(axis) - 1)
                                        : x.dim(axis);
  if (length < 1) fail_argument("the length is {}", length);
  const int64_t signals = x.count().typical() / std::max<int64_t>(x.dim(axis) * x.dim(-1), 1);
  x = signals <= kMostWideSamples / length || !is_float(x.dtype()) ? convert(x, DType::F64) : widen(x);

  const int64_t used = std::min(x.dim(axis), from_half ? length / 2 + 1 : length);
  Value gain = c.builder.scalar(x.dtype(), inverse ? 1 / static_cast<double>(length) : 1);
  if (from_half)  // doubled for the half left out
    gain = select(equal(c.builder.iota(used) * 2 % length, 0), gain, gain * 2);
  const auto part = [&](int64_t index) {
    return move_axis(squeeze(slice_axis(slice_axis(x, axis, 0, used), -1, index, 1), {-1}), axis, -1) * gain;
  };
  const Complex spectrum =
      transform(c.builder, {part(0), x.dim(-1) == 2 ? part(1) : Value()}, length,
                to_half ? length / 2 + 1 : length, (inverse ? 2 : -2) * std::numbers::pi);
  const Values parts = from_half ? Values{spectrum.real} : Values{spectrum.real, spectrum.imaginary};
  return convert(move_axis(stack(parts, -1), -2, axis), c.input(0).dtype());
}

constexpr OpDefinition kFourierOps[] = {
    {"dft", "x length? axis?", "inverse=0 onesided=0",
     "The Fourier transform along the axis, by default −2; the last holds real and perhaps imaginary parts. "
     "A `onesided` spectrum is the first half of a real signal's",
     lower_dft},
};

}  // namespace

OpFamily fourier_ops() { return {"Spectra", kFourierOps}; }

}  // namespace graphrun::ir
