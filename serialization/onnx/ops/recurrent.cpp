#include <algorithm>
#include <cctype>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

struct GateActivation {
  std::string_view theirs;
  const char* ours;
  std::optional<double> alpha = {};  // the default, if it takes one
  std::optional<double> beta = {};
};

constexpr GateActivation kGateActivations[] = {
    {"Relu", "relu"},
    {"Tanh", "tanh"},
    {"Sigmoid", "sigmoid"},
    {"Softsign", "softsign"},
    {"Softplus", "softplus"},
    {"Affine", "affine", 1, 0},
    {"ScaledTanh", "scaled_tanh", 1, 1},
    {"LeakyRelu", "leaky_relu", 0.01},
    {"ThresholdedRelu", "thresholded_relu", 1},
    {"HardSigmoid", "hard_sigmoid", 0.2, 0.5},
    {"Elu", "elu", 1},
};

/// ONNX lists parameters only for the activations that take them; ours have a place for each.
void add_activations(NodeContext& n, size_t per_direction, Attributes& attributes) {
  Reals given_alphas = n.reals("activation_alpha");
  Reals given_betas = n.reals("activation_beta");
  const auto take = [](Reals& given, std::optional<double> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const double first = given.front();
    given.erase(given.begin());
    return first;
  };
  Texts listed = n.texts("activations");
  if (listed.empty()) return;
  // The schema's own default lists them for two directions, and some tools write it out for one.
  if (listed.size() == 2 * per_direction && n.text("direction", "") != "bidirectional")
    listed.resize(per_direction);
  if (listed.size() > 2 * per_direction) fail_argument("it has {} activations", listed.size());
  Texts names;
  Reals alphas;
  Reals betas;
  for (const std::string& name : listed) {
    const auto* found = std::ranges::find_if(kGateActivations, [&](const GateActivation& known) {
      const auto lower = [](unsigned char letter) { return std::tolower(letter); };
      return std::ranges::equal(known.theirs, name, {}, lower, lower);
    });
    if (found == std::end(kGateActivations)) fail_unsupported("activation {}", quote(name));
    names.emplace_back(found->ours);
    alphas.push_back(take(given_alphas, found->alpha));
    betas.push_back(take(given_betas, found->beta));
  }
  attributes.set({"activations", names});
  attributes.set({"alphas", alphas});
  attributes.set({"betas", betas});
}

Vars recurrent_layer(NodeContext& n, const std::string& op, Attributes attributes) {
  n.accept("hidden_size");  // the weights have it
  add_activations(n, op == "rnn" ? 1 : op == "gru" ? 2 : 3, attributes);
  if (n.has("clip")) attributes.set({"clip", n.real("clip")});
  attributes.set(
      {"direction",
       n.choice("direction", {{"forward", "forward"}, {"reverse", "backward"}, {"bidirectional", "both"}})});
  const bool batch_first = n.flag("layout");
  const auto batch_second = [&](Var x) { return x && batch_first ? move_axis(x, 0, 1) : x; };

  Vars biases(2);  // of the input, and of the state
  if (n.optional_input(3)) biases = n.g.op_with_outputs("split", 2, {n.input(3)}, {{"axis", 1}});
  const bool keeps_biases_apart = attributes.flag("reset_after");
  Vars inputs{batch_second(n.input(0)),
              move_axis(n.input(1), 1, 2),
              move_axis(n.input(2), 1, 2),
              biases[0] && !keeps_biases_apart ? biases[0] + biases[1] : biases[0],
              n.optional_input(4),
              {},
              batch_second(n.optional_input(5))};
  if (keeps_biases_apart) inputs.push_back(biases[1]);
  if (op == "lstm") inputs.insert(inputs.end(), {batch_second(n.optional_input(6)), n.optional_input(7)});

  Vars results = n.g.op_with_outputs(op, n.output_count(), inputs, attributes);
  // ONNX does not say what state an empty sequence leaves. ONNX Runtime gives zeros.
  for (size_t i = 1; i < results.size() && n.optional_input(4); ++i) {
    const Var has_steps = expand_dims(cast(n.input(4), DType::Bool), {1});
    results[i] = n.g.op("select", {has_steps, results[i], n.g.scalar_like(results[i], 0)});
  }
  for (size_t i = 0; i < results.size() && batch_first; ++i)
    results[i] = move_axis(results[i], i == 0 ? 2 : 1, 0);
  return results;
}

constexpr Translation kRecurrentTranslations[] = {
    {"RNN", [](NodeContext& n) -> Results { return recurrent_layer(n, "rnn", {}); }},
    {"GRU",
     [](NodeContext& n) -> Results {
       return recurrent_layer(n, "gru", {{"gates", "urg"}, {"reset_after", n.flag("linear_before_reset")}});
     }},
    {"LSTM", [](NodeContext& n) -> Results { return lstm_layer(n); }},
};

}  // namespace

Vars lstm_layer(NodeContext& n, Attributes attributes) {
  attributes.set({"gates", "iofg"});
  attributes.set({"coupled", n.flag("input_forget")});
  return recurrent_layer(n, "lstm", std::move(attributes));
}

Translations recurrent_translations() { return kRecurrentTranslations; }

}  // namespace graphrun::onnx
