// A gradient cannot pass through the host, which is where lists normally live. In a region that takes one,
// `while` loops are unrolled, and their lists exist only while they are lowered.
#pragma once

#include <optional>
#include <variant>

#include "ir/builder.h"
#include "ir/ops/op.h"

namespace graphrun::ir {

/// An element that was never written is null.
using UnrolledList = Values;
using TensorOrList = std::variant<Value, UnrolledList>;

/// `inputs` are the node's, with a null in place of the list. Nothing if only the host can carry the op out,
/// as when a position depends on data.
std::optional<TensorOrList> lower_list_op(Control op, Builder& builder, UnrolledList list, Values inputs);

}  // namespace graphrun::ir
