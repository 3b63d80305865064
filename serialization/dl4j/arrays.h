// ND4J's binary form of arrays, as in coefficients.bin and normalizer.bin. All of it is big-endian.
#pragma once

#include <string>
#include <string_view>

#include "serialization/bytes.h"

namespace graphrun::dl4j {

/// As DataOutput.writeUTF writes it.
std::string_view read_java_text(ByteReader& reader);

/// The elements of an array without its shape.
Tensor read_buffer(ByteReader& reader);

/// An array whose elements are still the file's bytes.
struct ArrayBytes {
  TensorType type;
  Integers strides;  // in elements; not checked
  SharedBytes elements;
};

ArrayBytes read_array_bytes(ByteReader& reader);

/// A floating-point vector as Nd4j.write stores it.
std::string vector_bytes(const Tensor& vector);

/// The elements of a floating-point vector, whatever unit axes surround it.
Tensor read_vector(ByteReader& reader);

/// "FLOAT" and the like.
DType dtype_named(std::string_view name);

}  // namespace graphrun::dl4j
