// Once layouts are assigned, what an axis stands for no longer matters. A transpose that moves only unit axes
// becomes a reshape, and a convolution that mixes only channels becomes a matmul.
//
//   %2 = conv %x, %w : f32[1,7,7,64]      =>      %2 = matmul reshape(%x), transpose(%w) : f32[49,64]
//                                                 %3 = reshape %2 : f32[1,7,7,64]
#include "ir/axes.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

Value pointwise_conv_as_matmul(Value value) {
  const auto& settings = value.definition().as<ConvSettings>();
  const Value x = value.operand(0);
  const Value w = value.operand(1);
  const Integers no_padding(x.rank() - 2, 0);
  if (w.size() != w.dim(0) * w.dim(-1) || settings.groups != 1 || settings.before != no_padding ||
      settings.after != no_padding) {
    return {};
  }
  Dims sampled = value.dims();
  sampled.back() = x.dim(-1);
  const Value pixels = slice(x, Integers(x.rank(), 0), sampled, joined(joined({1}, settings.strides), {1}));
  return matmul(pixels, transpose(reshape(w, {w.dim(0), w.dim(-1)}), {1, 0}));
}

}  // namespace

Function forget_layouts(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    if (value.is(Primitive::Transpose) && keeps_memory_order(value.operand(0).dims(), value.settings().axes))
      return reshape(value.operand(0), value.dims());
    return value.is(Primitive::Conv) ? pointwise_conv_as_matmul(value) : Value{};
  });
}

}  // namespace graphrun::ir
