// JSON text, and the elements of tensors in it. JSON has no NaN or infinities, so these are written as the
// strings "NaN", "Infinity" and "-Infinity", and are read with or without the quotes.
#pragma once

#include <graphrun/graphrun.hpp>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace graphrun::serve {

using Json = nlohmann::json;

Json parse_json(std::string_view text);

/// Invalid UTF-8, which a message may quote, is replaced.
std::string json_text(const Json& value);

/// `data` is an array, flat or nested, in row-major order. Floats may round; any other change of value is
/// refused.
Tensor tensor_from_json(graphrun_dtype dtype, const Shape& shape, const Json& data);

/// Appends a flat array.
void append_json_elements(const Tensor& tensor, std::string& text);

}  // namespace graphrun::serve
