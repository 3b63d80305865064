#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/command/arguments.h"
#include "tools/command/client.h"

namespace graphrun::command {

/// Reads or generates the inputs, and chooses the outputs, as the options say. Without --output,
/// `also_wanted` join the default outputs. Notes each input that is generated or converted. A range of shapes
/// gives its largest.
Request make_request(const graphrun_model& model, const Arguments& arguments,
                     const std::vector<std::string>& also_wanted = {});

/// Whether the value of --input is a tensor itself, rather than the name of a file.
bool is_json_literal(const std::string& text);

/// "2x3", or with ranges "1..16x3"; nothing at all is a scalar.
serve::ShapeBounds parse_shape_bounds(const std::string& text);

using ShapesByInput = std::map<std::string, serve::ShapeBounds>;

/// What --shape gives.
ShapesByInput shapes_in(const Graph& graph, const Arguments& arguments);

/// The values that an input is given if the user gives none.
Tensor generate_input(const std::string& name, const TensorType& type);

/// Whether values in `stored` may stand for ones in `wanted`. JSON, and NumPy by default, have only 64-bit
/// numbers, and NumPy has no bf16.
bool stands_in_for(DType stored, DType wanted);

}  // namespace graphrun::command
