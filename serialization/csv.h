// Tables of numbers as text; see "CSV files" in docs/command-line.md.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/tensor.h"

namespace graphrun {

/// [rows, columns] from UTF-8 text: in i64 if every cell is written as an integer, else in f64. Fails, naming
/// the line and the cell, on what is no number or could be read in two ways.
Tensor parse_csv(std::string_view text);

/// A header, and a line for each position of axis 0, with the tensors side by side and flattened.
std::string to_csv(const std::vector<NamedTensor>& tensors, const char* separator = ",");

}  // namespace graphrun
