// Integer products are taken in f64, which is exact for them and has fast kernels.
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
  return n.g.op("quantize", inputs, quantization_attributes(n));
}

Results translate_dynamic_quantize(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var x = n.input(0);
  const Var below = relu(-apply("reduce_min", x));
  const Var span = relu(apply("reduce_max", x)) + below;
  const Var scale = g.op("select", {cast(span, DType::Bool), span / 255, g.scalar_like(x, 1)});
  const Var zero_point = g.op("quantize", {below, scale});
  return Vars{g.op("quantize", {x, scale, zero_point}), scale, zero_point};
}

Var vector_as_column(Var values) {
  if (!values) return values;
  GraphBuilder& g = *values.builder;
  const Var rank = apply("rank_of", values);
  return g.if_else(
      g.op("equal", {rank, g.scalar_like(rank, 1)}), [&] { return Vars{expand_dims(values, {1})}; },
      [&] { return Vars{values}; })[0];
}

Var for_each_filter(Var values, Var like, int64_t axis) {
  return values ? values.builder->op("along_axis", {values, like}, {{"axis", axis}}) : values;
}

Var centred(Var x, Var zero_point) {
  return zero_point ? cast(x, DType::F64) - cast(zero_point, DType::F64) : cast(x, DType::F64);
}

/// A vector is taken as one row on the left and one column on the right, so that parameters broadcast
/// as they should. Those of `a` that come as a vector have one value for each row.
Var centred_matmul(Var a, Var a_zero, Var b, Var b_zero) {
  const Var left = a.builder->op("broadcast", {a, a.builder->integers({1, 1})});
  return matmul(centred(left, vector_as_column(a_zero)), centred(vector_as_column(b), b_zero));
}

/// Drops the axes that centred_matmul gave to vectors.
Var shaped_as_product(Var result, Var a, Var b) {
  return a.builder->op("reshape", {result, shape_of(matmul(cast(a, DType::F32), cast(b, DType::F32)))});
}

Var centred_conv(NodeContext& n, Var x_zero, Var w, Var w_zero, Var bias) {
  return n.g.op("conv",
                {centred(n.input(0), x_zero), centred(w, for_each_filter(w_zero, w, 0)),
                 bias ? cast(bias, DType::F64) : bias},
                conv_attributes(n));
}

Var wrapped_to_i32(Var total) { return cast(cast(total, DType::I64), DType::I32); }

Var requantized(const NodeContext& n, Var total, Var a_scale, Var b_scale) {
  const Var factor = widen(a_scale) * widen(b_scale) / widen(n.input(6));
  return n.g.op("quantize", {cast_like(total, factor) * factor, n.g.scalar_like(factor, 1), n.input(7)});
}

Results translate_quantized_matmul(NodeContext& n) {
  const Var total = centred_matmul(n.input(0), n.input(2), n.input(3), n.input(5));
  return shaped_as_product(requantized(n, total, vector_as_column(n.input(1)), n.input(4)), n.input(0),
                           n.input(3));
}

Results translate_quantized_conv(NodeContext& n) {
  const Var total = centred_conv(n, n.input(2), n.input(3), n.input(5), n.optional_input(8));
  return requantized(n, total, n.input(1), for_each_filter(n.input(4), total, 1));
}

constexpr Translation kQuantizationTranslations[] = {
    {"QuantizeLinear", translate_quantize},
    {"DequantizeLinear",
     [](NodeContext& n) -> Results { return n.g.op("dequantize", n.inputs(), quantization_attributes(n)); }},
    {"DynamicQuantizeLinear", translate_dynamic_quantize},
    {"MatMulInteger",
     [](NodeContext& n) -> Results {
       const Var total = centred_matmul(n.input(0), n.optional_input(2), n.input(1), n.optional_input(3));
       return shaped_as_product(wrapped_to_i32(total), n.input(0), n.input(1));
     }},
    {"ConvInteger",
     [](NodeContext& n) -> Results {
       return wrapped_to_i32(centred_conv(n, n.optional_input(2), n.input(1), n.optional_input(3), {}));
     }},
    {"QLinearMatMul", translate_quantized_matmul},
    {"QLinearConv", translate_quantized_conv},
};

}  // namespace

Translations quantization_translations() { return kQuantizationTranslations; }

}  // namespace graphrun::onnx
