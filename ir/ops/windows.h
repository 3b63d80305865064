// The attributes that convolution and pooling share.
#pragma once

#include "ir/ops/op.h"

namespace graphrun::ir {

/// An image, series or volume as [n, space..., c], whatever the node's `channels_last` says; and back.
Value to_channels_last(const OpContext& c, Value x);
Value from_channels_last(const OpContext& c, Value x);

/// The attribute `name` with one positive value for each of `space` axes; all ones if absent.
Integers spatial_attribute(const OpContext& c, std::string_view name, int64_t space);

enum class Padding { Explicit, SameUpper, SameLower, Causal, SameCropping };
Padding padding_mode(const OpContext& c);

/// Reads `strides`, `dilations`, `padding` and `pads` for windows of these sizes over channels-last x.
struct WindowGeometry {
  Integers strides;
  Integers dilations;
  Dims before;  // with a stride, the `same` paddings depend on the input's size
  Dims after;

  ConvSettings fixed() const { return {strides, dilations, before.fixed(), after.fixed()}; }
};
WindowGeometry window_geometry(const OpContext& c, Value x, const Integers& sizes);

/// Where positions land on an axis that is continued by its mirror images, which may repeat the edge.
Value mirrored(Value positions, const Dim& extent, bool repeats_edge);

}  // namespace graphrun::ir
