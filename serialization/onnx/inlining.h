#pragma once

#include <cstdint>

#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// The nodes that calls of the model's local functions expand to, or one more than limits::kNodes if they
/// exceed that. A few kilobytes of functions that each call the next twice stand for billions.
int64_t count_inlined_nodes(const ModelMessage& model);

}  // namespace graphrun::onnx
