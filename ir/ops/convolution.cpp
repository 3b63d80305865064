#include <algorithm>
#include <cmath>

#include "ir/ops/windows.h"
#include "ir/transposed_conv.h"

namespace graphrun::ir {
namespace {

Outputs lower_matmul(OpContext& c) {
  const auto operand = [&](size_t index, const char* flag) {
    return c.attributes.flag(flag) && c.input(index).rank() > 1 ? swap_axes(c.input(index), -1, -2)
                                                                : c.input(index);
  };
  return matmul(operand(0, "transpose_a"), operand(1, "transpose_b"));
}

/// The weights as [o, window..., i], from a layout such as "oi*" or "*io" in which * stands for the window.
Value arranged_weights(const OpContext& c) {
  const Value w = c.input(1);
  const std::string layout = c.attributes.text("weight_layout");
  if (!std::ranges::is_permutation(layout, std::string_view("o*i")))
    fail_unsupported("weight layout {}", quote(layout));
  if (w.rank() != c.input(0).rank())
    fail_argument("weights {} do not have the rank of the input {}", w.type(), c.input(0).type());
  const int64_t space = w.rank() - 2;
  const auto first_axis = [&](char role) {
    const auto position = static_cast<int64_t>(layout.find(role));
    return layout.find('*') < layout.find(role) ? position + space - 1 : position;
  };
  const Integers window = axis_range(first_axis('*'), first_axis('*') + space);
  return transpose(w, joined(joined({first_axis('o')}, window), {first_axis('i')}));
}

Integers window_sizes(Value w) { return {w.shape().begin() + 1, w.shape().end() - 1}; }

Value finish_conv(const OpContext& c, Value y) {
  if (c.has_input(2) && c.input(2).size() != y.dim(-1))
    fail_argument("the bias {} does not fit {} filters", c.input(2).type(), y.dim(-1));
  return from_channels_last(c, c.has_input(2) ? y + flatten(c.input(2)) : y);
}

Value convolve(const OpContext& c, Value x, Value w, int64_t groups) {
  WindowGeometry windows = window_geometry(c, x, window_sizes(w));
  if (!windows.before.followed_by(windows.after).is_static()) {
    x = pad_axes(x, axis_range(1, x.rank() - 1), windows.before, windows.after,
                 c.builder.scalar(x.dtype(), 0));
    windows.before = windows.after = Dims(x.rank() - 2, 0);
  }
  ConvSettings geometry = windows.fixed();
  geometry.groups = groups;
  return finish_conv(c, conv(x, w, geometry));
}

Outputs lower_conv(OpContext& c) {
  const Value x = to_channels_last(c, c.input(0));
  return convolve(c, x, arranged_weights(c), c.attributes.integer("groups"));
}

Outputs lower_depthwise_conv(OpContext& c) {
  const Value x = to_channels_last(c, c.input(0));
  const Value w = arranged_weights(c);
  const Shape filters = joined(joined({w.dim(0) * w.dim(-1)}, window_sizes(w)), {1});
  return convolve(c, x, reshape(move_axis(w, -1, 0), filters), w.dim(-1));
}

Outputs lower_conv_transpose(OpContext& c) {
  const Value x = to_channels_last(c, c.input(0));
  const int64_t groups = c.attributes.integer("groups");
  const Value w = transposed_conv_filters(arranged_weights(c), groups);
  const int64_t space = x.rank() - 2;
  const WindowGeometry forward = window_geometry(c, x, window_sizes(w));
  const Integers extra = c.attributes.integers("output_padding", Integers(space, 0));
  const Dims wanted = c.has_input(3) ? c.known_sizes(3) : Dims{};
  if (std::ssize(extra) != space || (c.has_input(3) && std::ssize(wanted) != space)) {
    fail_argument("the output's padding and size need {} values each", space);
  }
  element_count(extra);
  wanted.count();

  const Padding mode = padding_mode(c);
  ConvSettings geometry{Integers(space, 1), forward.dilations, Integers(space), Integers(space), groups};
  for (int64_t i = 0; i < space; ++i) {
    const Dim extent = x.extent(i + 1);
    const int64_t overhang = (w.dim(i + 1) - 1) * forward.dilations[i];
    const Dim full = (extent - 1) * forward.strides[i] + overhang + 1 + extra[i];
    Dim size =
        mode == Padding::Explicit ? full - forward.before[i] - forward.after[i] : extent * forward.strides[i];
    if (c.has_input(3)) size = wanted[i];
    const int64_t excess = (full - size).fixed();
    int64_t cut = mode == Padding::SameUpper ? excess / 2 : ceil_div(std::max<int64_t>(excess, 0), 2);
    if (mode == Padding::Explicit) cut = forward.before[i].fixed();
    geometry.before[i] = overhang - cut;
    geometry.after[i] = overhang - (excess - cut) + extra[i];
  }
  return finish_conv(c, conv_of_spread(x, w, forward.strides, geometry));
}

/// The windows of a pooling op, with their taps on trailing axes.
class Pooling {
 public:
  explicit Pooling(const OpContext& c)
      : x(to_channels_last(c, c.input(0))),
        axes_(axis_range(1, x.rank() - 1)),
        sizes_(spatial_attribute(c, "window", x.rank() - 2)),
        geometry_(window_geometry(c, x, sizes_)),
        overhang_(axes_.size(), 0),
        spares_memory_(c.device().has_memory_limit) {
    for (size_t i = 0; i < axes_.size() && c.attributes.flag("ceil_mode"); ++i) {
      // One more window fits if it starts before the trailing padding.
      const Dim padded = geometry_.before[i] + x.extent(axes_[i]) + geometry_.after[i];
      const int64_t reach = (sizes_[i] - 1) * geometry_.dilations[i] + 1;
      const Dim last_start =
          divide_up(guard_max(padded - reach, 0), geometry_.strides[i]) * geometry_.strides[i];
      if (guard_less(last_start, padded - geometry_.after[i])) overhang_[i] = last_start + reach - padded;
    }
  }

  /// `padding` fills the declared padding, and the combiner's identity what a last window hangs over.
  Value windows(Combiner combiner, Value values, Scalar padding) const {
    Builder& builder = *values.builder;
    const DType dtype = values.dtype();
    values = pad_axes(values, axes_, geometry_.before, geometry_.after, builder.scalar(dtype, padding));
    values = pad_axes(values, axes_, Integers(axes_.size(), 0), overhang_,
                      builder.scalar(dtype, identity_of(combiner, dtype)));
    return window(values, axes_, sizes_, geometry_.strides, geometry_.dilations);
  }

  Integers taps() const { return axis_range(x.rank(), 2 * x.rank() - 2); }

  Value reduce_windows(Combiner combiner, Value values, Scalar padding) const {
    return squeeze(reduce(combiner, windows(combiner, values, padding), taps()), taps());
  }

  /// The same where the padding does not count. Wide windows that overlap take one axis at a time: 26 taps
  /// for 13 x 13.
  Value reduce_windows(Combiner combiner, Value values) const {
    const Scalar identity = identity_of(combiner, values.dtype());
    const auto is_long = [&](int64_t i) { return takes_two_steps(combiner, i); };
    if (!are_separated() && std::ranges::none_of(axis_range(0, std::ssize(axes_)), is_long))
      return reduce_windows(combiner, values, identity);
    for (size_t i = 0; i < axes_.size(); ++i) {
      values = pad_axes(values, {axes_[i]}, {geometry_.before[i]}, {geometry_.after[i] + overhang_[i]},
                        x.builder->scalar(values.dtype(), identity));
      const auto reduce_along = [&](int64_t taps, int64_t stride, int64_t dilation) {
        values =
            squeeze(reduce(combiner, window(values, {axes_[i]}, {taps}, {stride}, {dilation}), {x.rank()}),
                    {x.rank()});
      };
      const int64_t run = takes_two_steps(combiner, i) ? static_cast<int64_t>(std::sqrt(sizes_[i])) : 1;
      if (run > 1) reduce_along(run + sizes_[i] % run, 1, geometry_.dilations[i]);
      reduce_along(sizes_[i] / run, geometry_.strides[i], run * geometry_.dilations[i]);
    }
    return values;
  }

  const Value x;

 private:
  /// A maximum may count an element twice, so that of a long window is one of the maxima of runs: 26 and 16
  /// taps for 251.
  bool takes_two_steps(Combiner combiner, size_t axis) const {
    constexpr int64_t kFewestTapsOnElement = 40;
    const int64_t stride = geometry_.strides[axis];
    const Dim padded = geometry_.before[axis] + x.extent(axes_[axis]) + geometry_.after[axis];
    return combiner == Combiner::Max && !spares_memory_ &&
           sizes_[axis] >= kFewestTapsOnElement * stride * stride && padded.typical() >= 2 * sizes_[axis];
  }

  bool are_separated() const {
    constexpr int64_t kFewestSeparatedTaps = 25;
    constexpr int64_t kFewestTapsOnElement = 12;
    const Dim last = geometry_.before.back() + x.extent(axes_.back()) + geometry_.after.back();
    return axes_.size() > 1 &&
           element_count(sizes_) >=
               std::max(kFewestSeparatedTaps, kFewestTapsOnElement * element_count(geometry_.strides)) &&
           (!last.is_static() || last.fixed() > sizes_.back());
  }

  Integers axes_;
  Integers sizes_;
  WindowGeometry geometry_;
  Dims overhang_;
  bool spares_memory_;
};

Outputs lower_max_pool(OpContext& c) {
  const Pooling pooling(c);
  if (c.output_count() == 1) return from_channels_last(c, pooling.reduce_windows(Combiner::Max, pooling.x));
  const Integers taps = pooling.taps();
  const Value windows = pooling.windows(Combiner::Max, pooling.x, Scalar::lowest(pooling.x.dtype()));
  const Value largest = reduce(Combiner::Max, windows, taps);
  Values results{from_channels_last(c, squeeze(largest, taps))};
  const Scalar nowhere = Scalar::highest(DType::I64);
  const Value positions = to_channels_last(c, reshape(c.builder.iota(c.input(0).count()), c.input(0).dims()));
  const Value found = select(equal(windows, largest) | is_nan(windows),
                             pooling.windows(Combiner::Min, positions, nowhere), nowhere);
  results.push_back(from_channels_last(c, squeeze(reduce(Combiner::Min, found, taps), taps)));
  return results;
}

Outputs lower_average_pool(OpContext& c) {
  const Pooling pooling(c);
  const Value x = widen(pooling.x);
  Dims one_plane = x.dims();
  one_plane.front() = one_plane.back() = 1;
  const Value counts = pooling.reduce_windows(Combiner::Sum, c.builder.full(x.dtype(), one_plane, 1),
                                              c.attributes.flag("count_padding"));
  return from_channels_last(c, convert(pooling.reduce_windows(Combiner::Sum, x) / counts, pooling.x.dtype()));
}

Outputs lower_lp_pool(OpContext& c) {
  const Pooling pooling(c);
  const double p = c.attributes.real("p");
  const Value total = pooling.reduce_windows(Combiner::Sum, binary(Primitive::Pow, abs(widen(pooling.x)), p));
  return from_channels_last(c, convert(binary(Primitive::Pow, total, 1 / p), pooling.x.dtype()));
}

constexpr OpDefinition kConvolutionOps[] = {
    {"matmul", "a b", "transpose_a=0 transpose_b=0", "NumPy's matmul", lower_matmul},
    {"conv", "x weights bias?",
     "channels_last=0 strides dilations padding=explicit pads weight_layout=oi* groups=1",
     "Cross-correlation over 1 to 3 axes. `padding` may be `same_upper`, `same_lower`, `causal` or "
     "`same_cropping` (which may be negative); `pads` lists all amounts before, then all after. In the "
     "layout, * is the window",
     lower_conv},
    {"depthwise_conv", "x weights bias?",
     "channels_last=0 strides dilations padding=explicit pads weight_layout=*io",
     "Each input channel i by itself, with o filters: output channel i·o + j", lower_depthwise_conv},
    {"conv_transpose", "x weights bias? output_size?",
     "channels_last=0 strides dilations padding=explicit pads weight_layout=io* groups=1 output_padding",
     "The gradient of conv with respect to its input; the `same` modes give stride times the size",
     lower_conv_transpose},
    {"max_pool", "x", "window channels_last=0 strides dilations padding=explicit pads ceil_mode=0",
     "The largest of each window, padding aside; then its first position in the flattened x, as i64",
     lower_max_pool},
    {"average_pool", "x",
     "window channels_last=0 strides dilations padding=explicit pads ceil_mode=0 count_padding=0",
     "The mean of each window", lower_average_pool},
    {"lp_pool", "x", "window channels_last=0 strides dilations padding=explicit pads ceil_mode=0 p=2",
     "The p-norm of each window", lower_lp_pool},
};

}  // namespace

OpFamily convolution_ops() { return {"Products, convolution and pooling", kConvolutionOps}; }

}  // namespace graphrun::ir
