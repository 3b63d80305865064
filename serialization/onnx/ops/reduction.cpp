#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// No axes at all mean every axis, unless the node says that they mean none.
Var reduced_axes(NodeContext& n) {
  const Var axes = n.attribute_or_input("axes", 1);
  if (n.flag("noop_with_empty_axes")) return axes ? axes : n.g.integers({});
  if (!axes) return {};
  if (const ValueInfo& info = n.g.info(axes); info.data && info.kind != ValueKind::Placeholder)
    return info.data->size() == 0 ? Var{} : axes;
  return n.g.if_else(
      cast(apply("size_of", axes), DType::Bool), [&] { return Vars{axes}; },
      [&] { return Vars{axes_from(0, n.input(0))}; })[0];
}

Var reduced(NodeContext& n, const char* op, Var x) {
  return n.g.op(op, {x, reduced_axes(n)}, {{"keep_dims", n.flag("keepdims", true)}});
}

/// Applies a function of floats to a sum, which may be of integers.
Var of_sum(NodeContext& n, const char* function, Var terms) {
  return cast_like(apply(function, apply("widen", reduced(n, "reduce_sum", terms), {{"integers", true}})),
                   n.input(0));
}

Var wide_squares(const NodeContext& n) { return apply("square", widen(n.input(0))); }

Var arg_extreme_of(NodeContext& n, const char* op) {
  return n.g.op(op, {n.input(0), n.g.integers({n.integer("axis", 0)})},
                {{"keep_dims", n.flag("keepdims", true)}, {"last", n.flag("select_last_index")}});
}

/// Before opset 13, these ops work on all axes from theirs on.
Attributes softmax_attributes(NodeContext& n) {
  if (n.opset >= 13) return n.forwarded("axis");
  return {{"axis", n.integer("axis", 1)}, {"trailing", true}};
}

Results translate_hardmax(NodeContext& n) {
  const Var x = n.opset >= 13 ? n.input(0) : apply("flatten", n.input(0), n.forwarded("axis"));
  const int64_t axis = n.opset >= 13 ? n.integer("axis", -1) : 1;
  const Var best = n.g.op("arg_max", {x, n.g.integers({axis})});
  const Var hot =
      n.g.op("one_hot", {best, size_of_axis(x, axis), n.g.scalar_like(x, 1), n.g.scalar_like(x, 0)},
             {{"axis", axis}});
  return n.g.op("reshape", {hot, shape_of(n.input(0))});
}

Results translate_top_k(NodeContext& n) {
  n.accept("sorted");  // any order will do if it is off
  return n.g.op_with_outputs("top_k", 2, {n.input(0), n.has("k") ? n.number(n.integer("k")) : n.input(1)},
                             n.forwarded("axis largest"));
}

/// The loss of log-probabilities [n, classes, ...] against the labels in input 1.
Var likelihood_loss(NodeContext& n, Var log_probabilities) {
  GraphBuilder& g = n.g;
  Var labels = cast(n.input(1), DType::I64);
  Var counts = g.constant(Tensor::scalar(DType::Bool, true));
  if (n.has("ignore_index")) {
    counts = g.op("not_equal", {labels, n.number(n.integer("ignore_index"))});
    labels = g.op("select", {counts, labels, n.number(0)});
  }
  const Var picked = element(
      g.op("gather_elements", {widen(log_probabilities), expand_dims(labels, {1})}, {{"axis", 1}}), 0, 1);
  const Var weights = n.optional_input(2) ? g.op("gather", {widen(n.input(2)), labels})
                                          : apply("full_like", picked, {{"value", 1.0}});
  const auto counted = [&](Var x) { return g.op("select", {counts, x, g.scalar_like(x, 0)}); };
  Var loss = counted(-picked * weights);
  const std::string_view reduction =
      n.choice("reduction", {{"mean", "mean"}, {"sum", "sum"}, {"none", "none"}});
  if (reduction != "none") loss = apply("reduce_sum", loss);
  if (reduction == "mean") loss = loss / apply("reduce_sum", counted(weights));
  return cast_like(loss, n.input(0));
}

Results translate_cross_entropy(NodeContext& n) {
  const Var log_probabilities = apply("log_softmax", widen(n.input(0)), {{"axis", 1}});
  return Vars{likelihood_loss(n, log_probabilities), cast_like(log_probabilities, n.input(0))};
}

constexpr Translation kReductionTranslations[] = {
    {"ReduceSum", [](NodeContext& n) -> Results { return reduced(n, "reduce_sum", n.input(0)); }},
    {"ReduceProd", [](NodeContext& n) -> Results { return reduced(n, "reduce_product", n.input(0)); }},
    {"ReduceMax", [](NodeContext& n) -> Results { return reduced(n, "reduce_max", n.input(0)); }},
    {"ReduceMin", [](NodeContext& n) -> Results { return reduced(n, "reduce_min", n.input(0)); }},
    {"ReduceMean", [](NodeContext& n) -> Results { return reduced(n, "reduce_mean", n.input(0)); }},
    {"ReduceLogSumExp", [](NodeContext& n) -> Results { return reduced(n, "reduce_logsumexp", n.input(0)); }},
    {"ReduceL1",
     [](NodeContext& n) -> Results { return reduced(n, "reduce_sum", apply("abs", n.input(0))); }},
    {"ReduceL2", [](NodeContext& n) -> Results { return of_sum(n, "sqrt", wide_squares(n)); }},
    {"ReduceLogSum", [](NodeContext& n) -> Results { return of_sum(n, "log", widen(n.input(0))); }},
    {"ReduceSumSquare",
     [](NodeContext& n) -> Results {
       return cast_like(reduced(n, "reduce_sum", wide_squares(n)), n.input(0));
     }},
    {"ArgMax", [](NodeContext& n) -> Results { return arg_extreme_of(n, "arg_max"); }},
    {"ArgMin", [](NodeContext& n) -> Results { return arg_extreme_of(n, "arg_min"); }},
    {"CumSum", "cumsum", "exclusive reverse"},
    {"CumProd", "cumprod", "exclusive reverse"},
    {"LogCumSumExp", "cumlogsumexp", "axis"},
    {"Softmax",
     [](NodeContext& n) -> Results { return n.g.op("softmax", n.inputs(), softmax_attributes(n)); }},
    {"LogSoftmax",
     [](NodeContext& n) -> Results { return n.g.op("log_softmax", n.inputs(), softmax_attributes(n)); }},
    {"Hardmax", translate_hardmax},
    {"TopK", translate_top_k},
    {"Einsum", "einsum", "equation"},
    {"NegativeLogLikelihoodLoss", [](NodeContext& n) -> Results { return likelihood_loss(n, n.input(0)); }},
    {"SoftmaxCrossEntropyLoss", translate_cross_entropy},
};

}  // namespace

Translations reduction_translations() { return kReductionTranslations; }

}  // namespace graphrun::onnx
