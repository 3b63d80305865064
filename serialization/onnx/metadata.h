#pragma once

#include <string>
#include <vector>

#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// The JSON that docs/onnx.md describes. `inputs` are those of the graph that are not weights.
std::string metadata_of(const ModelMessage& model, const std::vector<ValueMessage>& inputs);

}  // namespace graphrun::onnx
