// The fused norms, activations and products of ONNX Runtime's optimisers. Each is taken apart, since fusion
// puts it together again.
#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

constexpr double kTransformerEpsilon = 1e-12;

Var fast_gelu(Var x) { return apply("gelu", x, {{"form", "tanh"}}); }

Attributes transformer_epsilon(NodeContext& n) {
  return {{"epsilon", n.real("epsilon", kTransformerEpsilon)}};
}

Results translate_skip_layer_norm(NodeContext& n) {
  const Var sum = plus_optional(n.input(0), n.optional_input(4)) + n.input(1);
  const Vars norm =
      n.g.op_with_outputs("layer_norm", 3, {sum, n.input(2), n.optional_input(3)}, transformer_epsilon(n));
  return Vars{norm[0], cast(norm[1], DType::F32), cast(norm[2], DType::F32), sum};
}

Results translate_skip_rms_norm(NodeContext& n) {
  if (n.has_output(1) || n.has_output(2)) fail_unsupported("the outputs 'mean' and 'inv_std_var'");
  const Var sum = plus_optional(n.input(0), n.optional_input(3)) + n.input(1);
  return Vars{n.g.op("rms_norm", {sum, n.input(2)}, transformer_epsilon(n)), {}, {}, sum};
}

Results translate_embed_layer_norm(NodeContext& n) {
  enum : uint8_t {
    kIds,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kGain,
    kBias,
    kMask,
    kPositions
  };
  GraphBuilder& g = n.g;
  n.accept("mask_index_type");  // says whether anything reads the second output
  const Var ids = n.input(kIds);
  const Var positions =
      n.optional_input(kPositions) ? n.input(kPositions) : count_up_to(size_of_axis(ids, 1));
  Var sum = g.op("gather", {n.input(kWordTable), ids}) + g.op("gather", {n.input(kPositionTable), positions});
  if (n.optional_input(kSegments)) sum = sum + g.op("gather", {n.input(kSegmentTable), n.input(kSegments)});
  const Var mask = n.optional_input(kMask);
  const Var is_token =
      mask ? g.op("equal", {mask, g.scalar_like(mask, 1)}) : apply("full_like", ids, {{"value", 0.0}});
  return Vars{g.op("layer_norm", {sum, n.input(kGain), n.input(kBias)}, transformer_epsilon(n)),
              reduce_sum(cast(is_token, DType::I32), {1}), sum};
}

/// Its tables, gain and bias are inputs 2 to 6. Their scales are inputs 8 to 12, and their zero points
/// follow.
Results translate_quantized_embed_layer_norm(NodeContext& n) {
  Vars inputs{n.input(0), n.optional_input(1)};
  for (size_t codes = 2; codes <= 6; ++codes) {
    inputs.push_back(n.optional_input(codes)
                         ? n.g.op("dequantize", {n.input(codes), n.input(codes + 6), n.input(codes + 11)})
                         : Var{});
  }
  inputs.push_back(n.optional_input(7));
  return n.translated_as("EmbedLayerNormalization", inputs, "com.microsoft");
}

Results translate_quick_gelu(NodeContext& n) {
  const Var x = widen(n.input(0));
  return cast_like(x * sigmoid(x * n.real("alpha", 1.702)), n.input(0));
}

Results translate_fused_matmul(NodeContext& n) {
  // The first axis of such an operand is its rows.
  const auto operand = [&](size_t index, const char* flag) {
    return n.flag(flag) ? move_axis(n.input(index), 0, -2) : n.input(index);
  };
  const Var product = n.g.op("matmul", {operand(0, "transBatchA"), operand(1, "transBatchB")},
                             n.forwarded("transA=transpose_a transB=transpose_b"));
  return n.real("alpha", 1) == 1 ? product : product * n.real("alpha");
}

/// The op that the attribute `activation` names, with its parameters in the order of that op's attributes.
Var activated(NodeContext& n, Var x, const Reals& parameters) {
  const std::string op = n.choice("activation", {{"", "identity"},
                                                 {"Relu", "relu"},
                                                 {"Tanh", "tanh"},
                                                 {"Sigmoid", "sigmoid"},
                                                 {"Softplus", "softplus"},
                                                 {"Softsign", "softsign"},
                                                 {"Elu", "elu"},
                                                 {"LeakyRelu", "leaky_relu"},
                                                 {"HardSigmoid", "hard_sigmoid"},
                                                 {"Clip", "clip"}});
  if (op == "clip") {
    if (parameters.size() != 2) fail_argument("its Clip needs two bounds");
    return n.g.op(op, {x, n.g.scalar_like(x, parameters[0]), n.g.scalar_like(x, parameters[1])});
  }
  Attributes attributes;
  const size_t taken = op == "hard_sigmoid" ? 2 : op == "elu" || op == "leaky_relu" ? 1 : 0;
  if (parameters.size() > taken) fail_unsupported("{} parameters of {}", parameters.size(), quote(op));
  for (size_t i = 0; i < parameters.size(); ++i) attributes.set({i == 0 ? "alpha" : "beta", parameters[i]});
  return apply(op, x, attributes);
}

Results translate_fused_conv(NodeContext& n) {
  const Var y = n.translated_as("Conv", {n.input(0), n.input(1), n.optional_input(2)})[0];
  return activated(n, plus_optional(y, n.optional_input(3)), n.reals("activation_params"));
}

Results translate_fused_gemm(NodeContext& n) {
  Reals parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (!n.has(name)) break;
    parameters.push_back(n.real(name));
  }
  return activated(n, n.translated_as("Gemm", n.inputs())[0], parameters);
}

constexpr Translation kMicrosoftLayerTranslations[] = {
    {"SkipLayerNormalization", translate_skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", translate_skip_rms_norm},
    {"EmbedLayerNormalization", translate_embed_layer_norm},
    {"QEmbedLayerNormalization", translate_quantized_embed_layer_norm},

    {"Gelu", "gelu"},
    {"BiasGelu", [](NodeContext& n) -> Results { return apply("gelu", n.input(0) + n.input(1)); }},
    {"FastGelu",
     [](NodeContext& n) -> Results { return fast_gelu(plus_optional(n.input(0), n.optional_input(1))); }},
    {"GemmFastGelu",
     [](NodeContext& n) -> Results {
       return fast_gelu(plus_optional(matmul(n.input(0), n.input(1)), n.optional_input(2)));
     }},
    {"QuickGelu", translate_quick_gelu},
    {"BiasAdd", "add"},

    {"FusedMatMul", translate_fused_matmul},
    {"FusedConv", translate_fused_conv},
    {"FusedGemm", translate_fused_gemm},
};

}  // namespace

Translations microsoft_layer_translations() { return kMicrosoftLayerTranslations; }

}  // namespace graphrun::onnx
