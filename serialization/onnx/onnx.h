// ONNX models and tensors; see docs/onnx.md.
#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"
#include "serialization/bytes.h"

namespace graphrun {

/// Protocol buffers have no signature, so these go by the fields that they find.
bool is_onnx_model(const SharedBytes& bytes);
bool is_onnx_tensor(const SharedBytes& bytes);

/// External data is looked for in the folder of `origin`, and refused without one.
Graph read_onnx_model(const SharedBytes& bytes, const std::filesystem::path& origin);

Tensor parse_onnx_tensor(const SharedBytes& bytes);

/// The ops that are translated, as Markdown.
std::string onnx_op_reference();

}  // namespace graphrun
