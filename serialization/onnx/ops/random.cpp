// Ops that draw random numbers.
#include <bit>
#include <cmath>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// Nodes without a seed still differ from one another.
Attribute seed_of(NodeContext& n) {
  return {"seed", n.has("seed") ? std::bit_cast<int64_t>(n.real("seed")) : n.ordinal};
}

Var random_values(NodeContext& n, const char* op, std::string_view parameters) {
  Attributes attributes = n.forwarded(parameters);
  attributes.set(seed_of(n));
  if (n.has("dtype")) attributes.set({"dtype", n.dtype("dtype")});
  const Var like = n.optional_input(0);
  return n.g.op(op, {like ? shape_of(like) : n.g.integers(n.integers("shape")), like}, attributes);
}

Results translate_random_uniform(NodeContext& n) { return random_values(n, "random_uniform", "low high"); }
Results translate_random_normal(NodeContext& n) {
  return random_values(n, "random_normal", "mean scale=deviation");
}

/// From 0 up to 1.
Var draws_like(NodeContext& n, Var like, Var shape) {
  return n.g.op("random_uniform", {shape, like}, {seed_of(n)});
}

Results translate_bernoulli(NodeContext& n) {
  const Var chance = widen(n.input(0));
  return in_requested_dtype(n, n.g.op("less", {draws_like(n, chance, shape_of(chance)), chance}));
}

/// A sample is the number of classes whose running total of chances does not exceed a uniform draw.
Results translate_multinomial(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var logits = cast(n.input(0), DType::F64);
  const Var usable = g.op("select", {apply("is_finite", logits), logits, g.scalar_like(logits, -INFINITY)});
  const Var totals = g.op("cumsum", {exp(usable - reduce_max(usable, {1}, true)), g.integers({1})});
  const Var bounds = expand_dims(totals / slice_axis(totals, 1, -1), {1});
  const Var shape =
      g.op("stack", {size_of_axis(logits, 0), n.number(n.integer("sample_size", 1)), n.number(1)});
  const Var passed = g.op("less_equal", {bounds, draws_like(n, logits, shape)});
  return reduce_sum(cast(passed, n.dtype("dtype", DType::I32)), {2});
}

bool is_constant_false(Var flag) {
  if (!flag) return false;
  const ValueInfo& info = flag.builder->info(flag);
  return info.kind != ValueKind::Placeholder && info.data && info.data->size() == 1 &&
         !info.data->copy().at(0).as<bool>();
}

Results translate_dropout(NodeContext& n) {
  GraphBuilder& g = n.g;
  for (const char* name : {"ratio", "seed", "is_test"}) n.accept(name);
  const Var x = n.input(0);
  const auto keep_all = [&] { return Vars{x, cast(apply("full_like", x, {{"value", 1.0}}), DType::Bool)}; };
  const auto drop_some = [&] {
    const Var wide = widen(x);
    const Var ratio = n.optional_input(1) ? cast_like(as_scalar(n.input(1)), wide) : g.scalar_like(wide, 0.5);
    const Var kept = g.op("greater_equal", {draws_like(n, wide, shape_of(x)), ratio});
    return Vars{cast_like(wide * cast_like(kept, wide) / (1 - ratio), x), kept};
  };
  const Var training = is_constant_false(n.optional_input(2)) ? Var{} : n.optional_input(2);
  if (!training && !n.has_output(1)) return x;
  const Vars results = training ? g.if_else(training, drop_some, keep_all) : keep_all();
  return Vars{results[0], n.opset < 10 ? cast_like(results[1], x) : results[1]};
}

constexpr Translation kRandomTranslations[] = {
    {"RandomUniform", translate_random_uniform},
    {"RandomUniformLike", translate_random_uniform},
    {"RandomNormal", translate_random_normal},
    {"RandomNormalLike", translate_random_normal},
    {"Bernoulli", translate_bernoulli},
    {"Multinomial", translate_multinomial},
    {"Dropout", translate_dropout},
};

}  // namespace

Translations random_translations() { return kRandomTranslations; }

}  // namespace graphrun::onnx
