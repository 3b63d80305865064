// Recurrent layers, as loops over time. The product with the inputs is taken once for all steps.
#include <algorithm>
#include <span>

#include "ir/ops/op.h"
#include "ir/ops/registry.h"

namespace graphrun::ir {
namespace {

enum RecurrentInput : size_t { kSeries, kWeights, kRecurrent, kBias, kLengths, kMask, kFirstState };

/// An attribute of an activation op that comes from the layer's `alphas` or `betas`.
struct ActivationParameter {
  std::string_view op;
  const char* attribute;
  const char* list;
};

constexpr ActivationParameter kActivationParameters[] = {
    {"leaky_relu", "alpha", "alphas"},           {"elu", "alpha", "alphas"},
    {"hard_sigmoid", "alpha", "alphas"},         {"hard_sigmoid", "beta", "betas"},
    {"thresholded_relu", "threshold", "alphas"},
};

/// One direction of a recurrent node: its share of the inputs and attributes.
class RecurrentPass {
 public:
  /// The cell has a column block for each letter of `gates`, and `roles` activations.
  RecurrentPass(const OpContext& c, int64_t index, const char* gates, size_t roles)
      : c_(c),
        index_(index),
        gates_(c.attributes.text("gates", gates)),
        activations_(c.attributes.texts("activations")),
        width_(c.input(kRecurrent).dim(-2)) {
    if (!std::ranges::is_permutation(gates_, std::string_view(gates)))
      fail_argument("gates {} are no order of {}", quote(gates_), gates);
    if (activations_.size() == roles * count(c)) {
      first_activation_ = index * roles;
    } else if (activations_.size() != roles) {
      fail_argument("it takes {} activations, for all directions or for each", roles);
    }
  }

  static int64_t count(const OpContext& c) { return direction(c) == 2 ? 2 : 1; }
  bool is_backward() const { return direction(c_) == 1 || index_ == 1; }
  const OpContext& context() const { return c_; }
  int64_t width() const { return width_; }
  int64_t columns() const { return width_ * std::ssize(gates_); }

  /// This direction's part of an input, which must have this shape.
  Value operand(size_t input, const Dims& shape) const {
    const Value all = c_.input(input);
    const bool stacked = c_.input(kWeights).rank() == 3;
    const Dims expected = stacked ? Dims{count(c_)}.followed_by(shape) : shape;
    if (!unify(all.dims(), expected))
      fail_argument("input {} is {}, but needs the shape {}", input, all.type(), expected);
    return stacked ? reshape(slice_axis(all, 0, index_, 1), shape) : all;
  }

  Value recurrent_weights() const { return operand(kRecurrent, {width_, columns()}); }

  /// The columns of one gate. Peepholes have none for the candidate.
  Value gate(Value all, char name) const {
    std::string order = gates_;
    if (all.dim(-1) != columns()) std::erase(order, 'g');
    return slice_axis(all, -1, static_cast<int64_t>(order.find(name)) * width_, width_);
  }

  Value activate(size_t role, Value x) const {
    const size_t slot = first_activation_ + role;
    const std::string& name = activations_[slot];
    const auto parameter = [&](const char* list) {
      const Reals values = c_.attributes.reals(list, {});
      if (slot >= values.size()) fail_argument("activation {} needs its entry in {}", quote(name), list);
      return values[slot];
    };
    if (name == "affine") return x * parameter("alphas") + parameter("betas");
    if (name == "scaled_tanh") return parameter("alphas") * tanh(x * parameter("betas"));
    const RegisteredOp* op = find_op(name);
    if (op == nullptr || !op->signature.is_unary() || op->lower == nullptr)
      fail_unsupported("activation {}", quote(name));
    Node node{name};
    for (const ActivationParameter& taken : kActivationParameters) {
      if (taken.op == name) node.attributes.set({taken.attribute, parameter(taken.list)});
    }
    OpContext inner = c_.nested(node, {x});
    return op->lower(inner).at(0);
  }

  Value clipped(Value x, const char* attribute = "clip") const {
    if (!c_.attributes.has(attribute)) return x;
    return clamp(x, -c_.attributes.real(attribute), c_.attributes.real(attribute));
  }

 private:
  static int direction(const OpContext& c) {
    return c.attributes.choice("direction", {"forward", "backward", "both"});
  }

  const OpContext& c_;
  int64_t index_;
  std::string gates_;
  Texts activations_;
  size_t first_activation_ = 0;
  int64_t width_;
};

/// The state is kept in the compute dtype. A step finds h once more at its end, narrowed for the product.
Value project_state(Value state, Value weights) {
  return widen(matmul(convert(state, weights.dtype()), weights));
}

Values rnn_step(const RecurrentPass& p, Value projected, const Values& state) {
  return {p.activate(0, p.clipped(projected + project_state(state.back(), p.recurrent_weights())))};
}

Values gru_step(const RecurrentPass& p, Value projected, const Values& state) {
  constexpr size_t kRecurrentBias = kFirstState + 1;
  const OpContext& c = p.context();
  const bool reset_after = c.attributes.flag("reset_after");
  const Value h = state[0];
  const auto from_state = [&](Value source, char gate) {
    const Value product = reset_after ? p.gate(project_state(source, p.recurrent_weights()), gate)
                                      : project_state(source, p.gate(p.recurrent_weights(), gate));
    if (!c.has_input(kRecurrentBias)) return product;
    return product + p.gate(widen(p.operand(kRecurrentBias, {p.columns()})), gate);
  };
  const Value reset = p.activate(0, p.clipped(p.gate(projected, 'r') + from_state(state.back(), 'r')));
  const Value update = p.activate(0, p.clipped(p.gate(projected, 'u') + from_state(state.back(), 'u')));
  const Value recalled = reset_after ? reset * from_state(state.back(), 'g') : from_state(reset * h, 'g');
  return {update * h + (1 - update) * p.activate(1, p.clipped(p.gate(projected, 'g') + recalled))};
}

Values lstm_step(const RecurrentPass& p, Value projected, const Values& state) {
  constexpr size_t kPeepholes = kFirstState + 2;
  const OpContext& c = p.context();
  const Value sums = projected + project_state(state.back(), p.recurrent_weights());
  const auto gate = [&](char name, Value cell) {
    Value total = p.gate(sums, name);
    if (c.has_input(kPeepholes))
      total = total + cell * p.gate(widen(p.operand(kPeepholes, {3 * p.width()})), name);
    return p.activate(0, p.clipped(total));
  };
  const Value input = gate('i', state[1]);
  const Value forget = c.attributes.flag("coupled") ? 1 - input : gate('f', state[1]);
  const Value cell =
      p.clipped(forget * state[1] + input * p.activate(1, p.clipped(p.gate(sums, 'g'))), "cell_clip");
  return {gate('o', cell) * p.activate(2, cell), cell};
}

struct RecurrentCell {
  const char* gates;
  size_t activation_count;
  size_t state_count;
  Values (*step)(const RecurrentPass&, Value projected, const Values& state);
};

/// One direction's share of a loop. With `is_mirrored`, it is given its series in reverse.
class RecurrentSweep {
 public:
  RecurrentSweep(RecurrentPass pass, const RecurrentCell& cell, bool is_mirrored)
      : pass_(std::move(pass)), cell_(cell), is_mirrored_(is_mirrored) {
    const OpContext& c = pass_.context();
    const Value x = in_order(c.input(kSeries));
    const Dim steps = x.extent(0);
    const Dim batch = x.extent(1);
    Value projected = matmul(x, pass_.operand(kWeights, {x.dim(2), pass_.columns()}));
    if (c.has_input(kBias)) projected = projected + pass_.operand(kBias, {pass_.columns()});
    series.push_back(projected);
    if (c.has_input(kMask)) series.push_back(in_order(reshape(c.input(kMask), {steps, batch, 1})));
    if (c.has_input(kLengths)) {
      const Value lengths = convert(reshape(c.input(kLengths), {batch, 1}), DType::I64);
      series.push_back(in_order(less(along_axis(c.builder.iota(steps), 0, 3), lengths)));
    }
    for (size_t input = kFirstState; input < kFirstState + cell.state_count; ++input) {
      initial.push_back(widen(c.has_input(input) ? pass_.operand(input, {batch, pass_.width()})
                                                 : c.builder.full(x.dtype(), {batch, pass_.width()}, 0)));
    }
    if (carries_narrow()) initial.push_back(convert(initial[0], x.dtype()));
  }

  /// The next state, and then the output.
  Values step(const Values& parts, Values state) const {
    const OpContext& c = pass_.context();
    if (!carries_narrow()) state.push_back(state[0]);
    Values next = cell_.step(pass_, widen(parts[0]), state);
    for (size_t k = 0; k < next.size() && c.has_input(kMask); ++k)
      next[k] = next[k] * convert(parts[1], next[k].dtype());
    Value output = next[0];
    if (c.has_input(kLengths)) {
      const Value running = parts.back();
      output = select(running, next[0], 0);
      for (size_t k = 0; k < next.size(); ++k) next[k] = select(running, next[k], state[k]);
    }
    if (carries_narrow()) next.push_back(convert(next[0], dtype()));
    next.push_back(convert(output, dtype()));
    return next;
  }

  /// The outputs of all steps, then the last state.
  Values results(Value outputs, const Values& last) const {
    Values all{in_order(outputs)};
    for (size_t k = 0; k < cell_.state_count; ++k) all.push_back(convert(last[k], dtype()));
    return all;
  }

  Values series;
  Values initial;

 private:
  DType dtype() const { return pass_.context().input(kSeries).dtype(); }

  /// Narrowed by the step that makes it, h needs no kernel of its own.
  bool carries_narrow() const { return is_half(dtype()); }

  Value in_order(Value steps) const { return is_mirrored_ ? reverse(steps, {0}) : steps; }

  RecurrentPass pass_;
  const RecurrentCell& cell_;
  bool is_mirrored_;
};

/// One loop for all the sweeps. Gives the results of each.
std::vector<Values> run_sweeps(const OpContext& c, const std::vector<RecurrentSweep>& sweeps,
                               bool is_backward) {
  const auto share_of = [&](size_t sweep, std::span<const Value> all) {
    const std::span share = all.subspan(sweep * all.size() / sweeps.size(), all.size() / sweeps.size());
    return Values(share.begin(), share.end());
  };
  Loop loop{.is_backward = is_backward};
  for (const RecurrentSweep& sweep : sweeps) {
    loop.series.insert(loop.series.end(), sweep.series.begin(), sweep.series.end());
    loop.state.insert(loop.state.end(), sweep.initial.begin(), sweep.initial.end());
  }
  const Values ends = c.repeat(loop, [&](const Values& parts, const Values& state) {
    Values next;
    Values outputs;
    for (size_t i = 0; i < sweeps.size(); ++i) {
      const Values own = sweeps[i].step(share_of(i, parts), share_of(i, state));
      next.insert(next.end(), own.begin(), own.end() - 1);
      outputs.push_back(own.back());
    }
    next.insert(next.end(), outputs.begin(), outputs.end());
    return next;
  });
  std::vector<Values> results;
  for (size_t i = 0; i < sweeps.size(); ++i)
    results.push_back(sweeps[i].results(ends[loop.state.size() + i],
                                        share_of(i, std::span(ends).first(loop.state.size()))));
  return results;
}

/// In one loop a GPU runs two directions side by side. A CPU then alternates between their weights, which
/// may not fit its cache together; that matters only while each weight serves few rows.
bool shares_one_loop(const OpContext& c) {
  constexpr int64_t kFewestRows = 16;
  return RecurrentPass::count(c) == 2 && guard_at_most(kFewestRows, c.input(kSeries).extent(1));
}

Outputs lower_recurrent(const OpContext& c, const RecurrentCell& cell) {
  if (c.input(kSeries).rank() != 3)
    fail_argument("the input must be [time, batch, features], not {}", c.input(kSeries).type());
  const bool stacked = c.input(kWeights).rank() == 3;
  if (!stacked && RecurrentPass::count(c) == 2) fail_argument("two directions need weights for each");
  const auto pass = [&](int64_t index) { return RecurrentPass(c, index, cell.gates, cell.activation_count); };
  std::vector<Values> directions;
  if (shares_one_loop(c)) {
    directions = run_sweeps(c, {{pass(0), cell, false}, {pass(1), cell, true}}, false);
  } else {
    for (int64_t index = 0; index < RecurrentPass::count(c); ++index)
      directions.push_back(run_sweeps(c, {{pass(index), cell, false}}, pass(index).is_backward())[0]);
  }
  if (!stacked) return directions[0];
  Values results;
  for (size_t k = 0; k <= cell.state_count; ++k) {
    Values both;
    for (const Values& direction : directions) both.push_back(direction[k]);
    results.push_back(stack(both, k == 0 ? 1 : 0));
  }
  return results;
}

constexpr OpDefinition kRecurrentOps[] = {
    {"rnn", "x weights recurrent bias? lengths? mask? h?",
     "direction=forward activations=[tanh] alphas betas clip",
     "h = act(x·weights + h·recurrent + bias) over x [time, batch, in], `backward` or `both` ways; gives "
     "[time, batch, n] and the last h. With weights [directions, in, n], as `both` needs, biases and states "
     "have that leading axis too, and the series has it second. Steps past `lengths` give 0 and keep the "
     "state; `mask` [time, batch] multiplies the state. An activation is an op of one input, `affine` or "
     "`scaled_tanh`, with parameters at its position in `alphas` and `betas`; `clip` bounds its argument",
     [](OpContext& c) { return lower_recurrent(c, {"g", 1, 1, rnn_step}); }},
    {"gru", "x weights recurrent bias? lengths? mask? h? recurrent_bias?",
     "direction=forward gates=rug activations=[sigmoid,tanh] alphas betas clip reset_after=0",
     "Likewise, with columns for reset, update and candidate in the order of `gates`; the reset applies "
     "before or after the recurrent product",
     [](OpContext& c) { return lower_recurrent(c, {"rug", 2, 1, gru_step}); }},
    {"lstm", "x weights recurrent bias? lengths? mask? h? c? peepholes?",
     "direction=forward gates=ifgo activations=[sigmoid,tanh,tanh] alphas betas clip cell_clip coupled=0",
     "Likewise, with columns for input, forget, candidate and output, and peepholes in the same order; also "
     "gives the last c. Activations are for gates, candidate and output; `coupled` makes forget 1 − input",
     [](OpContext& c) { return lower_recurrent(c, {"ifgo", 3, 2, lstm_step}); }},
};

}  // namespace

OpFamily recurrent_ops() { return {"Recurrent layers", kRecurrentOps}; }

}  // namespace graphrun::ir
