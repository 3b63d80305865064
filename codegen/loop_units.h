// The body of a loop as it is for one unit of a layer's width. Only its products need the other units.
#pragma once

#include <optional>

#include "codegen/loop_rows.h"

namespace graphrun::codegen {

/// The point axis then counts units. A row of a value that is passed on, and a product's result, are a few
/// parts as long as that axis, such as the gates of an LSTM. The index of such an access, or of a Head
/// expression, is the number of its part; the phases hold their expressions once for each part.
///
/// Nothing if some expression reads what another unit has made.
std::optional<LoopRows> split_into_units(const LoopRows& rows);

}  // namespace graphrun::codegen
