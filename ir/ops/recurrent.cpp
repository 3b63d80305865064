// Recurrent layers, as loops over time. The product with the inputs is taken once for all steps.
#include <algorithm>
#include <iterator>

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

/// One direction of a recurrent node, or both at once: its share of the inputs and attributes.
class RecurrentPass {
 public:
  /// As the index. Values then have a leading axis for the directions.
  static constexpr int64_t kBoth = -1;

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
      first_activation_ = takes_both() ? 0 : index * roles;
    } else if (activations_.size() != roles) {
      fail_argument("it takes {} activations, for all directions or for each", roles);
    }
  }

  static int64_t count(const OpContext& c) { return direction(c) == 2 ? 2 : 1; }

  /// Whether the directions differ in nothing but their inputs.
  static bool are_alike(const OpContext& c, size_t roles) {
    const auto repeats = [&](const auto& list) {
      return list.size() <= roles || std::equal(list.begin() + roles, list.end(), list.begin());
    };
    return repeats(c.attributes.texts("activations")) && repeats(c.attributes.reals("alphas", {})) &&
           repeats(c.attributes.reals("betas", {}));
  }

  bool is_backward() const { return direction(c_) == 1 || index_ == 1; }
  bool takes_both() const { return index_ == kBoth; }

  /// Of a pass that takes both.
  RecurrentPass only(int64_t index) const {
    RecurrentPass one = *this;
    one.index_ = index;
    return one;
  }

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
    if (takes_both()) return shape.size() == 1 ? expand_dims(all, {1}) : all;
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

bool rounds_factors(const OpContext& c) { return c.attributes.integer("round_factors", 0) != 0; }

/// If the node asks, x in 256 even steps over 0 and its range along `axes`. A pass makes a product of bytes
/// from that form.
Value as_factor(const OpContext& c, Value x, const Integers& axes) {
  if (!rounds_factors(c)) return x;
  const Value wide = widen(x);
  const auto extreme = [&](Combiner which) {
    return reduce(which, reduce(which, wide, {axes.back()}), axes);
  };
  const auto to_byte = [&](Value steps) { return convert(convert(steps, DType::U8), wide.dtype()); };
  const Value below = maximum(-extreme(Combiner::Min), 0);
  const Value span = maximum(extreme(Combiner::Max), 0) + below;
  const Value scale = select(equal(span, 0), 1, span / 255);
  const Value zero = to_byte(round_even(below / scale));
  return convert((to_byte(round_even(wide / scale) + zero) - zero) * scale, x.dtype());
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
  const Value sums = projected + project_state(as_factor(c, state.back(), {1}), p.recurrent_weights());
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

/// A GPU may run the loop of such a layer as one kernel, so only a few turns are faster unrolled.
constexpr int64_t kWidestResidentLayer = 256;
constexpr int64_t kWeightOfResidentTurn = 8;

/// The loop of one pass. If that takes both directions, the second is given its series in reverse.
class RecurrentSweep {
 public:
  RecurrentSweep(RecurrentPass pass, const RecurrentCell& cell)
      : pass_(std::move(pass)), c_(pass_.context()), cell_(cell), x_(c_.input(kSeries)) {}

  /// The outputs of all steps, then the last state.
  Values run() const {
    const Loop loop{.series = series(),
                    .state = initial_state(),
                    .is_backward = pass_.is_backward(),
                    .weight = pass_.width() <= kWidestResidentLayer ? kWeightOfResidentTurn : 1};
    const Values ends = c_.repeat(
        loop, [&](const Values& parts, const Values& state) { return step(stacked(parts), state); });
    const Value outputs = ends.back();
    Values results{pass_.takes_both() ? mirrored_second(outputs) : outputs};
    for (size_t k = 0; k < cell_.state_count; ++k) results.push_back(convert(ends[k], x_.dtype()));
    return results;
  }

 private:
  /// Of [time, directions, ...].
  static Value mirrored_second(Value both) {
    return concat({slice_axis(both, 1, 0, 1), reverse(slice_axis(both, 1, 1, 1), {0})}, 1);
  }

  Values series_of(const RecurrentPass& direction) const {
    const auto in_order = [&](Value steps) {
      return pass_.takes_both() && direction.is_backward() ? reverse(steps, {0}) : steps;
    };
    const Dim steps = x_.extent(0);
    const Dim batch = x_.extent(1);
    Value projected = matmul(as_factor(c_, in_order(x_), {0, 1, 2}),
                             direction.operand(kWeights, {x_.dim(2), pass_.columns()}));
    if (c_.has_input(kBias)) projected = projected + direction.operand(kBias, {pass_.columns()});
    Values all{projected};
    if (c_.has_input(kMask)) all.push_back(in_order(reshape(c_.input(kMask), {steps, batch, 1})));
    if (c_.has_input(kLengths)) {
      const Value lengths = convert(reshape(c_.input(kLengths), {batch, 1}), DType::I64);
      all.push_back(in_order(less(along_axis(c_.builder.iota(steps), 0, 3), lengths)));
    }
    return all;
  }

  /// Each direction has its own, since stacking whole series would copy them.
  Values series() const {
    if (!pass_.takes_both()) return series_of(pass_);
    Values all = series_of(pass_.only(0));
    std::ranges::copy(series_of(pass_.only(1)), std::back_inserter(all));
    return all;
  }

  Values stacked(const Values& parts) const {
    if (!pass_.takes_both()) return parts;
    Values pairs;
    for (size_t i = 0; i < parts.size() / 2; ++i)
      pairs.push_back(stack({parts[i], parts[parts.size() / 2 + i]}, 0));
    return pairs;
  }

  Values initial_state() const {
    const Dims shape{x_.extent(1), pass_.width()};
    const Value zeros =
        c_.builder.full(x_.dtype(), pass_.takes_both() ? Dims{2}.followed_by(shape) : shape, 0);
    Values state;
    for (size_t input = kFirstState; input < kFirstState + cell_.state_count; ++input)
      state.push_back(widen(c_.has_input(input) ? pass_.operand(input, shape) : zeros));
    if (carries_narrow()) state.push_back(convert(state[0], x_.dtype()));
    return state;
  }

  /// The next state, and then the output.
  Values step(const Values& parts, Values state) const {
    if (!carries_narrow()) state.push_back(state[0]);
    Values next = cell_.step(pass_, widen(parts[0]), state);
    for (size_t k = 0; k < next.size() && c_.has_input(kMask); ++k)
      next[k] = next[k] * convert(parts[1], next[k].dtype());
    Value output = next[0];
    if (c_.has_input(kLengths)) {
      const Value running = parts.back();
      output = select(running, next[0], 0);
      for (size_t k = 0; k < next.size(); ++k) next[k] = select(running, next[k], state[k]);
    }
    if (carries_narrow()) next.push_back(convert(next[0], x_.dtype()));
    next.push_back(convert(output, x_.dtype()));
    return next;
  }

  /// Narrowed by the step that makes it, h needs no kernel of its own.
  bool carries_narrow() const { return is_half(x_.dtype()); }

  RecurrentPass pass_;
  const OpContext& c_;
  const RecurrentCell& cell_;
  Value x_;
};

/// Taking two directions at once halves a GPU's launches. A CPU then alternates between their weights, which
/// may not fit its cache together; that matters only while each weight serves few rows.
bool takes_both_at_once(const OpContext& c, const RecurrentCell& cell) {
  constexpr int64_t kFewestRows = 16;
  constexpr int64_t kWidestCachedPair = 128;
  return RecurrentPass::count(c) == 2 && RecurrentPass::are_alike(c, cell.activation_count) &&
         !rounds_factors(c) &&
         (c.device().saves_launches || c.input(kRecurrent).dim(-2) <= kWidestCachedPair ||
          guard_at_most(kFewestRows, c.input(kSeries).extent(1)));
}

Outputs lower_recurrent(const OpContext& c, const RecurrentCell& cell) {
  if (c.input(kSeries).rank() != 3)
    fail_argument("the input must be [time, batch, features], not {}", c.input(kSeries).type());
  const bool stacked = c.input(kWeights).rank() == 3;
  if (!stacked && RecurrentPass::count(c) == 2) fail_argument("two directions need weights for each");
  const auto sweep = [&](int64_t index) {
    return RecurrentSweep({c, index, cell.gates, cell.activation_count}, cell).run();
  };
  if (!stacked) return sweep(0);
  if (takes_both_at_once(c, cell)) return sweep(RecurrentPass::kBoth);
  std::vector<Values> directions;
  for (int64_t index = 0; index < RecurrentPass::count(c); ++index) directions.push_back(sweep(index));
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
     "direction=forward gates=ifgo activations=[sigmoid,tanh,tanh] alphas betas clip cell_clip coupled=0 "
     "round_factors=0",
     "Likewise, with columns for input, forget, candidate and output, and peepholes in the same order; also "
     "gives the last c. Activations are for gates, candidate and output; `coupled` makes forget 1 − input; "
     "`round_factors` rounds x and each h to 8 bits over their ranges, for the products",
     [](OpContext& c) { return lower_recurrent(c, {"ifgo", 3, 2, lstm_step}); }},
};

}  // namespace

OpFamily recurrent_ops() { return {"Recurrent layers", kRecurrentOps}; }

}  // namespace graphrun::ir
