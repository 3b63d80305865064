#include "ir/ops/windows.h"

#include <algorithm>

namespace graphrun::ir {
namespace {

/// Keeps every product of a size, a stride and a dilation far from overflow.
constexpr int64_t kLargestWindowSetting = 1 << 20;

}  // namespace

Value to_channels_last(const OpContext& c, Value x) {
  if (x.rank() < 3) fail_argument("the input needs batch, channel and spatial axes, but is {}", x.type());
  return c.attributes.flag("channels_last") ? x : move_axis(x, 1, -1);
}

Value from_channels_last(const OpContext& c, Value x) {
  return c.attributes.flag("channels_last") ? x : move_axis(x, -1, 1);
}

Integers spatial_attribute(const OpContext& c, std::string_view name, int64_t space) {
  Integers values = c.attributes.integers(name, Integers(space, 1));
  const auto is_sane = [](int64_t value) { return value >= 1 && value <= kLargestWindowSetting; };
  if (std::ssize(values) != space || !std::ranges::all_of(values, is_sane)) {
    fail_argument("{} must be {} values from 1 to {}, not {}", name, space, kLargestWindowSetting, values);
  }
  return values;
}

Padding padding_mode(const OpContext& c) {
  return static_cast<Padding>(
      c.attributes.choice("padding", {"explicit", "same_upper", "same_lower", "causal", "same_cropping"}));
}

WindowGeometry window_geometry(const OpContext& c, Value x, const Integers& sizes) {
  const int64_t space = x.rank() - 2;
  const Integers pads = c.attributes.integers("pads", Integers(2 * space, 0));
  const auto is_sane = [](int64_t value) {
    return value >= -kLargestWindowSetting && value <= kLargestWindowSetting;
  };
  if (std::ssize(sizes) != space || std::ssize(pads) != 2 * space || !std::ranges::all_of(pads, is_sane)) {
    fail_argument("a window of {} with padding {} does not fit {} spatial axes", sizes, pads, space);
  }
  WindowGeometry geometry{spatial_attribute(c, "strides", space),
                          spatial_attribute(c, "dilations", space),
                          {pads.begin(), pads.begin() + space},
                          {pads.begin() + space, pads.end()}};
  const Padding mode = padding_mode(c);
  for (int64_t i = 0; i < space && mode != Padding::Explicit; ++i) {
    const Dim extent = x.extent(i + 1);
    const int64_t stride = geometry.strides[i];
    const int64_t reach = (sizes[i] - 1) * geometry.dilations[i] + 1;
    const Dim excess = (divide_up(extent, stride) - 1) * stride + reach - extent;
    if (mode == Padding::SameCropping) {
      geometry.before[i] = guard_less(excess, 0) ? -(-excess / 2) : excess / 2;
      geometry.after[i] = guard_max(excess - geometry.before[i], 0);
      continue;
    }
    // The two orders differ in the sizes that share a plan: a reach of a stride or more never falls short.
    Dim total = reach >= stride ? guard_max(excess, 0) : guard_max(0, excess);
    if (mode == Padding::Causal) total = reach - 1;
    geometry.after[i] = mode == Padding::Causal      ? 0
                        : mode == Padding::SameUpper ? divide_up(total, 2)
                                                     : total / 2;
    geometry.before[i] = total - geometry.after[i];
  }
  return geometry;
}

Value mirrored(Value positions, const Dim& extent, bool repeats_edge) {
  const Dim period = guard_max(repeats_edge ? 2 * extent : 2 * extent - 2, 1);
  const Value phase = (positions % period + period) % period;
  return select(less(phase, extent), phase, period - (repeats_edge ? 1 : 0) - phase);
}

}  // namespace graphrun::ir
