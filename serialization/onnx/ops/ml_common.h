// What the ops of ai.onnx.ml share: rows of features in, and scores and labels out.
#pragma once

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {

/// x as [rows, features] of f32 or f64. A vector is one row.
Var feature_rows(Var x);

/// A constant of this shape, in the dtype that `like` turns out to have.
Var table_like(Var like, const Shape& shape, const Reals& values);

/// The attribute `name`, or the f64 of `name`_as_tensor.
Reals precise_reals(NodeContext& n, const std::string& name);
Reals reals_of(const Tensor& tensor);

/// A vector of numbers or of text.
struct ClassLabels {
  Var values;
  int64_t count = 0;
};

/// From the attribute `integers`, or else from classlabels_strings.
ClassLabels class_labels(NodeContext& n, const char* integers);

/// The label of the first largest score in each row.
Var best_label(NodeContext& n, const ClassLabels& labels, Var scores);

/// In the order of TreeEnsemble's numbers for them.
enum class ScoreTransform { None, Softmax, Logistic, SoftmaxZero, Probit };

ScoreTransform score_transform(NodeContext& n);

/// Likewise, but ONNX Runtime, which converters are tested against, applies only the probit to a lone target.
ScoreTransform regression_transform(NodeContext& n, int64_t targets);

Var transformed(Var scores, ScoreTransform transform);

}  // namespace graphrun::onnx
