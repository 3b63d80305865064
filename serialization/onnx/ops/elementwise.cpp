#include <cmath>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// These two concern only the 8-bit floats, which are refused as dtypes.
void accept_float8_attributes(NodeContext& n) {
  n.accept("saturate");
  n.accept("round_mode");
}

Results translate_cast(NodeContext& n) {
  accept_float8_attributes(n);
  if (n.text_values.names_of(n.input(0)) == nullptr) return cast(n.input(0), n.dtype("to"));
  if (n.integer("to") != kStringType) fail_unsupported("element type string");
  return n.input(0);
}

Results translate_cast_like(NodeContext& n) {
  accept_float8_attributes(n);
  return cast_like(n.input(0), n.input(1));
}

Results translate_clip(NodeContext& n) {
  const auto bound = [&](const char* name, size_t index) {
    return n.has(name) ? n.g.scalar_like(n.input(0), n.real(name)) : as_scalar(n.optional_input(index));
  };
  return n.g.op("clip", {n.input(0), bound("min", 1), bound("max", 2)});
}

Results translate_is_inf(NodeContext& n) {
  const Var x = n.input(0);
  const bool negative = n.flag("detect_negative", true);
  const bool positive = n.flag("detect_positive", true);
  if (negative && positive) return apply("is_inf", x);
  return n.g.op("equal", {x, n.g.scalar_like(x, negative ? -INFINITY : positive ? INFINITY : NAN)});
}

Results translate_prelu(NodeContext& n) {
  if (n.opset < 7) fail_unsupported("opset {}", n.opset);  // where the slope broadcasts in another way
  return n.g.op("prelu", n.inputs());
}

Results translate_celu(NodeContext& n) {
  const Var x = widen(n.input(0));
  const double alpha = n.real("alpha", 1);
  const Var negative = n.g.op("less", {x, n.g.scalar_like(x, 0)});
  return cast_like(n.g.op("select", {negative, apply("expm1", x / alpha) * alpha, x}), n.input(0));
}

Results translate_hard_swish(NodeContext& n) {
  const Var x = widen(n.input(0));
  return cast_like(x * apply("hard_sigmoid", x, {{"alpha", 1.0 / 6}}), n.input(0));
}

Results translate_shrink(NodeContext& n) {
  const Var x = apply("widen", n.input(0), {{"integers", true}});
  const double limit = n.real("lambd", 0.5);
  const double bias = n.real("bias", 0);
  const Var above =
      n.g.op("select", {n.g.op("greater", {x, n.g.scalar_like(x, limit)}), x - bias, n.g.scalar_like(x, 0)});
  return cast_like(n.g.op("select", {n.g.op("less", {x, n.g.scalar_like(x, -limit)}), x + bias, above}),
                   n.input(0));
}

Var gelu_of(Var x, NodeContext& n) {
  return apply("gelu", x, {{"form", n.choice("approximate", {{"none", "erf"}, {"tanh", "tanh"}})}});
}

Var wide_gelu(NodeContext& n) { return gelu_of(widen(n.input(0)), n); }

Var wide_swish(NodeContext& n) {
  const Var x = widen(n.input(0));
  const double alpha = n.real("alpha", 1);
  return alpha == 1 ? apply("silu", x) : x * sigmoid(x * alpha);
}

template <Var (*kActivation)(NodeContext&)>
Results translate_gated_unit(NodeContext& n) {
  return cast_like(kActivation(n) * widen(n.input(1)), n.input(0));
}

Results translate_affine(NodeContext& n) {
  return cast_like(widen(n.input(0)) * n.real("alpha", 1) + n.real("beta", 0), n.input(0));
}

Results translate_scaled_tanh(NodeContext& n) {
  return cast_like(tanh(widen(n.input(0)) * n.real("beta")) * n.real("alpha"), n.input(0));
}

Results translate_parametric_softplus(NodeContext& n) {
  return cast_like(apply("softplus", widen(n.input(0)) * n.real("beta")) * n.real("alpha"), n.input(0));
}

constexpr Translation kElementwiseTranslations[] = {
    {"Identity", [](NodeContext& n) -> Results { return n.input(0); }},
    {"Cast", translate_cast},
    {"CastLike", translate_cast_like},
    {"BitCast",
     [](NodeContext& n) -> Results { return apply("bitcast", n.input(0), {{"to", n.dtype("to")}}); }},

    {"Add", "add"},
    {"Sum", "add"},
    {"Sub", "sub"},
    {"Mul", "mul"},
    {"Div", "div"},
    {"Pow", "pow"},
    {"Max", "maximum"},
    {"Min", "minimum"},
    {"Mean",
     [](NodeContext& n) -> Results {
       return n.g.op("add", n.inputs()) / static_cast<double>(n.inputs().size());
     }},
    {"Mod", [](NodeContext& n) -> Results { return n.g.op(n.flag("fmod") ? "rem" : "mod", n.inputs()); }},
    {"Clip", translate_clip},

    {"Abs", "abs"},
    {"Neg", "neg"},
    {"Sign", "sign"},
    {"Floor", "floor"},
    {"Ceil", "ceil"},
    {"Round", "round"},
    {"Reciprocal", "reciprocal"},
    {"Sqrt", "sqrt"},
    {"Exp", "exp"},
    {"Expm1", "expm1"},
    {"Log", "log"},
    {"Log1p", "log1p"},
    {"Erf", "erf"},
    {"Sin", "sin"},
    {"Cos", "cos"},
    {"Tan", "tan"},
    {"Asin", "asin"},
    {"Acos", "acos"},
    {"Atan", "atan"},
    {"Sinh", "sinh"},
    {"Cosh", "cosh"},
    {"Tanh", "tanh"},
    {"Asinh", "asinh"},
    {"Acosh", "acosh"},
    {"Atanh", "atanh"},

    {"Equal", "equal"},
    {"Less", "less"},
    {"LessOrEqual", "less_equal"},
    {"Greater", "greater"},
    {"GreaterOrEqual", "greater_equal"},
    {"IsNaN", "is_nan"},
    {"IsInf", translate_is_inf},
    {"Where", "select"},
    {"Not", "not"},
    {"And", "and"},
    {"Or", "or"},
    {"Xor", "xor"},
    {"BitwiseNot", "not"},
    {"BitwiseAnd", "and"},
    {"BitwiseOr", "or"},
    {"BitwiseXor", "xor"},
    {"BitShift",
     [](NodeContext& n) -> Results {
       return n.g.op(n.choice("direction", {{"LEFT", "shift_left"}, {"RIGHT", "shift_right"}}), n.inputs());
     }},

    {"Relu", "relu"},
    {"PRelu", translate_prelu},
    {"LeakyRelu", "leaky_relu", "alpha"},
    {"ThresholdedRelu", "thresholded_relu", "alpha=threshold"},
    {"Elu", "elu", "alpha"},
    {"Selu", "selu", "alpha gamma"},
    {"Celu", translate_celu},
    {"Sigmoid", "sigmoid"},
    {"HardSigmoid", "hard_sigmoid", "alpha beta"},
    {"HardSwish", translate_hard_swish},
    {"Softplus", "softplus"},
    {"Softsign", "softsign"},
    {"Mish", "mish"},
    {"Shrink", translate_shrink},
    {"Gelu", [](NodeContext& n) -> Results { return gelu_of(n.input(0), n); }},
    {"Swish", [](NodeContext& n) -> Results { return cast_like(wide_swish(n), n.input(0)); }},
    {"GeGLU", translate_gated_unit<wide_gelu>},
    {"SwiGLU", translate_gated_unit<wide_swish>},

    // These left the standard with opset 10, but converters from Core ML and Keras wrote them.
    {"Affine", translate_affine},
    {"ScaledTanh", translate_scaled_tanh},
    {"ParametricSoftplus", translate_parametric_softplus},
};

}  // namespace

Translations elementwise_translations() { return kElementwiseTranslations; }

}  // namespace graphrun::onnx
