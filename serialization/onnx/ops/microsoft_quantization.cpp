// The ops that ONNX Runtime's quantisers write. Those on 8-bit activations mean "dequantise, compute,
// quantise", and are built so; only their products are taken in integers.
#include <numeric>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// The codes that are this input, with the scale and the zero point that follow it.
Var dequantized_input(const NodeContext& n, size_t first) {
  return n.g.op("dequantize", {n.input(first), n.input(first + 1), n.optional_input(first + 2)});
}

/// With the scale that is this input, and the zero point after it, or else in the dtype of the first input.
Var quantized_output(const NodeContext& n, Var y, size_t scale) {
  const Var zero = n.optional_input(scale + 1);
  return n.g.op("quantize", {y, n.input(scale), zero ? zero : n.g.scalar_like(n.input(0), 0)});
}

Var as_float_op(NodeContext& n, std::string_view op) {
  const bool channels_last = n.flag("channels_last");
  const Var x = dequantized_input(n, 0);
  const Var y = n.translated_as(op, {channels_last ? move_axis(x, -1, 1) : x})[0];
  return quantized_output(n, channels_last ? move_axis(y, 1, -1) : y, 3);
}

Var as_float_binary(const NodeContext& n, const char* op) {
  return quantized_output(n, n.g.op(op, {dequantized_input(n, 0), dequantized_input(n, 3)}), 6);
}

Results translate_quantized_softmax(NodeContext& n) {
  const Attributes axes{{"axis", n.integer("axis", -1)}, {"trailing", n.integer("opset") < 13}};
  return quantized_output(n, apply("softmax", dequantized_input(n, 0), axes), 3);
}

Results translate_quantized_concat(NodeContext& n) {
  Vars pieces;
  for (size_t first = 2; first < n.inputs().size(); first += 3) pieces.push_back(dequantized_input(n, first));
  return quantized_output(n, n.g.op("concat", pieces, {{"axis", n.integer("axis")}}), 0);
}

Results translate_quantized_where(NodeContext& n) {
  return quantized_output(n, n.g.op("select", {n.input(0), dequantized_input(n, 1), dequantized_input(n, 4)}),
                          7);
}

Results translate_channels_last_conv(NodeContext& n) {
  if (!n.flag("channels_last")) return n.translated_as("QLinearConv", n.inputs());
  const Var x = move_axis(n.input(0), -1, 1);
  Vars inputs = n.inputs();
  inputs[0] = x;
  return move_axis(n.translated_as("QLinearConv", inputs)[0], 1, -1);
}

Results translate_quantized_gemm(NodeContext& n) {
  const auto operand = [&](size_t index, const char* flag) {
    return n.flag(flag) ? transpose(n.input(index), {1, 0}) : n.input(index);
  };
  const Var total =
      n.g.op("integer_matmul", {operand(0, "transA"), operand(3, "transB"), n.input(2), n.input(5)});
  const Var unit = n.input(1) * n.input(4) * n.real("alpha", 1);
  const Var sums = cast(plus_optional(total, n.optional_input(6)), DType::F32);
  if (!n.optional_input(7)) return sums * unit;
  const Var zero = n.optional_input(8) ? n.input(8) : n.g.scalar_like(n.input(0), 0);
  return n.g.op("quantize", {sums * (unit / n.input(7)), n.g.scalar_like(unit, 1), zero});
}

Var scaled_product(const Vars& codes_and_zeros, Var a_scale, Var b_scale, Var bias) {
  const Var total = cast(a_scale.builder->op("integer_matmul", codes_and_zeros), DType::F32);
  return plus_optional(cast_like(total * (widen(a_scale) * widen(b_scale)), b_scale), bias);
}

Results translate_matmul_to_float(NodeContext& n) {
  return scaled_product({n.input(0), n.input(1), n.optional_input(4), n.optional_input(5)}, n.input(2),
                        n.input(3), n.optional_input(6));
}

Results translate_dynamic_matmul(NodeContext& n) {
  const Vars a = n.translated_as("DynamicQuantizeLinear", {n.input(0)});
  return scaled_product({a[0], n.input(1), a[2], n.optional_input(3)}, a[1], n.input(2), n.optional_input(4));
}

/// The inputs and the state stay floats, which is nearer to the layer that was quantised.
Results translate_dynamic_lstm(NodeContext& n) {
  const auto weights = [&](size_t codes, size_t scales) {
    const auto for_each_column = [&](size_t input) {
      return n.g.op(
          "reshape",
          {n.input(input), n.g.op("stack", {size_of_axis(n.input(codes), 0), n.number(1), n.number(-1)})});
    };
    const Var steps = cast(n.input(codes), DType::F32) - cast(for_each_column(scales + 1), DType::F32);
    return move_axis(steps * for_each_column(scales), 1, 2);
  };
  Vars inputs{n.input(0), weights(1, 8), weights(2, 10)};
  for (size_t index = 3; index < 8; ++index) inputs.push_back(n.optional_input(index));
  const auto layer = [](NodeContext& node) -> Results { return lstm_layer(node, {{"round_factors", true}}); };
  return n.translated_by({"LSTM", layer}, inputs);
}

int64_t size_attribute(NodeContext& n, const char* name, std::optional<int64_t> fallback = {}) {
  const int64_t size = n.integer(name, fallback);
  if (size < 1 || size > INT32_MAX) fail_argument("{} is {}", name, size);
  return size;
}

int64_t code_bits(NodeContext& n) {
  const int64_t bits = n.integer("bits", 4);
  if (bits != 4 && bits != 8) fail_unsupported("codes of {} bits", bits);
  return bits;
}

/// x, which must have the depth that the node states.
Var checked_depth(NodeContext& n) {
  const Var fits = n.g.op("equal", {size_of_axis(n.input(0), -1), n.number(size_attribute(n, "K"))});
  return n.g.op("assert", {fits, n.input(0)}, {{"message", "the last axis of A does not have the size K"}});
}

Results translate_matmul_nbits(NodeContext& n) {
  constexpr int64_t kAccuracyOfInt8 = 4;
  n.refuse_inputs(6);
  if (n.optional_input(4)) fail_unsupported("input 'g_idx'");
  if (n.integer("weight_prepacked", 0) != 0) fail_unsupported("attribute 'weight_prepacked'");
  const Var codes = reshape(n.input(1), {size_attribute(n, "N"), -1});
  const Var product = n.g.op("packed_matmul", {checked_depth(n), codes, n.input(2), n.optional_input(3)},
                             {{"bits", code_bits(n)},
                              {"block", size_attribute(n, "block_size")},
                              {"round_x", n.integer("accuracy_level", 0) == kAccuracyOfInt8}});
  return plus_optional(product, n.optional_input(5));
}

/// The sixteen values of bitsandbytes' FP4, and of its NF4, which are quantiles of a normal distribution.
Tensor bitsandbytes_table(int64_t kind) {
  if (kind == 0) {
    std::vector<float> values{0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 1 / 2.F, 1 / 6.F, 1 / 4.F};
    for (size_t i = 0; i < 8; ++i) values.push_back(-values[i]);
    return Tensor::of<float>({16}, values);
  }
  if (kind != 1) fail_unsupported("quant_type {}", kind);
  return Tensor::of<float>(
      {16}, {-1, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F, -0.28444138169288635F,
             -0.18477343022823334F, -0.09105003625154495F, 0, 0.07958029955625534F, 0.16093020141124725F,
             0.24611230194568634F, 0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F,
             0.7229568362236023F, 1});
}

/// Its blocks run on from one row into the next, so they are cut into pieces that do not.
Results translate_matmul_bnb4(NodeContext& n) {
  GraphBuilder& g = n.g;
  n.accept("training_mode");
  if (!n.flag("transB", true)) fail_unsupported("attribute 'transB'");
  const int64_t depth = size_attribute(n, "K");
  const int64_t columns = size_attribute(n, "N");
  const int64_t block = size_attribute(n, "block_size");
  if (depth % 2 != 0) fail_unsupported("an odd K");
  const int64_t piece = std::gcd(depth, block);
  const Var scales =
      slice_axis(g.op("repeat", {n.input(2), g.integers({block / piece})}), 0, 0, depth / piece * columns);
  const Var bytes = reshape(n.input(1), {columns, depth / 2});
  const Var four = g.scalar_like(bytes, 4);
  const Var low_first = g.op("or", {g.op("shift_right", {bytes, four}), g.op("shift_left", {bytes, four})});
  return g.op(
      "packed_matmul",
      {checked_depth(n), low_first, scales, {}, g.constant(bitsandbytes_table(n.integer("quant_type")))},
      {{"bits", 4}, {"block", piece}});
}

/// Codes and zero points of 4 bits come as such, or in pairs as u8. Only for u8 is the default zero point not
/// 0.
Results translate_gather_blocks(NodeContext& n) {
  GraphBuilder& g = n.g;
  const int64_t bits = code_bits(n);
  const Var scales = n.input(2);
  Var codes = n.input(0);
  Var zeros = n.optional_input(3);
  n.four_bit_dtype(3);
  if (!n.four_bit_dtype(0)) {
    if (bits == 4) codes = apply("unpack_nibbles", codes);
    if (!zeros) {
      zeros = g.scalar_like(codes, 1 << (bits - 1));
    } else if (bits == 4) {
      zeros = g.op("slice", {apply("unpack_nibbles", zeros), g.integers({0}),
                             slice_axis(shape_of(scales), 0, -1), g.integers({-1})});
    }
  }
  const Var table =
      g.op("dequantize", {codes, scales, zeros},
           {{"axis", n.integer("quantize_axis", 1)}, {"block", size_attribute(n, "block_size", 128)}});
  return g.op("gather", {table, n.input(1)}, {{"axis", n.integer("gather_axis", 0)}});
}

constexpr Translation kMicrosoftQuantizationTranslations[] = {
    {"QuantizeLinear", [](NodeContext& n) { return n.translated_as("QuantizeLinear", n.inputs()); }},
    {"DequantizeLinear", [](NodeContext& n) { return n.translated_as("DequantizeLinear", n.inputs()); }},

    {"QLinearAdd", [](NodeContext& n) -> Results { return as_float_binary(n, "add"); }},
    {"QLinearMul", [](NodeContext& n) -> Results { return as_float_binary(n, "mul"); }},
    {"QLinearSigmoid", [](NodeContext& n) -> Results { return as_float_op(n, "Sigmoid"); }},
    {"QLinearLeakyRelu", [](NodeContext& n) -> Results { return as_float_op(n, "LeakyRelu"); }},
    {"QLinearAveragePool", [](NodeContext& n) -> Results { return as_float_op(n, "AveragePool"); }},
    {"QLinearGlobalAveragePool",
     [](NodeContext& n) -> Results { return as_float_op(n, "GlobalAveragePool"); }},
    {"QLinearReduceMean", [](NodeContext& n) -> Results { return as_float_op(n, "ReduceMean"); }},
    {"QLinearSoftmax", translate_quantized_softmax},
    {"QLinearConcat", translate_quantized_concat},
    {"QLinearWhere", translate_quantized_where},

    {"QLinearConv", translate_channels_last_conv},
    {"QGemm", translate_quantized_gemm},
    {"MatMulIntegerToFloat", translate_matmul_to_float},
    {"DynamicQuantizeMatMul", translate_dynamic_matmul},
    {"DynamicQuantizeLSTM", translate_dynamic_lstm},

    {"MatMulNBits", translate_matmul_nbits},
    {"MatMulBnb4", translate_matmul_bnb4},
    {"GatherBlockQuantized", translate_gather_blocks},
};

}  // namespace

Translations microsoft_quantization_translations() { return kMicrosoftQuantizationTranslations; }

}  // namespace graphrun::onnx
