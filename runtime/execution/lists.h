#pragma once

#include <optional>
#include <span>

#include "ir/ops/op.h"
#include "runtime/execution/slot.h"

namespace graphrun {

/// A view of one position along axis 0 of a dense tensor on the device.
Slot row_of(const Slot& whole, int64_t row);

/// Carries out one of the list_* ops. Elements stay on the device, and a list is never changed in place.
Slot run_list_op(ir::Control op, std::span<const std::optional<Slot>> inputs, Stream& stream);

}  // namespace graphrun
