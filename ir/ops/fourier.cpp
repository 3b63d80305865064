// The Fourier transform as a product with its matrix. That suits the short frames that models transform; it
// is taken in f64 because its error grows with the length, where a fast transform's grows with the logarithm.
#include <algorithm>
#include <numbers>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Outputs lower_dft(OpContext& c) {
  const Value x = convert(c.input(0), DType::F64);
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

  const int64_t used = std::min(x.dim(axis), from_half ? length / 2 + 1 : length);
  const Value from = expand_dims(c.builder.iota(used), {1});
  const Value turns = from * c.builder.iota(to_half ? length / 2 + 1 : length) % length;
  const Value angles =
      convert(c.builder.iota(length), DType::F64) * ((inverse ? 2 : -2) * std::numbers::pi) / length;
  Value gain = c.builder.scalar(DType::F64, inverse ? 1 / static_cast<double>(length) : 1);
  if (from_half) gain = select(equal(from * 2 % length, 0), gain, gain * 2);  // for the half left out
  const Value cosines = gather(unary(Primitive::Cos, angles), turns, 0) * gain;
  // Exactly 0 at half a turn, so that the last bin of a real signal is real, as the first is.
  const Value is_half_turn = equal(c.builder.iota(length) * 2, length);
  const Value sines = gather(select(is_half_turn, 0, unary(Primitive::Sin, angles)), turns, 0) * gain;

  const auto part = [&](int64_t index) {
    return move_axis(squeeze(slice_axis(slice_axis(x, axis, 0, used), -1, index, 1), {-1}), axis, -1);
  };
  Values parts{matmul(part(0), cosines), matmul(part(0), sines)};
  if (x.dim(-1) == 2) parts = {parts[0] - matmul(part(1), sines), parts[1] + matmul(part(1), cosines)};
  if (from_half) parts.pop_back();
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
