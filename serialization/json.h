// Writes JSON. Each function gives the text of one value, so that a tensor's elements never become a tree.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/tensor.h"

namespace graphrun::json {

using Members = std::vector<std::pair<std::string, std::string>>;

/// Invalid UTF-8 is replaced.
std::string text(std::string_view value);

/// JSON has no NaN or infinity, so these become "NaN", "Infinity" and "-Infinity", as JsonElements reads
/// them.
std::string number(double value);
std::string boolean(bool value);

std::string array(const std::vector<std::string>& values);
std::string texts(const std::vector<std::string>& values);
std::string object(const Members& members);

/// A flat array, in row-major order, with the fewest digits that read back as each element.
std::string elements(const Tensor& tensor);

/// The same at the end of `text`. It leaves out the elements that would begin past `most_bytes` of that.
void append_elements(const Tensor& tensor, std::string& text, size_t most_bytes);

}  // namespace graphrun::json
