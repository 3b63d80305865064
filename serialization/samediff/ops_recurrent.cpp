#include <string>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// The inputs are x, c, h, the weights, three peepholes and the bias. The gates are in the order i, g, f, o.
Results lstm_block_cell(OpCall& c) {
  const Var cell = c.input(1);
  const Vars z = split(matmul(concat({c.input(0), c.input(2)}, 1), c.input(3)) + c.input(7), 4, 1);
  const auto gate = [&](Var sum, size_t peephole, Var state) {
    return sigmoid(c.integers(0) != 0 ? sum + c.input(peephole) * state : sum);
  };
  c.ignore_inputs_from(4);
  const Var input = gate(z[0], 4, cell);
  const Var candidate = tanh(z[1]);
  const Var forget = gate(z[2] + c.reals(0), 5, cell);
  Var next = forget * cell + input * candidate;
  if (const double limit = c.reals(1); limit > 0)
    next = c.g.op("clip", {next, c.scalar(-limit), c.scalar(limit)});
  const Var output = gate(z[3], 6, next);
  return Vars{input, next, forget, output, candidate, tanh(next), output * tanh(next)};
}

/// The inputs are x, h, the weights of the gates and of the candidate, and their biases.
Results gru_cell(OpCall& c) {
  const Var x = c.input(0);
  const Var h = c.input(1);
  const Vars gates = split(sigmoid(matmul(concat({x, h}, 1), c.input(2)) + c.input(4)), 2, 1);
  const Var candidate = tanh(matmul(concat({x, gates[0] * h}, 1), c.input(3)) + c.input(5));
  return Vars{gates[0], gates[1], candidate, gates[1] * h + (1 - gates[1]) * candidate};
}

/// I2 to I4 choose the activations. The parameters of those that have any follow one another from T1 on.
Attributes lstm_activations(OpCall& c) {
  Texts names;
  Reals alphas;
  Reals betas;
  size_t next = 1;
  for (size_t role = 2; role <= 4; ++role) {
    const std::string& name = names.emplace_back(
        c.choice(role, {"tanh", "relu", "sigmoid", "affine", "leaky_relu", "thresholded_relu", "scaled_tanh",
                        "hard_sigmoid", "elu", "softsign", "softplus"}));
    const bool has_beta = name == "affine" || name == "scaled_tanh";
    const bool has_alpha = has_beta || name == "elu" || name.ends_with("_relu");
    alphas.push_back(has_alpha ? c.reals(next++) : 0.2);  // else only the hard sigmoid reads these
    betas.push_back(has_beta ? c.reals(next++) : 0.5);
  }
  return {{"activations", names}, {"alphas", alphas}, {"betas", betas}};
}

enum class LstmLayout { TimeFirst, BatchFirst, TimeLast, TimeThenDirection };
enum class LstmDirection { Forward, Backward, Summed, Concatenated, Stacked };

/// B0 to B4 say which optional inputs there are, and B5 to B7 which outputs.
Results lstm_layer(OpCall& c) {
  const auto layout = c.enumerator(0, LstmLayout::TimeThenDirection);
  const auto direction = c.enumerator(1, LstmDirection::Stacked);
  const int64_t time_axis = layout == LstmLayout::BatchFirst ? 1 : layout == LstmLayout::TimeLast ? 2 : 0;
  size_t next = 3;
  const Var bias = c.flags(0) ? c.input(next++) : Var{};
  const Var lengths = c.flags(1) ? c.indices(next++) : Var{};
  Vars inputs{move_axis(c.input(0), time_axis, 0), c.input(1), c.input(2), bias, lengths, {}};
  for (size_t flag = 2; flag <= 4; ++flag) inputs.push_back(c.flags(flag) ? c.input(next++) : Var{});

  Attributes attributes = lstm_activations(c);
  if (c.reals(0, 0) != 0) attributes.set({"cell_clip", c.reals(0)});
  if (direction >= LstmDirection::Summed) attributes.set({"direction", "both"});
  // Going backward alone, a length counts from the end of the series. So that is a forward pass in reverse.
  const auto in_order = [&](Var x) {
    return direction == LstmDirection::Backward ? combine("reverse", x, c.g.integers({0})) : x;
  };
  inputs[0] = in_order(inputs[0]);
  Vars all = c.g.op_with_outputs("lstm", 3, inputs, attributes);

  Var series = in_order(all[0]);
  if (direction == LstmDirection::Summed) series = reduce_sum(series, {1});
  if (direction == LstmDirection::Concatenated) series = merge_last_axes(move_axis(series, 1, 2), 2);
  all[0] = move_axis(series, 0, time_axis);
  Vars results;
  for (size_t k = 0; k < all.size(); ++k) {
    if (c.flags(5 + k)) results.push_back(all[k]);
  }
  return results;
}

constexpr OpTranslation kSequenceOps[] = {
    {"lstmLayer", 3, lstm_layer},
    {"gru", kAllInputs,
     [](OpCall& c) -> Results {
       return c.g.op("gru", {c.input(0), c.input(2), c.input(3), c.input(4), {}, {}, c.input(1)},
                     {{"reset_after", true}});
     }},
    {"lstmBlockCell", kAllInputs, lstm_block_cell},
    {"gruCell", kAllInputs, gru_cell},
};

}  // namespace

OpGroup recurrent_group() { return {"Recurrent layers", Role::Custom, kSequenceOps}; }

}  // namespace graphrun::samediff
