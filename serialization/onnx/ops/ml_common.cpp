#include "serialization/onnx/ops/ml_common.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace graphrun::onnx {
namespace {

/// The inverse of the normal distribution, by Winitzki's formula for erf⁻¹. It is good to 2e-3, and is what
/// ONNX's reference implementation and ONNX Runtime both use.
Var probit(Var chance) {
  constexpr double kA = 0.147;
  const Var x = chance * 2 - 1;
  const Var logarithm = apply("log", (1 - x) * (1 + x));
  const Var v = logarithm / 2 + 2 / (std::numbers::pi * kA);
  return apply("sign", x) * sqrt(sqrt(v * v - logarithm / kA) - v) * std::numbers::sqrt2;
}

/// A softmax in which a score of zero stands for a chance of zero.
Var softmax_of_nonzero(Var scores) {
  GraphBuilder& g = *scores.builder;
  const Var counts = g.op("greater", {apply("abs", scores), g.scalar_like(scores, 1e-7)});
  return softmax(g.op("select", {counts, scores, g.scalar_like(scores, -INFINITY)}));
}

}  // namespace

Var feature_rows(Var x) {
  GraphBuilder& g = *x.builder;
  const Var shape = g.op("concat", {g.integers({-1}), slice_axis(shape_of(x), 0, -1)});
  return g.op("reshape", {apply("widen", x, {{"integers", true}}), shape});
}

Var table_like(Var like, const Shape& shape, const Reals& values) {
  if (element_count(shape) != std::ssize(values)) fail_file("{} values do not fit {}", values.size(), shape);
  return cast_like(like.builder->constant(Tensor::of(shape, values)), like);
}

Reals precise_reals(NodeContext& n, const std::string& name) {
  const std::string as_tensor = name + "_as_tensor";
  const Reals listed = n.reals(name);
  return n.has(as_tensor) ? reals_of(n.tensor(as_tensor)) : listed;
}

Reals reals_of(const Tensor& tensor) {
  const Tensor wide = tensor.cast(DType::F64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

ClassLabels class_labels(NodeContext& n, const char* integers) {
  const Integers numbers = n.integers(integers);
  const Texts names = n.texts("classlabels_strings");
  if (!names.empty()) return {n.text_values.constant(n.g, names, {std::ssize(names)}), std::ssize(names)};
  if (numbers.empty()) fail_file("it has no class labels");
  return {n.g.integers(numbers), std::ssize(numbers)};
}

Var best_label(NodeContext& n, const ClassLabels& labels, Var scores) {
  const Var best = n.g.op("arg_max", {scores, n.g.integers({1})});
  return n.text_values.inherit(n.g.op("gather", {labels.values, best}), labels.values);
}

ScoreTransform score_transform(NodeContext& n) {
  constexpr std::string_view kNames[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const std::string name = n.text("post_transform", "NONE");
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) fail_unsupported("post_transform {}", quote(name));
  return static_cast<ScoreTransform>(found - kNames);
}

ScoreTransform regression_transform(NodeContext& n, int64_t targets) {
  const ScoreTransform transform = score_transform(n);
  return targets > 1 || transform == ScoreTransform::Probit ? transform : ScoreTransform::None;
}

Var transformed(Var scores, ScoreTransform transform) {
  switch (transform) {
    case ScoreTransform::None: break;
    case ScoreTransform::Softmax: return softmax(scores);
    case ScoreTransform::Logistic: return sigmoid(scores);
    case ScoreTransform::SoftmaxZero: return softmax_of_nonzero(scores);
    case ScoreTransform::Probit: return probit(scores);
  }
  return scores;
}

}  // namespace graphrun::onnx
