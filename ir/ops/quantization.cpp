#include <algorithm>

#include "graph/limits.h"
#include "ir/integer_products.h"
#include "ir/ops/windows.h"
#include "ir/packed_weights.h"

namespace graphrun::ir {
namespace {

/// A scale or zero point, shaped to broadcast against x: one for all, one for each position on the axis, or
/// one for each block along it.
Value quantization_parameter(const OpContext& c, size_t input, DType dtype) {
  const Value x = c.input(0);
  const Value values = convert(c.input(input), dtype);
  const int64_t axis = c.attributes.integer("axis");
  const int64_t block = c.attributes.integer("block");
  if (values.count() == 1) return reshape(values, {});
  if (block == 0) return broadcast_to(along_axis(values, axis, x.rank()), x.dims());
  if (block < 0 || block > limits::kElements || values.rank() != x.rank() ||
      !unify(values.extent(axis), divide_up(x.extent(axis), block)))
    fail_argument("{} does not hold a value for each block of {} in {}", c.input(input).type(), block,
                  x.type());
  if (values.extent(axis) == 1) return broadcast_to(values, x.dims());
  return broadcast_to(slice_axis(repeat_axis(values, axis, block, true), axis, 0, x.extent(axis)), x.dims());
}

Outputs lower_quantize(OpContext& c) {
  const DType to = c.attributes.dtype("to", c.has_input(2) ? c.input(2).dtype() : DType::U8);
  const DType precision = c.input(1).dtype();
  if (!is_integer(to)) fail_argument("it cannot give {}", to);
  const Value steps =
      widen(round_even(convert(c.input(0), precision) / quantization_parameter(c, 1, precision)));
  return convert(c.has_input(2) ? steps + quantization_parameter(c, 2, steps.dtype()) : steps, to);
}

Outputs lower_dequantize(OpContext& c) {
  const DType to = c.attributes.dtype("to", c.input(1).dtype());
  Value steps = convert(c.input(0), compute_dtype(to));
  if (c.has_input(2)) steps = steps - quantization_parameter(c, 2, steps.dtype());
  return convert(steps * quantization_parameter(c, 1, steps.dtype()), to);
}

Outputs lower_unpack_nibbles(OpContext& c) {
  const Value codes = unpack_nibbles(c.input(0), c.attributes.flag("signed"));
  if (!c.has_input(1)) return codes;
  const Dims dims = c.known_sizes(1);
  return reshape(codes.count() == dims.count() + 1 ? slice_axis(flatten(codes), 0, 0, dims.count()) : codes,
                 dims);
}

/// A single zero point comes as a scalar, whatever its rank.
Offset with_zero_point(const OpContext& c, Value codes, size_t input) {
  if (!c.has_input(input)) return {codes, c.builder.scalar(codes.dtype(), 0)};
  return {codes, c.input(input).count() == 1 ? reshape(c.input(input), {}) : c.input(input)};
}

Outputs lower_integer_matmul(OpContext& c) {
  Offset a = with_zero_point(c, c.input(0), 2);
  Offset b = with_zero_point(c, c.input(1), 3);
  if (a.zero.rank() == 1) a.zero = expand_dims(a.zero, {1});
  Integers added;
  if (a.codes.rank() == 1) {
    a.codes = expand_dims(a.codes, {0});
    added.push_back(-2);
  }
  if (b.codes.rank() == 1) {
    b.codes = expand_dims(b.codes, {1});
    added.push_back(-1);
  }
  return squeeze(integer_matmul(a, b), added);
}

Outputs lower_integer_conv(OpContext& c) {
  Offset x = with_zero_point(c, to_channels_last(c, c.input(0)), 3);
  const Offset w = with_zero_point(c, move_axis(c.input(1), 1, -1), 4);
  if (w.codes.rank() != x.codes.rank() || x.zero.rank() != 0 || x.zero.dtype() != x.codes.dtype())
    fail_argument("the weights {} and the zero point {} do not fit {}", c.input(1).type(), x.zero.type(),
                  c.input(0).type());
  const Integers space = axis_range(1, x.codes.rank() - 1);
  WindowGeometry windows = window_geometry(c, x.codes, permuted(w.codes.shape(), space));
  x.codes = pad_axes(x.codes, space, windows.before, windows.after, x.zero);
  windows.before = windows.after = Dims(space.size(), 0);
  ConvSettings geometry = windows.fixed();
  geometry.groups = c.attributes.integer("groups");
  const Value total = integer_conv(x, w, geometry);
  return from_channels_last(c, c.has_input(2) ? total + reshape(c.input(2), {total.extent(-1)}) : total);
}

Outputs lower_packed_matmul(OpContext& c) {
  const Value x = c.input(0);
  const PackedSettings settings{.bits = c.attributes.integer("bits"),
                                .block = c.attributes.integer("block"),
                                .has_table = c.has_input(4) ? 1 : 0,
                                .rounds_x = c.attributes.flag("round_x") ? 1 : 0};
  if ((settings.bits != 4 && settings.bits != 8) || settings.block < 1 || settings.block > limits::kElements)
    fail_argument("there are no blocks of {} codes of {} bits", settings.block, settings.bits);
  if (!is_float(x.dtype()) || (c.has_input(3) && c.has_input(4)))
    fail_argument("it takes floats, and zero points or a table but not both");
  const Shape blocks{c.input(1).dim(0), ceil_div(x.dim(-1), settings.block)};
  Values weights{
      reshape(c.input(1), {blocks[0], Dims{blocks[1], settings.block}.count() * settings.bits / 8}),
      reshape(c.input(2), blocks)};
  if (c.has_input(3) && c.input(3).size() != element_count(blocks) && settings.bits == 4) {
    const Value pairs = reshape(c.input(3), {blocks[0], ceil_div(blocks[1], 2)});
    weights.push_back(slice_axis(unpack_nibbles(pairs), 1, 0, blocks[1]));
  } else if (c.has_input(3)) {
    weights.push_back(reshape(c.input(3), blocks));
  } else if (c.has_input(4)) {
    weights.push_back(c.input(4));
  }
  return packed_matmul(x, weights, settings);
}

constexpr OpDefinition kQuantizationOps[] = {
    {"quantize", "x scale zero?", "axis=1 block=0 to",
     "round(x / scale) + zero, saturated, by default to the dtype of `zero` or u8. Parameters are one for "
     "all, one for each position on the axis, or one for each block along it",
     lower_quantize},
    {"dequantize", "x scale zero?", "axis=1 block=0 to",
     "(x − zero)·scale, by default in the dtype of the scale", lower_dequantize},
    {"unpack_nibbles", "bytes shape?", "signed=0",
     "Two codes for each u8 on the last axis, the low half first, as u8 or i8. A shape may drop the last "
     "code",
     lower_unpack_nibbles},
    {"integer_matmul", "a b a_zero? b_zero?", "",
     "(a − a_zero)·(b − b_zero) of u8 or i8, exactly, as i32. Zero points may differ for each row of a and "
     "each column of b",
     lower_integer_matmul},
    {"integer_conv", "x weights bias? x_zero? weights_zero?",
     "channels_last=0 strides dilations padding=explicit pads groups=1",
     "Likewise `conv`, with weights [out, in, window…] and an i32 bias. The padding holds x_zero",
     lower_integer_conv},
    {"packed_matmul", "x codes scales zeros? table?", "bits=4 block=32 round_x=0",
     "x by the transpose of weights that stay packed. Each row of u8 codes is whole blocks, and a weight is "
     "scale·(code − zero) or scale·table[code]. Zero points default to the middle code, and may be packed "
     "too. "
     "`round_x` allows x to be rounded to 8 bits",
     lower_packed_matmul},
};

}  // namespace

OpFamily quantization_ops() { return {"Quantisation", kQuantizationOps}; }

}  // namespace graphrun::ir
