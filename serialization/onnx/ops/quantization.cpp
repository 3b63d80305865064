#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Attributes quantization_attributes(NodeContext& n) {
  Attributes attributes = n.forwarded("axis block_size=block");
  if (n.integer("output_dtype", 0) != 0) attributes.set({"to", n.dtype("output_dtype")});
  return attributes;
}

Results translate_quantize(NodeContext& n) {
  n.accept("saturate");  // concerns only the 8-bit floats
  Vars inputs{n.input(0), n.input(1), n.optional_input(2)};
  if (n.integer("precision", 0) != 0) inputs[1] = cast(inputs[1], n.dtype("precision"));
  const Var codes = n.g.op("quantize", inputs, quantization_attributes(n));
  const std::optional<DType> narrow = n.four_bit_dtype(2);
  if (!narrow) return codes;
  const double lowest = is_signed(*narrow) ? -8 : 0;
  return n.g.op("clip", {codes, n.g.scalar_like(codes, lowest), n.g.scalar_like(codes, lowest + 15)});
}

Results translate_dequantize(NodeContext& n) {
  for (const size_t input : {0, 2}) n.four_bit_dtype(input);  // the formula is the same
  return n.g.op("dequantize", n.inputs(), quantization_attributes(n));
}

Results translate_dynamic_quantize(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var x = n.input(0);
  // By rows first, which have a fixed length where the others vary, and which the kernel before may hold.
  const auto extreme = [&](const char* op) {
    return apply(op, g.op(op, {expand_dims(x, {0}), g.integers({-1})}));
  };
  const Var below = relu(-extreme("reduce_min"));
  const Var span = relu(extreme("reduce_max")) + below;
  const Var scale = g.op("select", {cast(span, DType::Bool), span / 255, g.scalar_like(x, 1)});
  const Var zero_point = g.op("quantize", {below, scale});
  return Vars{g.op("quantize", {x, scale, zero_point}), scale, zero_point};
}

/// So that it adds no axis to the product of two vectors.
Var scalar_if_single(Var x) {
  GraphBuilder& g = *x.builder;
  const Var is_single = g.op("equal", {apply("size_of", x), g.constant(Tensor::scalar(DType::I64, 1))});
  return g.if_else(is_single, [&] { return Vars{as_scalar(x)}; }, [&] { return Vars{x}; })[0];
}

/// Sums in steps of `unit` as codes of the scale and the zero point that are inputs 6 and 7.
Var requantized(const NodeContext& n, Var total, Var unit) {
  const Var factor = unit / widen(scalar_if_single(n.input(6)));
  return n.g.op("quantize", {cast_like(total, factor) * factor, n.g.scalar_like(factor, 1), n.input(7)});
}

Results translate_quantized_matmul(NodeContext& n) {
  const Var total = n.g.op("integer_matmul", {n.input(0), n.input(3), n.input(2), n.input(5)});
  const Var for_each_row = scalar_if_single(n.input(1));
  const Var has_columns = n.g.op("greater", {apply("rank_of", n.input(3)), n.number(1)});
  const Var is_vector = n.g.op("equal", {apply("rank_of", for_each_row), n.number(1)});
  const Var column = n.g.if_else(
      n.g.op("and", {has_columns, is_vector}), [&] { return Vars{expand_dims(for_each_row, {1})}; },
      [&] { return Vars{for_each_row}; })[0];
  return requantized(n, total, widen(column) * widen(scalar_if_single(n.input(4))));
}

Results translate_quantized_conv(NodeContext& n) {
  const Var total =
      n.g.op("integer_conv", {n.input(0), n.input(3), n.optional_input(8), n.input(2), n.input(5)},
             conv_attributes(n));
  return requantized(n, total,
                     widen(n.input(1)) * widen(n.g.op("along_axis", {n.input(4), total}, {{"axis", 1}})));
}

constexpr Translation kQuantizationTranslations[] = {
    {"QuantizeLinear", translate_quantize},
    {"DequantizeLinear", translate_dequantize},
    {"DynamicQuantizeLinear", translate_dynamic_quantize},
    {"MatMulInteger", "integer_matmul"},
    {"ConvInteger",
     [](NodeContext& n) -> Results {
       return n.g.op("integer_conv", {n.input(0), n.input(1), {}, n.optional_input(2), n.optional_input(3)},
                     conv_attributes(n));
     }},
    {"QLinearMatMul", translate_quantized_matmul},
    {"QLinearConv", translate_quantized_conv},
};

}  // namespace

Translations quantization_translations() { return kQuantizationTranslations; }

}  // namespace graphrun::onnx
