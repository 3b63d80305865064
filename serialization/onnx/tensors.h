#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "serialization/bytes.h"
#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// Fails with Unsupported for strings, complex numbers and types of fewer than 16 bits that we lack.
DType dtype_from_onnx(int64_t element_type);

/// The dtype that holds the elements of int4 or uint4; nothing for other types.
std::optional<DType> four_bit_dtype(int64_t element_type);

/// Makes tensors that share the file which holds their elements: the model, or one in its folder.
class TensorLoader {
 public:
  TensorLoader(SharedBytes model, std::filesystem::path origin)
      : model_(std::move(model)), origin_(std::move(origin)) {}

  /// The message must come from the model's bytes.
  Tensor load(const TensorMessage& message);

  /// Leaves raw data where it lies, which within a protocol buffer is mostly unaligned.
  Tensor load_unaligned(const TensorMessage& message);

  /// The u8 that hold a tensor of 4 bits. They keep its rows, unless those have an odd length.
  Tensor load_nibbles(TensorMessage message);

 private:
  SharedBytes external_bytes(const TensorMessage& message, uint64_t size);
  SharedBytes map_beside_model(std::string_view location) const;

  SharedBytes model_;
  std::filesystem::path origin_;
  std::map<std::string_view, SharedBytes> files_;
};

}  // namespace graphrun::onnx
