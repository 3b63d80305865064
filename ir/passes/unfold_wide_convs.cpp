// The gradient of a convolution's weights is itself a convolution, whose window is a whole image and whose
// channels are the examples. A CPU reads that where it lies. A GPU is faster with the windows written out
// (im2col) and a library's matmul: on an H100, by 10% of a step of ResNet-50 and by 15% of one of LeNet.
//
//   conv x[20,18,18,64], w[50,14,14,64] : [20,5,5,50]   =>   matmul w'[50,12544], windows[12544,500]
#include <utility>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

// The channels go first in the depth, which undoes the gradient's transposes of both operands.
Value as_matmul_of_windows(Value convolution) {
  const auto& settings = convolution.definition().as<ConvSettings>();
  const Value x = swap_axes(convolution.operand(0), 0, -1);
  const Value w = swap_axes(convolution.operand(1), 0, -1);
  const Integers axes = axis_range(1, x.rank() - 1);
  const Value padded = pad_axes(x, axes, settings.before, settings.after, x.builder->scalar(x.dtype(), 0));
  const Value windows =
      window(padded, axes, permuted(convolution.shape(), axes), settings.dilations, settings.strides);
  const int64_t depth = w.size() / w.dim(-1);
  Value patches = windows;
  for (const int64_t axis : axes) {  // rounding may leave more positions than the window has taps
    patches = slice_axis(patches, axis, 0, w.dim(axis));
  }
  patches = reshape(move_axis(patches, x.rank() - 1, -1), {depth, convolution.size() / w.dim(-1)});
  Shape swapped = convolution.shape();
  std::swap(swapped.front(), swapped.back());
  return swap_axes(reshape(matmul(swap_axes(reshape(w, {depth, w.dim(-1)}), 0, 1), patches), swapped), 0, -1);
}

}  // namespace

Function unfold_wide_convs(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    if (!value.is(Primitive::Conv) || value.definition().as<ConvSettings>().groups != 1) return Value{};
    const Value w = value.operand(1);
    if (value.builder->is_constant(w) || !value.operand(0).has_static_shape() || !w.has_static_shape() ||
        value.size() == 0 || w.size() == 0)
      return Value{};
    const int64_t taps = w.size() / w.dim(0) / w.dim(-1);
    const int64_t positions = value.size() / value.dim(0) / value.dim(-1);
    return taps > positions ? as_matmul_of_windows(value) : Value{};
  });
}

}  // namespace graphrun::ir
