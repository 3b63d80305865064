// ONNX has no op for x[a:b] = y, so exporters write a scatter with an index for each element. As a choice
// between x and a padded y it needs no indices, and fuses with its neighbours.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// x with `updates` joined into it, or nothing unless the places are a slice within x. There are coordinates
/// for x's first axes, which broadcast to `grid`. The updates have the grid's axes, and then x's others.
Value assigned_slice(Combiner combiner, Value x, const Values& coordinates, const Dims& grid, Value updates);

}  // namespace graphrun::ir
