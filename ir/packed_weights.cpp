#include "ir/packed_weights.h"

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {
namespace {

Dims with_last_extent(Value like, const Dim& extent) {
  return like.dims().first(like.rank() - 1).followed_by({extent});
}

}  // namespace

Value unpack_nibbles(Value bytes, bool is_signed) {
  if (bytes.dtype() != DType::U8 || bytes.rank() == 0)
    fail_argument("codes come in an array of u8, not {}", bytes.type());
  const Value shifts = bytes.builder->constant(Tensor::of<uint8_t>({2}, {0, 4}));
  Value codes = binary(Primitive::ShiftRight, expand_dims(bytes, {-1}), shifts);
  codes = is_signed ? bitcast(((codes ^ 8) & 15) - 8, DType::I8) : codes & 15;
  return reshape(codes, with_last_extent(bytes, 2 * bytes.extent(-1)));
}

Value pack_nibbles(Value codes) {
  const int64_t pairs = codes.dim(-1) / 2;
  return slice_axis(codes, -1, 0, pairs, 2) |
         binary(Primitive::ShiftLeft, slice_axis(codes, -1, 1, pairs, 2), 4);
}

Value packed_matmul(Value x, const Values& weights, const PackedSettings& settings) {
  const int64_t depth = x.dim(-1);
  Value rows = reshape(x, {x.dims().first(x.rank() - 1).count(), depth});
  rows = pad_axes(rows, {1}, {0}, {round_up(depth, settings.block) - depth}, x.builder->scalar(x.dtype(), 0));
  Values operands{rows};
  operands.insert(operands.end(), weights.begin(), weights.end());
  const bool has_kernels = x.dtype() != DType::F64 && settings.block % PackedSettings::kSmallestBlock == 0;
  const Value product = has_kernels ? x.builder->add({Primitive::PackedMatMul, {}, {}, settings}, operands)
                                    : matmul_with_decoded(operands, settings);
  return reshape(product, with_last_extent(x, product.extent(1)));
}

Value decoded_weights(const Values& operands, const PackedSettings& settings) {
  const Value scales = operands[2];
  const DType dtype = compute_dtype(operands[0].dtype());
  const auto for_each_block = [&](Value values) { return expand_dims(convert(values, dtype), {2}); };
  const Value codes = reshape(settings.bits == 4 ? unpack_nibbles(operands[1]) : operands[1],
                              {scales.dim(0), scales.dim(1), settings.block});
  Value levels;
  if (settings.has_table != 0) {
    levels = gather(convert(operands[3], dtype), convert(codes, DType::I64), 0);
  } else if (operands.size() > 3) {
    levels = convert(codes, dtype) - for_each_block(operands[3]);
  } else {
    levels = convert(codes, dtype) - settings.middle_code();
  }
  return reshape(convert(levels * for_each_block(scales), operands[0].dtype()),
                 {scales.dim(0), scales.dim(1) * settings.block});
}

Value matmul_with_decoded(const Values& operands, const PackedSettings& settings) {
  return matmul(operands[0], transpose(decoded_weights(operands, settings), {1, 0}));
}

TensorType packed_matmul_type(const PackedSettings& settings, std::span<const TensorType> operands) {
  if (operands.size() < 3 || operands.size() > 4) fail_argument("it needs x, codes and scales");
  if ((settings.bits != 4 && settings.bits != 8) || settings.block < 1 ||
      settings.block > limits::kElements || settings.block % PackedSettings::kSmallestBlock != 0) {
    fail_argument("there are no blocks of {} codes of {} bits", settings.block, settings.bits);
  }
  const TensorType& x = operands[0];
  const TensorType& scales = operands[2];
  if (x.rank() != 2 || x.dtype == DType::F64 || scales.rank() != 2 || !is_float(scales.dtype) ||
      x.shape[1] % settings.block != 0 || x.shape[1] / settings.block != scales.shape[1]) {
    fail_argument("{} is not a scale for each block of {} in {}", scales, settings.block, x);
  }
  const TensorType codes{DType::U8, {scales.shape[0], x.shape[1] * settings.bits / 8}};
  if (operands[1] != codes) fail_argument("the codes are {}, not {}", operands[1], codes);
  if (settings.has_table != 0) {
    if (settings.bits != 4 || operands.back() != TensorType{DType::F32, {16}})
      fail_argument("a table is f32[16], for codes of 4 bits");
  } else if (operands.back().shape != scales.shape) {
    fail_argument("the zero points {} do not fit the scales {}", operands.back(), scales);
  }
  return {x.dtype, {x.shape[0], scales.shape[0]}};
}

}  // namespace graphrun::ir
