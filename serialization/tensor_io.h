// Tensor files. Formats are told apart by their bytes, except for CSV, and errors name the file.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "graph/tensor.h"
#include "serialization/bytes.h"

namespace graphrun {

/// One tensor from a .npy, JSON or ONNX .pb file, from a .npz that holds just one, or from a CSV file.
Tensor read_tensor(const std::filesystem::path& path);
Tensor parse_tensor(const SharedBytes& bytes);

/// By the ending .csv or .tsv, since a table has no signature.
bool names_csv_file(const std::filesystem::path& path);

/// The arrays of a .npz, in the order of the archive.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path);
std::vector<NamedTensor> parse_npz(const SharedBytes& bytes);

/// These replace the file atomically. NumPy has no bf16, so that is saved as f32, which is exact.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);
void write_csv(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);

/// A number, a bool or nested arrays of them; or {"dtype": "f32", "shape": [2, 2], "data": [1, 2, 3, 4]},
/// where only "data" is required. Without a dtype, the result is bool, i64 or u64 if that holds every element
/// as written, else f64. NaN, Infinity and -Infinity are accepted bare, as Python writes them, or in quotes.
Tensor parse_json_tensor(std::string_view text);

/// `tensor` in the dtype that a model asks for. Floats round to a float dtype; any other change of value,
/// overflow to infinity included, is an error that names the element.
Tensor convert_tensor(const Tensor& tensor, DType dtype);

}  // namespace graphrun
