// Writes JSON. Each function gives the text of one value.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/tensor.h"

namespace graphrun::command::json {

using Members = std::vector<std::pair<std::string, std::string>>;

std::string text(std::string_view value);

/// JSON has no NaN or infinity, so these become "NaN", "Infinity" and "-Infinity", as --input reads them.
std::string number(double value);

std::string array(const std::vector<std::string>& values);
std::string texts(const std::vector<std::string>& values);
std::string object(const Members& members);

/// A flat array, in row-major order.
std::string elements(const Tensor& tensor);

}  // namespace graphrun::command::json
