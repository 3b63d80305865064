// ONNX Runtime's attention ops. Where its documents are silent, they do what its CPU kernels do.
#include <cmath>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// All [batch, heads, time, width].
struct Heads {
  Var queries;
  Var keys;
  Var values;
};

Var reshape_keeping(Var x, const Integers& shape) {
  return x.builder->op("reshape", {x, x.builder->integers(shape)}, {{"zero_copies", true}});
}

int64_t head_count(NodeContext& n, const char* attribute = "num_heads") {
  const int64_t heads = n.integer(attribute);
  if (heads < 1 || heads > INT32_MAX) fail_argument("{} is {}", attribute, heads);
  return heads;
}

/// From [batch, time, heads · width]. What has four axes is split already, and has had its bias.
Var split_heads(NodeContext& n, Var x, Var bias = {}) {
  const int64_t heads = head_count(n);
  return if_rank(x, 3,
                 [&] { return move_axis(reshape_keeping(plus_optional(x, bias), {0, 0, heads, -1}), 2, 1); });
}

Var joined_heads(Var x) { return reshape_keeping(move_axis(x, 1, 2), {0, 0, -1}); }

Var asserting(Var condition, Var x, const char* message) {
  return x.builder->op("assert", {condition, x}, {{"message", message}});
}

/// What a mask adds to the scores. It holds 0 for a hidden key, as [batch, keys] or [batch, queries, keys].
/// Or it is a vector: where the keys of each sequence end, and perhaps then where they start.
Var mask_as_bias(NodeContext& n, Var mask, Var scores) {
  GraphBuilder& g = n.g;
  const Var of_keys = if_rank(mask, 1, [&] {
    const Var batch = slice_axis(shape_of(scores), 0, 0, 1);
    const Var bounds = asserting(g.op("less_equal", {shape_of(mask), batch * 2}), cast(mask, DType::I64),
                                 "a mask of cumulative lengths is not supported");
    const Var padded = expand_dims(g.op("concat", {bounds, zeros(batch, bounds)}), {1});
    const Var key = count_up_to(size_of_axis(scores, 3));
    return g.op("and", {g.op("less", {key, g.op("slice", {padded, g.integers({0}), batch})}),
                        g.op("greater_equal", {key, g.op("slice", {padded, batch, batch * 2})})});
  });
  const Var of_queries = if_rank(of_keys, 2, [&] { return expand_dims(of_keys, {1}); });
  const Var checked = asserting(g.op("equal", {apply("rank_of", of_queries), n.number(3)}), of_queries,
                                "a mask of four axes is not supported");
  return g.op("select", {expand_dims(cast(checked, DType::Bool), {1}), g.scalar_like(scores, 0),
                         g.scalar_like(scores, n.real("mask_filter_value", -10000))});
}

/// A mask only lowers scores, so a query whose keys are all hidden attends as if none were.
Var attend(NodeContext& n, const Heads& heads, Var mask, Var bias) {
  GraphBuilder& g = n.g;
  n.accept("mask_filter_value");
  const Var products = widen(g.op("matmul", {heads.queries, heads.keys}, {{"transpose_b", true}}));
  Var scores = n.real("scale", 0) != 0 ? products * n.real("scale")
                                       : products / sqrt(cast_like(size_of_axis(heads.queries, 3), products));
  if (bias) scores = scores + widen(bias);
  if (mask) scores = scores + mask_as_bias(n, mask, products);
  if (n.flag("unidirectional")) {
    const Var keys = size_of_axis(products, 3);
    const Var queries = size_of_axis(products, 2);
    const Var is_past =
        g.op("less_equal", {count_up_to(keys), expand_dims(count_up_to(queries) + (keys - queries), {1})});
    scores = scores + g.op("select", {is_past, g.scalar_like(scores, 0), g.scalar_like(scores, -INFINITY)});
  }
  return joined_heads(matmul(cast_like(softmax(scores), heads.values), heads.values));
}

/// Of the projections Q|K|V. The past and the present are keys and values, stacked.
Results attend_to_projections(NodeContext& n, Var projections, Var mask, Var past, Var bias) {
  GraphBuilder& g = n.g;
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (n.flag(name)) fail_unsupported("attribute {}", quote(name));
  }
  n.accept("rotary_embedding_dim");
  const Var sizes = n.has("qkv_hidden_sizes") ? g.integers(n.integers("qkv_hidden_sizes")) : Var{};
  const Vars parts = g.op_with_outputs("split", 3, {projections, sizes}, {{"axis", 2}});
  Heads heads{split_heads(n, parts[0]), split_heads(n, parts[1]), split_heads(n, parts[2])};
  Var present = g.op("stack", {heads.keys, heads.values});
  if (past) {
    present = g.op("concat", {past, present}, {{"axis", 3}});
    heads.keys = element(present, 0);
    heads.values = element(present, 1);
  }
  return Vars{attend(n, heads, mask, bias), present};
}

Results translate_projecting_attention(NodeContext& n) {
  n.refuse_inputs(6, {"past_sequence_length"});
  const Var projections = plus_optional(matmul(n.input(0), n.input(1)), n.optional_input(2));
  return attend_to_projections(n, projections, n.optional_input(3), n.optional_input(4), n.optional_input(5));
}

Results translate_quantized_attention(NodeContext& n) {
  n.refuse_inputs(9);
  const Var total =
      n.g.op("integer_matmul", {n.input(0), n.input(1), n.optional_input(6), n.optional_input(7)});
  const Var products = cast(total, DType::F32) * (widen(n.input(3)) * widen(n.input(4)));
  return attend_to_projections(n, cast_like(products, n.input(2)) + n.input(2), n.optional_input(5),
                               n.optional_input(8), {});
}

Results translate_multi_head_attention(NodeContext& n) {
  enum : uint8_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKeys, kPastValues };
  GraphBuilder& g = n.g;
  n.refuse_inputs(kPastValues + 1, {"past_sequence_length", "cache_indirection"});
  if (n.has_output(3)) fail_unsupported("the output 'qk'");

  Heads heads;
  if (n.optional_input(kValue)) {
    Vars biases(3);
    if (n.optional_input(kBias)) {
      const Var width = size_of_axis(n.input(kQuery), 2);
      biases = g.op_with_outputs("split", 3, {n.input(kBias), g.op("stack", {width, width, n.number(-1)})});
    }
    heads = {split_heads(n, n.input(kQuery), biases[0]), split_heads(n, n.input(kKey), biases[1]),
             split_heads(n, n.input(kValue), biases[2])};
  } else {
    // Packed as [batch, time, heads, 3 or 2, width].
    if (n.optional_input(kBias)) fail_unsupported("a bias of packed keys");
    const Var packed = move_axis(n.input(n.optional_input(kKey) ? kKey : kQuery), 2, 1);
    const Vars parts = g.op_with_outputs("unstack", n.optional_input(kKey) ? 2 : 3, {packed}, {{"axis", 3}});
    heads = {parts.size() == 2 ? split_heads(n, n.input(kQuery)) : parts[0], parts.end()[-2], parts.back()};
  }
  if (n.optional_input(kPastKeys)) {
    heads.keys = g.op("concat", {n.input(kPastKeys), heads.keys}, {{"axis", 2}});
    heads.values = g.op("concat", {n.input(kPastValues), heads.values}, {{"axis", 2}});
  }
  return Vars{attend(n, heads, n.optional_input(kMask), n.optional_input(kScoreBias)), heads.keys,
              heads.values};
}

/// `positions` is [batch, time], or else one number: that of the first step.
Var positions_of_steps(NodeContext& n, Var positions, Var steps) {
  GraphBuilder& g = n.g;
  const Var given = cast(positions, DType::I64);
  return g.if_else(
      g.op("equal", {apply("size_of", given), n.number(1)}),
      [&] { return Vars{reshape(given, {1, 1}) + count_up_to(steps)}; }, [&] { return Vars{given}; })[0];
}

/// The tables say how much of a head turns.
Var rotated(NodeContext& n, Var x, Var cos, Var sin, Var positions, bool interleaved) {
  GraphBuilder& g = n.g;
  const Var width = reshape(size_of_axis(cos, 1) * 2, {1});
  const Var last = g.integers({3});
  const Var turned =
      g.op("rotary_embedding", {g.op("slice", {x, g.integers({0}), width, last}), cos, sin, positions},
           {{"interleaved", interleaved}});
  return g.op("concat", {turned, g.op("slice", {x, width, g.integers({INT64_MAX}), last})}, {{"axis", 3}});
}

Results translate_rotary_embedding(NodeContext& n) {
  GraphBuilder& g = n.g;
  if (n.flag("is_packed_batching")) fail_unsupported("attribute 'is_packed_batching'");
  n.accept("scale");                 // which ONNX Runtime ignores
  n.accept("rotary_embedding_dim");  // the tables have it
  const Var x = n.input(0);
  const int64_t heads = n.integer("num_heads", 0);
  const Var split = if_rank(x, 3, [&] {
    const Var of_step =
        heads > 0 ? g.integers({heads, -1}) : g.op("stack", {n.number(-1), size_of_axis(n.input(2), 1) * 2});
    return move_axis(g.op("reshape", {x, g.op("concat", {slice_axis(shape_of(x), 0, 0, 2), of_step})}), 2, 1);
  });
  const Var positions = positions_of_steps(n, n.input(1), size_of_axis(split, 2));
  const Var y = rotated(n, split, n.input(2), n.input(3), positions, n.flag("interleaved"));
  return g.if_else(
      g.op("equal", {apply("rank_of", x), n.number(4)}), [&] { return Vars{y}; },
      [&] { return Vars{joined_heads(y)}; });
}

Results translate_group_query_attention(NodeContext& n) {
  enum : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKeys,
    kPastValues,
    kLast,
    kTotal,
    kCos,
    kSin,
    kPositions,
    kBias
  };
  GraphBuilder& g = n.g;
  n.refuse_inputs(kBias + 1,
                  {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  if (n.has_output(3)) fail_unsupported("the output 'output_qk'");
  for (const char* name : {"smooth_softmax", "sliding_window_cache", "kv_cache_bit_width"}) {
    if (n.integer(name, 0) > 0) fail_unsupported("attribute {}", quote(name));
  }
  if (!n.flag("causal", true)) fail_unsupported("attribute 'causal'");
  for (const char* name : {"k_quant_type", "v_quant_type"}) n.choice(name, {{"NONE", ""}});
  // These concern only the inputs and the output that are refused.
  for (const char* name : {"qk_output", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"})
    n.accept(name);

  const int64_t query_heads = head_count(n);
  const int64_t key_heads = head_count(n, "kv_num_heads");
  const auto split = [&](size_t input, int64_t count) {
    return move_axis(reshape_keeping(n.input(input), {0, 0, count, -1}), 2, 1);
  };
  Heads heads;
  if (n.optional_input(kKey)) {
    heads = {split(kQuery, query_heads), split(kKey, key_heads), split(kValue, key_heads)};
  } else {
    const Vars parts = g.op_with_outputs(
        "split", 3,
        {split(kQuery, query_heads + 2 * key_heads), g.integers({query_heads, key_heads, key_heads})},
        {{"axis", 1}});
    heads = {parts[0], parts[1], parts[2]};
  }

  const bool interleaved = n.flag("rotary_interleaved");
  if (n.flag("do_rotary")) {
    const Var positions = n.optional_input(kPositions)
                              ? positions_of_steps(n, n.input(kPositions), size_of_axis(heads.queries, 2))
                              : g.op("cache_positions", {heads.queries, n.input(kLast), n.input(kTotal)});
    for (Var* x : {&heads.queries, &heads.keys})
      *x = rotated(n, *x, n.input(kCos), n.input(kSin), positions, interleaved);
  }

  Attributes attributes = n.forwarded("softcap");
  if (n.real("scale", 0) != 0) attributes.set({"scale", n.real("scale")});
  if (n.integer("local_window_size", -1) > 0) attributes.set({"before", n.integer("local_window_size") - 1});
  Vars results =
      g.op_with_outputs("cached_attention", 3,
                        {heads.queries, heads.keys, heads.values, n.input(kLast), n.input(kTotal),
                         n.optional_input(kBias), n.optional_input(kPastKeys), n.optional_input(kPastValues)},
                        attributes);
  results[0] = joined_heads(results[0]);
  return results;
}

constexpr Translation kMicrosoftAttentionTranslations[] = {
    {"Attention", translate_projecting_attention},
    {"QAttention", translate_quantized_attention},
    {"MultiHeadAttention", translate_multi_head_attention},
    {"GroupQueryAttention", translate_group_query_attention},
    {"RotaryEmbedding", translate_rotary_embedding},
};

}  // namespace

Translations microsoft_attention_translations() { return kMicrosoftAttentionTranslations; }

}  // namespace graphrun::onnx
