#include "ir/fourier.h"

#include <algorithm>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// Up to this many numbers f64 costs little, and leaves bins that should be 0 within 1e-7 of it. Most cards
/// take 64 times as long over it as over f32.
constexpr int64_t kMostWideSamples = 1 << 14;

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
  const Dims outer = x.dims().first(axis);
  const Dims inner = x.dims().first(x.rank() - 1).from(axis + 1);
  x = reshape(slice_axis(x, axis, 0, used), {outer.count(), used, inner.count(), x.dim(-1)});
  const int64_t bins = to_half ? length / 2 + 1 : length;
  const int64_t row_bytes = c.device().most_fourier_row_bytes;
  Value y = from_half ? real_signal_of(x, length, row_bytes)
                      : fourier_transform(x, length, {bins, inverse}, row_bytes);
  if (inverse && !from_half) y = y * (1 / static_cast<double>(length));
  return convert(reshape(y, outer.followed_by({bins}).followed_by(inner).followed_by({y.dim(-1)})),
                 c.input(0).dtype());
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
