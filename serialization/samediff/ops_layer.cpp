// Normalisation and attention.
#include <algorithm>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

Results batch_normalize(OpCall& c) {
  size_t next = 3;
  const Var gain = c.integers(0) != 0 ? c.input(next++) : Var{};
  const Var bias = c.integers(1) != 0 ? c.input(next++) : Var{};
  c.ignore_inputs_from(next);  // Java passes both, whatever the flags say
  c.integers.ignore_from(3);   // with several channel axes, the parameters have the rank of the data
  return c.g.op("batch_norm", {c.input(0), c.input(1), c.input(2), gain, bias},
                {{"axis", c.integers(2, -1)}, {"epsilon", c.reals(0)}});
}

Results fused_batch_normalize(OpCall& c) {
  c.widen();
  const Var x = c.input(0);
  const int64_t channels = c.integers(0, 0) != 0 ? 1 : 3;
  const Attributes attributes{{"axis", channels}, {"epsilon", std::max(c.reals(0, 0.001), 1.001e-5)}};
  if (c.integers(1, 0) == 0) {
    const Var zeros = filled_like(c.input(1), 0);
    return Vars{c.g.op("batch_norm", {x, c.input(3), c.input(4), c.input(1), c.input(2)}, attributes), zeros,
                zeros};
  }
  c.ignore_inputs_from(3);
  const Var others = c.g.integers({0, 2, 4 - channels});
  const Var mean = reduce("reduce_mean", x, others);
  return Vars{c.g.op("batch_norm", {x, mean, reduce("reduce_variance", x, others), c.input(1), c.input(2)},
                     attributes),
              mean, c.g.op("reduce_variance", {x, others}, {{"unbiased", true}})};
}

/// There is no epsilon. Instead, what comes out as NaN becomes 0.
Var standardized(Var x, Var axes) {
  const Var y =
      (x - reduce("reduce_mean", x, axes, true)) * apply("rsqrt", reduce("reduce_variance", x, axes, true));
  return where(apply("is_nan", y), 0, y);
}

Results layer_normalize(OpCall& c) {
  c.widen();
  const Var x = c.input(0);
  const auto per_channel = [&](size_t k) {
    return c.g.op("along_axis", {c.input(k), x}, {{"axis", c.flags(0, true) ? 1 : -1}});
  };
  const Var y = standardized(x, axes_or_all(c.g, c.integers.from(0))) * per_channel(1);
  return c.has_input(2) ? y + per_channel(2) : y;
}

Results response_normalize(OpCall& c) {
  const int64_t radius = std::min(c.integers(0), kAllAxes);
  return apply("lrn", c.input(0),
               {{"size", 2 * std::max<int64_t>(radius, -1) + 1},
                {"bias", c.reals(0)},
                {"alpha", c.reals(1)},
                {"beta", c.reals(2)},
                {"axis", -1}});
}

Var swap_last_axes(Var x) { return move_axis(x, -1, -2); }

struct Attended {
  Var values;   // [..., queries, features]
  Var weights;  // [..., queries, keys]
};

/// The operands are [n, heads?, time, features]. I0 asks for scaling; the mask is [n, keys].
Attended attend(OpCall& c, Var queries, Var keys, Var values, Var mask) {
  Var scores = c.g.op("matmul", {queries, keys}, {{"transpose_b", true}});
  if (c.integers(0) != 0)
    scores = scores * cast(apply("rsqrt", cast(size_of(keys, -1), DType::F64)), c.dtype());
  if (mask) {
    const Var shape =
        concat({as_vector(size_of(mask, 0)), unit_shape(rank_of(scores) - 2), c.g.integers({-1})});
    // 1e9 is beyond f16, and 0 times infinity would spoil the positions that are kept.
    scores = scores + (reshape(mask, shape) - 1) * (c.dtype() == DType::F16 ? 6e4 : 1e9);
  }
  const Var weights = softmax(scores);
  return {matmul(weights, values), weights};
}

/// Here features come before time.
Results dot_product_attention(OpCall& c) {
  c.integers(1, 0);  // whether the node has the second output
  const Attended result = attend(c, swap_last_axes(c.input(0)), swap_last_axes(c.input(1)),
                                 swap_last_axes(c.input(2)), c.optional_input(3));
  return Vars{swap_last_axes(result.values), swap_last_axes(result.weights)};
}

Results multi_head_attention(OpCall& c) {
  c.integers(1, 0);
  // [n, features, time] by [heads, projected, features] gives [n, heads, time, projected].
  const auto project = [&](size_t k) {
    const Var w = c.input(k + 3);
    const Var joined = c.g.op("matmul", {swap_last_axes(c.input(k)), apply("flatten", w, {{"axis", 2}})},
                              {{"transpose_b", true}});
    return transpose(reshape(joined, concat({slice(shape_of(joined), 0, 0, 2), slice(shape_of(w), 0, 0, 2)})),
                     {0, 2, 1, 3});
  };
  const Vars projected{project(0), project(1), project(2)};
  const Attended heads = attend(c, projected[0], projected[1], projected[2], c.optional_input(7));
  const Var joined = merge_last_axes(transpose(heads.values, {0, 2, 1, 3}), 2);
  return Vars{swap_last_axes(matmul(joined, c.input(6))), swap_last_axes(heads.weights)};
}

/// Keras's form: queries, values and keys as [n, time, features], then masks for the queries and the values.
Results dot_product_attention_v2(OpCall& c) {
  c.reals(1, 0);  // dropout
  c.flags(1, false);
  const auto has_mask = [&](size_t k) { return c.has_input(k) && c.constant_integers(k) != Integers{}; };
  const Var logits =
      c.g.op("matmul", {c.input(0), c.input(c.has_input(2) ? 2 : 1)}, {{"transpose_b", true}}) *
      c.reals(0, 1);
  const double lowest = c.dtype() == DType::F16 ? -6e4 : -1e9;
  Var scores = logits;
  if (has_mask(4)) scores = where(expand_dims(c.condition(4), {-2}), scores, lowest);
  if (c.flags(0, false)) {
    scores =
        where(combine("less_equal", iota(size_of(logits, -1)), expand_dims(iota(size_of(logits, -2)), {1})),
              scores, lowest);
  }
  const Var weights = softmax(scores);
  const Var result = matmul(weights, c.input(1));
  return Vars{has_mask(3) ? where(expand_dims(c.condition(3), {-1}), result, 0) : result, weights, scores};
}

constexpr OpTranslation kLayerOps[] = {
    {"batchnorm", 1, batch_normalize},
    {"fused_batch_norm", 1, fused_batch_normalize},
    {"standardize", 1,
     [](OpCall& c) -> Results {
       c.widen();
       return standardized(c.input(0), axes_of(c, 1));
     }},
    {"layer_norm", 1, layer_normalize},
    {"lrn", 1, response_normalize},
    {"dot_product_attention", 3, dot_product_attention},
    {"multi_head_dot_product_attention", 7, multi_head_attention},
    {"dot_product_attention_v2", 3, dot_product_attention_v2},
};

}  // namespace

OpGroup layer_group() { return {"Normalisation and attention", Role::Custom, kLayerOps}; }

}  // namespace graphrun::samediff
