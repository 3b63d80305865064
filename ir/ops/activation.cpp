#include <numbers>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Value widened_float(Value x) {
  if (!is_float(x.dtype())) fail_argument("it is not defined for {}", x.type());
  return widen(x);
}

/// Applies a formula in the compute dtype, so that f16 and bf16 round once and constants keep their digits.
template <Value (*kFormula)(Value, const Attributes&)>
Outputs lower_activation(OpContext& c) {
  return convert(kFormula(widened_float(c.input(0)), c.attributes), c.input(0).dtype());
}

Value leaky_relu_of(Value x, const Attributes& a) { return select(less(x, 0), x * a.real("alpha"), x); }
Value thresholded_relu_of(Value x, const Attributes& a) {
  return select(greater(x, a.real("threshold")), x, 0);
}
Value elu_of(Value x, const Attributes& a) { return select(less(x, 0), expm1(x) * a.real("alpha"), x); }

Value selu_of(Value x, const Attributes& a) {
  return a.real("gamma") * select(greater(x, 0), x, expm1(x) * a.real("alpha"));
}

/// Like the others, but its erf or tanh need be no more accurate than the model's own dtype would make it.
Outputs lower_gelu(OpContext& c) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const DType dtype = c.input(0).dtype();
  const Value x = widened_float(c.input(0));
  const Settings settings{.accuracy = is_half(dtype) ? std::optional(dtype) : std::nullopt};
  const Value gate =
      c.attributes.choice("form", {"erf", "tanh"}) == 0
          ? x.builder->add({Primitive::Erf, {}, settings}, {x * (1 / std::numbers::sqrt2)})
          : x.builder->add({Primitive::Tanh, {}, settings}, {kRootOfTwoOverPi * (x + 0.044715 * x * x * x)});
  return convert(x * 0.5 * (1 + gate), dtype);
}

Value sigmoid_of(Value x, const Attributes&) { return sigmoid(x); }
Value hard_sigmoid_of(Value x, const Attributes& a) {
  return clamp(x * a.real("alpha") + a.real("beta"), 0, 1);
}
Value silu_of(Value x, const Attributes&) { return x * sigmoid(x); }
Value softplus_of(Value x, const Attributes&) { return softplus(x); }
Value softsign_of(Value x, const Attributes&) { return x / (1 + abs(x)); }
Value mish_of(Value x, const Attributes&) { return x * tanh(softplus(x)); }

template <Value (*kNormalize)(Value, int64_t)>
Value normalized_along(Value x, const Attributes& a) {
  const int64_t axis = normalize_axis(a.integer("axis"), x.rank());
  if (!a.flag("trailing")) return kNormalize(x, axis);
  const Dims rows = x.dims().first(axis).followed_by({x.dims().from(axis).count()});
  return reshape(kNormalize(reshape(x, rows), axis), x.dims());
}

constexpr OpDefinition kActivationOps[] = {
    {"relu", "x", "", "max(x, 0)", [](OpContext& c) -> Outputs { return maximum(c.input(0), 0); }},
    {"prelu", "x slope", "", "slope·x where x < 0, else x",
     [](OpContext& c) -> Outputs {
       return select(less(c.input(0), 0), c.input(0) * c.input(1), c.input(0));
     }},
    {"leaky_relu", "x", "alpha=0.01", "alpha·x where x < 0, else x", lower_activation<leaky_relu_of>},
    {"thresholded_relu", "x", "threshold=1", "x where x > threshold, else 0",
     lower_activation<thresholded_relu_of>},
    {"elu", "x", "alpha=1", "alpha·(eˣ − 1) where x < 0, else x", lower_activation<elu_of>},
    {"selu", "x", "alpha=1.6732632423543773 gamma=1.0507009873554805", "gamma·elu(x)",
     lower_activation<selu_of>},
    {"gelu", "x", "form=erf", "GELU in its `erf` or `tanh` form", lower_gelu},
    {"sigmoid", "x", "", "1 / (1 + e⁻ˣ)", lower_activation<sigmoid_of>},
    {"hard_sigmoid", "x", "alpha=0.2 beta=0.5", "alpha·x + beta, clipped to [0, 1]",
     lower_activation<hard_sigmoid_of>},
    {"silu", "x", "", "x·sigmoid(x)", lower_activation<silu_of>},
    {"softplus", "x", "", "ln(1 + eˣ)", lower_activation<softplus_of>},
    {"softsign", "x", "", "x / (1 + abs x)", lower_activation<softsign_of>},
    {"mish", "x", "", "x·tanh(softplus x)", lower_activation<mish_of>},
    {"softmax", "x", "axis=-1 trailing=0",
     "eˣ over its sum along the axis, or over all `trailing` axes from it on",
     lower_activation<normalized_along<softmax>>},
    {"log_softmax", "x", "axis=-1 trailing=0", "Its logarithm",
     lower_activation<normalized_along<log_softmax>>},
};

}  // namespace

OpFamily activation_ops() { return {"Activations", kActivationOps}; }

}  // namespace graphrun::ir
