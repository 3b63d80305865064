// The transpose of a convolution, which is both an op and the convolution's gradient.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// [o / groups, window..., i] as the flipped [o, window..., i / groups] of the equivalent convolution.
Value transposed_conv_filters(Value w, int64_t groups);

/// conv(x spread out by `strides`, w, geometry), where possible without the arithmetic on zeros. The
/// geometry's own strides are 1.
Value conv_of_spread(Value x, Value w, const Integers& strides, const ConvSettings& geometry);

}  // namespace graphrun::ir
