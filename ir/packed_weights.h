// Weights that are kept as codes of 4 or 8 bits, and the plain arithmetic that a product over them stands
// for.
#pragma once

#include "ir/builder.h"

namespace graphrun::ir {

/// u8 [..., n] as [..., 2n], the low half of each byte first. Signed codes come as i8.
Value unpack_nibbles(Value bytes, bool is_signed = false);

/// The inverse, for u8 below 16 on a last axis of even length.
Value pack_nibbles(Value codes);

/// x [..., k] by the transpose of the weights that `weights` encode, which are the operands of a PackedMatMul
/// after x. The last block may reach beyond k.
Value packed_matmul(Value x, const Values& weights, const PackedSettings& settings);

/// The weights [n, k] that the operands of a PackedMatMul encode, in the dtype of x.
Value decoded_weights(const Values& operands, const PackedSettings& settings);

/// The meaning of a PackedMatMul, as an ordinary matmul.
Value matmul_with_decoded(const Values& operands, const PackedSettings& settings);

/// The type of a PackedMatMul. Fails if the operands do not suit the settings.
TensorType packed_matmul_type(const PackedSettings& settings, std::span<const TensorType> operands);

}  // namespace graphrun::ir
