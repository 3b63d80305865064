#include "graph/limits.h"
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// A scale or zero point, shaped to broadcast against x: one for all, one for each position on the axis, or
/// one for each block along it.
Value quantization_parameter(const OpContext& c, size_t input, DType dtype) {
  const Value x = c.input(0);
  const Value values = convert(c.input(input), dtype);
  const int64_t axis = c.attributes.integer("axis");
  const int64_t block = c.attributes.integer("block");
  if (values.size() == 1) return reshape(values, {});
  if (block == 0) return broadcast_to(along_axis(values, axis, x.rank()), x.shape());
  if (block < 0 || block > limits::kElements || values.rank() != x.rank() ||
      values.dim(axis) != ceil_div(x.dim(axis), block))
    fail_argument("{} does not hold a value for each block of {} in {}", c.input(input).type(), block,
                  x.type());
  return broadcast_to(gather(values, c.builder.iota(x.dim(axis)) / block, axis), x.shape());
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

constexpr OpDefinition kQuantizationOps[] = {
    {"quantize", "x scale zero?", "axis=1 block=0 to",
     "round(x / scale) + zero, saturated, by default to the dtype of `zero` or u8. Parameters are one for "
     "all, one for each position on the axis, or one for each block along it",
     lower_quantize},
    {"dequantize", "x scale zero?", "axis=1 block=0 to",
     "(x − zero)·scale, by default in the dtype of the scale", lower_dequantize},
};

}  // namespace

OpFamily quantization_ops() { return {"Quantisation", kQuantizationOps}; }

}  // namespace graphrun::ir
