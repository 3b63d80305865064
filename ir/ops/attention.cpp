// Attention is written out as products and a softmax. A pass recognises that form, wherever it came from.
#include <algorithm>
#include <cmath>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

/// [batch, time, heads · width] as [batch, heads, time, width], which passes as it is.
Value split_heads(Value x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1 || x.dim(2) % heads != 0)
    fail_argument("{} does not hold {} heads", x.type(), heads);
  return swap_axes(reshape(x, {x.extent(0), x.extent(1), heads, x.dim(2) / heads}), 1, 2);
}

/// The inverse, if the node's first input needed splitting.
Value joined_heads(const OpContext& c, Value x) {
  if (c.input(0).rank() == 4) return x;
  return reshape(swap_axes(x, 1, 2), {x.extent(0), x.extent(2), x.dim(1) * x.dim(3)});
}

/// Each head repeated for the neighbours that share it.
Value shared_among(Value x, int64_t heads) {
  if (x.dim(1) == heads) return x;
  if (x.dim(1) == 0 || heads % x.dim(1) != 0)
    fail_argument("{} heads cannot share those of {}", heads, x.type());
  return repeat_axis(x, 1, heads / x.dim(1), true);
}

double attention_scale(const OpContext& c, Value q) {
  return c.attributes.real("scale", 1 / std::sqrt(static_cast<double>(q.dim(-1))));
}

Value is_within_length(Value lengths, Value scores) {
  return less(positions_along(scores, 3), along_axis(convert(lengths, DType::I64), 0, 4));
}

/// What is added to the scores: the mask, and -inf for each key out of reach. Null if there is nothing.
Value attention_bias(const OpContext& c, Value scores) {
  enum : size_t { kMask = 3, kPastKeys = 4, kLengths = 6 };
  const Value zero = c.builder.scalar(scores.dtype(), 0);
  const Value never = c.builder.scalar(scores.dtype(), -INFINITY);
  Value bias;
  if (c.has_input(kMask)) {
    const Value mask = c.input(kMask);
    bias = mask.dtype() == DType::Bool ? select(mask, zero, never) : convert(mask, scores.dtype());
    bias = pad_axes(bias, {-1}, {0}, {guard_max(scores.extent(3) - mask.extent(-1), 0)}, never);
  }
  const auto allow_only = [&](Value allowed) { bias = select(allowed, bias ? bias : zero, never); };
  const Value key = positions_along(scores, 3);
  Value query = positions_along(scores, 2);
  if (c.has_input(kPastKeys)) query = query + c.input(kPastKeys).extent(2);
  if (c.has_input(kLengths)) {
    const Value lengths = along_axis(convert(c.input(kLengths), DType::I64), 0, 4);
    allow_only(is_within_length(c.input(kLengths), scores));
    query = query + lengths - scores.extent(2);
  }
  if (c.attributes.has("before")) allow_only(less_equal(query - key, c.attributes.integer("before")));
  if (c.attributes.has("after")) allow_only(less_equal(key - query, c.attributes.integer("after")));
  return bias;
}

Outputs lower_attention(OpContext& c) {
  const auto with_past = [&](size_t input) {
    const Value present = split_heads(c.input(input), c.attributes.integer("kv_heads", 0));
    return c.has_input(input + 3) ? concat({c.input(input + 3), present}, 2) : present;
  };
  const Value q = split_heads(c.input(0), c.attributes.integer("heads", 0));
  const Value keys = with_past(1);
  const Value values = with_past(2);
  const DType dtype = q.dtype();

  const Value products =
      widen(matmul(q, swap_axes(shared_among(keys, q.dim(1)), 2, 3))) * attention_scale(c, q);
  const double cap = c.attributes.real("softcap");
  const Value capped = cap > 0 ? tanh(products / cap) * cap : products;
  const Value bias = attention_bias(c, capped);
  // A cache may hold anything past its length, and adding -inf would not hide a NaN there.
  const Value filled = c.has_input(6) ? select(is_within_length(c.input(6), capped), capped, 0) : capped;
  const Value scores = bias ? filled + bias : filled;
  Value weights = softmax(c.attributes.flag("softmax_f64") ? convert(scores, DType::F64) : scores, -1);
  weights = convert(weights, values.dtype());
  Value y = matmul(weights, shared_among(values, q.dim(1)));
  if (bias && (c.has_input(3) || c.has_input(6) || c.attributes.has("before"))) {
    // After the product, so that the form stays the plain one.
    const Value sees_nothing = equal(reduce(Combiner::Max, bias, {-1}), -INFINITY);
    if (!c.builder.is_constant(sees_nothing) ||
        contains(c.builder.fold(sees_nothing).value().to_integers(), 1)) {
      weights = select(sees_nothing, 0, weights);
      y = select(sees_nothing, 0, y);
    }
  }
  return Values{joined_heads(c, convert(y, dtype)),
                keys,
                values,
                convert(products, dtype),
                convert(capped, dtype),
                convert(scores, dtype),
                convert(weights, dtype)};
}

Outputs lower_linear_attention(OpContext& c) {
  enum : size_t { kState = 3, kDecay = 4, kRate = 5 };
  const int64_t key_heads = c.attributes.integer("kv_heads");
  const int64_t heads = c.attributes.integer("v_heads", key_heads);  // of the state
  const int64_t output_heads = std::max(heads, c.attributes.integer("heads"));
  const auto operand = [&](size_t input, int64_t count) { return widen(split_heads(c.input(input), count)); };
  const Value q = shared_among(operand(0, c.attributes.integer("heads")), output_heads);
  const Value k = shared_among(operand(1, key_heads), heads);
  const Value v = operand(2, heads);

  const DType state_dtype = c.input(c.has_input(kState) ? int{kState} : 0).dtype();
  const Dims state_dims{q.extent(0), heads, k.dim(3), v.dim(3)};
  if (state_dims.count() == 0 && q.extent(0) != 0) fail_argument("the heads are empty");
  Loop loop{.series = {q, k, v},
            .state = {c.has_input(kState) ? reshape(convert(c.input(kState), q.dtype()), state_dims)
                                          : c.builder.full(q.dtype(), state_dims, 0)}};
  if (c.has_input(kDecay)) loop.series.push_back(operand(kDecay, heads));
  if (c.has_input(kRate)) loop.series.push_back(operand(kRate, c.input(kRate).dim(-1)));
  for (Value& series : loop.series) series = expand_dims(move_axis(series, 2, 0), {3});

  const bool keeps_states = c.output_count() > 2;
  const Values results = c.repeat(loop, [&](const Values& parts, const Values& before) {
    const Value key = parts[1];
    Value state = c.has_input(kDecay) ? before[0] * swap_axes(exp(parts[3]), 2, 3) : before[0];
    const Value update = c.has_input(kRate) ? parts.back() * (parts[2] - matmul(key, state)) : parts[2];
    state = state + swap_axes(key, 2, 3) * update;
    Values next{state, squeeze(matmul(parts[0], shared_among(state, output_heads)), {2})};
    if (keeps_states) next.push_back(state);
    return next;
  });
  const Value y = move_axis(results[1], 0, 2) * attention_scale(c, q);
  Values outputs{joined_heads(c, convert(y, c.input(0).dtype())), convert(results[0], state_dtype)};
  if (keeps_states) outputs.push_back(convert(move_axis(results[2], 0, 1), state_dtype));
  return outputs;
}

Outputs lower_rotary_embedding(OpContext& c) {
  const Value x = widen(split_heads(c.input(0), c.attributes.integer("heads", 0)));
  const int64_t width = c.attributes.integer("width", 0) == 0 ? x.dim(3) : c.attributes.integer("width");
  if (width < 0 || width > x.dim(3) || width % 2 != 0)
    fail_argument("cannot rotate {} elements of {}", width, x.type());
  const auto table = [&](size_t input) {
    const Value all = c.input(input);
    return widen(
        expand_dims(c.has_input(3) ? gather(all, checked_indices(c.input(3), all.extent(0)), 0) : all, {1}));
  };
  const bool interleaved = c.attributes.flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const Value real = slice_axis(x, 3, 0, width / 2, step);
  const Value imaginary = slice_axis(x, 3, interleaved ? 1 : width / 2, width / 2, step);
  const Values halves{table(1) * real - table(2) * imaginary, table(2) * real + table(1) * imaginary};
  const Value rotated =
      reshape(interleaved ? stack(halves, 4) : concat(halves, 3), x.dims().first(3).followed_by({width}));
  return joined_heads(
      c, convert(concat({rotated, slice_axis(x, 3, width, x.dim(3) - width)}, 3), c.input(0).dtype()));
}

constexpr OpDefinition kAttentionOps[] = {
    {"attention", "q k v mask? past_k? past_v? lengths?",
     "heads kv_heads scale softcap=0 before after softmax_f64=0",
     "softmax(scale·q·k′ + mask)·v, on [batch, heads, time, width] or [batch, time, heads·width]. A query "
     "sees keys up to `before` and `after` its own position, and gives 0 if it sees none. Further outputs: "
     "all keys, all values, and the scores when scaled, capped, masked and normalised",
     lower_attention},
    {"linear_attention", "q k v state? decay? rate?", "heads kv_heads v_heads scale",
     "At each step the state S decays by exp(decay) and gains k′·v, or k′·rate·(v − k·S); gives scale·q·S, "
     "the last state and every state",
     lower_linear_attention},
    {"rotary_embedding", "x cos sin positions?", "heads width interleaved=0",
     "Turns pairs from the first `width` elements of each head: the two halves, or neighbours",
     lower_rotary_embedding},
};

}  // namespace

OpFamily attention_ops() { return {"Attention", kAttentionOps}; }

}  // namespace graphrun::ir
