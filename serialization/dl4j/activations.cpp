#include "serialization/dl4j/activations.h"

#include <cctype>
#include <numbers>
#include <utility>

#include "graph/error.h"
#include "serialization/dl4j/compose.h"

namespace graphrun::dl4j {
namespace {

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

Var clipped(Var x, double low, double high) {
  return apply_number("minimum", apply_number("maximum", x, low), high);
}

Var rational_tanh(Var x) {
  const Var u = x * (2.0 / 3);
  const Var square = u * u;
  return 1.7159 * apply("sign", u) * (1 - 1 / (1 + apply("abs", u) + square + 1.41645 * square * square));
}

/// Deeplearning4j cubes the coefficient along with x, and networks were trained with that.
Var precise_gelu(Var x) {
  const Var scaled = 0.044715 * x;
  return 0.5 * x *
         (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + scaled * scaled * scaled)));
}

}  // namespace

Activation::Activation(const Config& owner, std::string_view key)
    : name_("identity"), config_(owner.find(key)) {
  if (config_ == nullptr) return;
  constexpr std::string_view kPrefix = "Activation";
  const std::string name = config_->class_name();
  if (!name.starts_with(kPrefix)) config_->refuse_class();
  name_ = in_lower_case(name.substr(kPrefix.size()));
}

Activation::Activation(std::string enumerator) : name_(in_lower_case(std::move(enumerator))) {
  if (name_ == "leakyrelu") name_ = "relu";  // these layers give it a slope of 0
}

double Activation::setting(std::string_view key, double fallback) const {
  return config_ == nullptr ? fallback : config_->real(key, fallback);
}

std::optional<Activation::Builtin> Activation::builtin() const {
  for (const char* op : {"identity", "sigmoid", "tanh", "softmax", "softplus", "softsign", "selu", "mish"}) {
    if (name_ == op) return Builtin{op};
  }
  if (name_ == "swish") return Builtin{"silu"};
  if (name_ == "elu") return Builtin{"elu", setting("alpha", 1)};
  if (name_ == "lrelu") return Builtin{"leaky_relu", setting("alpha", 0.01)};
  if (name_ == "rrelu") return Builtin{"leaky_relu", (setting("l", 1.0 / 8) + setting("u", 1.0 / 3)) / 2};
  if (name_ == "hardsigmoid") return Builtin{"hard_sigmoid", 0.2, 0.5};
  if (name_ == "thresholdedrelu") return Builtin{"thresholded_relu", setting("theta", 1)};
  if (name_ == "relu" && setting("threshold", 0) == 0 && setting("negativeSlope", 0) == 0 &&
      (config_ == nullptr || !config_->has("max"))) {
    return Builtin{"relu"};
  }
  return std::nullopt;
}

Var Activation::general_relu(Var x) const {
  const double threshold = setting("threshold", 0);
  const double slope = setting("negativeSlope", 0);
  const Var below = slope == 0 ? x.builder->scalar_like(x, 0) : (x - threshold) * slope;
  const Var y = x.builder->op("select", {apply_number("less", x, threshold), below, x});
  return config_->has("max") ? apply_number("minimum", y, config_->real("max")) : y;
}

Var Activation::operator()(Var x) const {
  if (const std::optional<Builtin> known = builtin()) {
    if (known->op == "identity") return x;
    if (known->op == "elu" || known->op == "leaky_relu")
      return apply(known->op, x, {{"alpha", known->alpha}});
    if (known->op == "thresholded_relu") return apply(known->op, x, {{"threshold", known->alpha}});
    return apply(known->op, x);
  }
  if (name_ == "relu") return general_relu(x);
  if (name_ == "relu6") return clipped(x, 0, 6);
  if (name_ == "hardtanh") return clipped(x, -1, 1);
  if (name_ == "cube") return x * x * x;
  if (name_ == "rectifiedtanh") return relu(tanh(x));
  if (name_ == "rationaltanh") return rational_tanh(x);
  if (name_ == "gelu")
    return config_ != nullptr && config_->flag("precise") ? precise_gelu(x) : x * sigmoid(1.702 * x);
  if (config_ != nullptr) config_->refuse_class();
  fail_unsupported("the activation {} is not supported", quote(name_));
}

}  // namespace graphrun::dl4j
