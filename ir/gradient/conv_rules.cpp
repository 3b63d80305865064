#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/transposed_conv.h"

namespace graphrun::ir {
namespace {

/// The examples become channels, and g the filters, so that no window is ever written out.
Value weight_gradient_as_conv(Value y, Value g) {
  const auto& forward = y.definition().as<ConvSettings>();
  const Value x = y.operand(0);
  const Value w = y.operand(1);
  ConvSettings backward{forward.dilations, forward.strides, forward.before, {}, 1};
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    const int64_t reach =
        (w.dim(i + 1) - 1) * forward.dilations[i] + (y.dim(i + 1) - 1) * forward.strides[i] + 1;
    backward.after.push_back(reach - forward.before[i] - x.dim(i + 1));
  }
  return swap_axes(conv(swap_axes(x, 0, -1), swap_axes(g, 0, -1), backward), 0, -1);
}

}  // namespace

Value conv_input_gradient(Value y, Value g) {
  const auto& forward = y.definition().as<ConvSettings>();
  const Value x = y.operand(0);
  const Value w = y.operand(1);
  const int64_t space = x.rank() - 2;
  Value filters = transposed_conv_filters(swap_axes(w, 0, -1), forward.groups);
  ConvSettings backward{Integers(space, 1), forward.dilations, {}, {}, forward.groups};
  for (int64_t i = 0; i < space; ++i) {
    // Zero taps that round the window up to a multiple of the stride spare the products with spread-out
    // zeros.
    const int64_t stride = forward.strides[i];
    const bool rounds_up = forward.groups == 1 && forward.dilations[i] == 1;
    const int64_t taps = rounds_up ? round_up(w.dim(i + 1), stride) : w.dim(i + 1);
    filters = pad_axes(filters, {i + 1}, {taps - w.dim(i + 1)}, {0}, y.builder->scalar(y.dtype(), 0));
    backward.before.push_back((taps - 1) * forward.dilations[i] - forward.before[i]);
    backward.after.push_back(x.dim(i + 1) + forward.before[i] - (y.dim(i + 1) - 1) * stride - 1);
  }
  return conv_of_spread(g, filters, forward.strides, backward);
}

Value conv_weight_gradient(Value y, Value g) {
  const auto& settings = y.definition().as<ConvSettings>();
  const Value x = y.operand(0);
  const Value w = y.operand(1);
  const Integers axes = axis_range(1, x.rank() - 1);
  const Integers sizes = permuted(w.shape(), axes);
  if (settings.groups == 1 && element_count(sizes) > 1) return weight_gradient_as_conv(y, g);
  const Value padded = pad_axes(x, axes, settings.before, settings.after, y.builder->scalar(x.dtype(), 0));
  const Value windows =
      move_axis(window(padded, axes, sizes, settings.strides, settings.dilations), x.rank() - 1, -1);

  const int64_t positions = y.size() / y.dim(-1);
  const int64_t taps = element_count(sizes);
  const int64_t groups = settings.groups;
  const Value inputs = reshape(windows, {positions, taps, groups, w.dim(-1)});
  const Value outputs = reshape(g, {positions, groups, w.dim(0) / groups});
  if (groups > 1 && w.dim(-1) == 1) {  // depthwise, where the products would be of vectors
    const Value by_tap = sum(inputs * expand_dims(outputs, {1}), {0});
    return reshape(move_axis(by_tap, 1, -1), w.shape());
  }
  const Value patches = reshape(move_axis(inputs, 2, 0), {groups, positions, taps * w.dim(-1)});
  return reshape(matmul(move_axis(outputs, 0, -1), patches), w.shape());
}

}  // namespace graphrun::ir
