// Linear models and support vector machines. The latter are computed in f64, as libsvm does: their sums
// cancel, and a distance is taken from products.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "serialization/onnx/ops/ml_common.h"

namespace graphrun::onnx {
namespace {

/// Each pair of classes has a contest, so the tables grow with the square of this.
constexpr int64_t kMostSvmClasses = 1024;

/// `values` as a matrix of this many rows.
Var matrix_like(Var like, int64_t rows, const Reals& values) {
  if (rows < 1) fail_file("it has {} rows of coefficients", rows);
  return table_like(like, {rows, std::ssize(values) / rows}, values);
}

Var times_rows_of(Var x, Var matrix) { return x.builder->op("matmul", {x, matrix}, {{"transpose_b", true}}); }

Var side_by_side(Var left, Var right) { return left.builder->op("concat", {left, right}, {{"axis", 1}}); }

Var is_positive(Var x) { return x.builder->op("greater", {x, x.builder->scalar_like(x, 0)}); }

Var linear_scores(NodeContext& n, int64_t count) {
  const Var x = feature_rows(n.input(0));
  const Var scores = times_rows_of(x, matrix_like(x, count, n.reals("coefficients")));
  const Reals intercepts = n.reals("intercepts");
  return intercepts.empty() ? scores : scores + table_like(x, {count}, intercepts);
}

Results translate_linear_regressor(NodeContext& n) {
  const int64_t targets = n.integer("targets", 1);
  return cast(transformed(linear_scores(n, targets), regression_transform(n, targets)), DType::F32);
}

Results translate_linear_classifier(NodeContext& n) {
  n.accept("multi_class");  // how it was trained; post_transform says what follows from that
  const ClassLabels labels = class_labels(n, "classlabels_ints");
  const ScoreTransform transform = score_transform(n);
  const bool has_one_score = labels.count == 2 && n.reals("intercepts").size() == 1;
  const Var given = linear_scores(n, has_one_score ? 1 : labels.count);
  const Var scores = has_one_score ? side_by_side(-given, given) : given;
  const Var results = has_one_score && transform == ScoreTransform::None ? side_by_side(1 - given, given)
                                                                         : transformed(scores, transform);
  return Vars{best_label(n, labels, scores), cast(results, DType::F32)};
}

/// The kernel of each row of x with each of `count` support vectors.
Var kernel_values(NodeContext& n, Var x, int64_t count) {
  Reals parameters = n.reals("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Var vectors = matrix_like(x, count, n.reals("support_vectors"));
  const Var products = times_rows_of(x, vectors);
  const std::string_view kernel =
      n.choice("kernel_type",
               {{"LINEAR", "linear"}, {"POLY", "polynomial"}, {"RBF", "radial"}, {"SIGMOID", "sigmoid"}});
  if (kernel == "linear") return products;
  if (kernel == "radial")
    return exp((products * 2 - reduce_sum(x * x, {1}, true) - reduce_sum(vectors * vectors, {1})) * gamma);
  const Var shifted = products * gamma + parameters[1];
  return kernel == "sigmoid" ? tanh(shifted) : n.g.op("pow", {shifted, n.g.scalar_like(x, parameters[2])});
}

/// Without support vectors, the coefficients are those of a linear model with `count` results.
Var scores_without_kernel(NodeContext& n, Var x, int64_t count) {
  for (const char* name : {"kernel_type", "kernel_params", "support_vectors"}) n.accept(name);
  return times_rows_of(x, matrix_like(x, count, n.reals("coefficients")));
}

double first_offset(NodeContext& n) {
  const Reals offsets = n.reals("rho");
  if (offsets.empty()) fail_file("it has no rho");
  return offsets[0];
}

Results translate_svm_regressor(NodeContext& n) {
  const Var x = cast(feature_rows(n.input(0)), DType::F64);
  const int64_t count = n.integer("n_supports", 0);
  const Var sums = count > 0
                       ? times_rows_of(kernel_values(n, x, count), matrix_like(x, 1, n.reals("coefficients")))
                       : scores_without_kernel(n, x, 1);
  Var scores = sums + first_offset(n);
  if (n.flag("one_class")) scores = cast(is_positive(scores), DType::F64) * 2 - 1;
  return cast(transformed(scores, regression_transform(n, 1)), DType::F32);
}

/// The one-against-one contests of `count` classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct Contests {
  explicit Contests(int64_t count) : classes(count) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = i + 1; j < count; ++j) {
        firsts.push_back(i);
        seconds.push_back(j);
      }
    }
  }

  int64_t size() const { return std::ssize(firsts); }

  /// [rows, classes, classes], with the first class's `share` [rows, contests] at (first, second), the rest
  /// at (second, first), and 0 on the diagonal.
  Var as_table(Var share) const {
    GraphBuilder& g = *share.builder;
    Integers sources(classes * classes, 2 * size());
    for (int64_t contest = 0; contest < size(); ++contest) {
      sources[firsts[contest] * classes + seconds[contest]] = contest;
      sources[seconds[contest] * classes + firsts[contest]] = size() + contest;
    }
    const Var all = g.op("pad", {side_by_side(share, 1 - share), g.integers({0, 0, 0, 1})});
    return g.op("gather", {all, g.constant(Tensor::of({classes, classes}, sources))}, {{"axis", 1}});
  }

  int64_t classes;
  Integers firsts;
  Integers seconds;
};

/// The decision value of each contest. The support vectors of a class have a row of coefficients for each
/// other class.
Var contest_scores(NodeContext& n, Var x, const Contests& contests, const Integers& vectors_per_class) {
  GraphBuilder& g = n.g;
  const int64_t others = contests.classes - 1;
  const int64_t total = std::reduce(vectors_per_class.begin(), vectors_per_class.end());
  const Var kernels = kernel_values(n, x, total);
  const Var coefficients = table_like(x, {others, total}, n.reals("coefficients"));
  Vars sums;
  int64_t start = 0;
  for (const int64_t count : vectors_per_class) {
    sums.push_back(times_rows_of(slice_axis(kernels, 1, start, start + count),
                                 slice_axis(coefficients, 1, start, start + count)));
    start += count;
  }
  Integers of_firsts;
  Integers of_seconds;
  for (int64_t contest = 0; contest < contests.size(); ++contest) {
    of_firsts.push_back(contests.firsts[contest] * others + contests.seconds[contest] - 1);
    of_seconds.push_back(contests.seconds[contest] * others + contests.firsts[contest]);
  }
  const Var all = g.op("concat", sums, {{"axis", 1}});
  const auto columns = [&](const Integers& indices) {
    return g.op("gather", {all, g.integers(indices)}, {{"axis", 1}});
  };
  return columns(of_firsts) + columns(of_seconds) + table_like(x, {contests.size()}, n.reals("rho"));
}

/// Chances p for the classes from the chances r [rows, i, j] that i beats j: the second method of Wu, Lin and
/// Weng (2004), which minimises p′Qp a coordinate at a time. Each row stops where libsvm would, since that is
/// only within 0.005 / classes of the minimum.
Var coupled_chances(Var r, int64_t classes) {
  constexpr int64_t kMostSweeps = 100;
  GraphBuilder& g = *r.builder;
  const auto count = static_cast<double>(classes);
  const Var positions = count_up_to(size_of_axis(r, 1));
  const Var identity = cast(g.op("equal", {expand_dims(positions, {1}), positions}), DType::F64);
  const Var diagonal = reduce_sum(r * r, {1});
  const Var q = identity * expand_dims(diagonal, {1}) - r * transpose(r, {0, 2, 1});
  const auto gaps = [&](Var p) {  // p′Qp − Qp, which is 0 at the minimum
    const Var product = reduce_sum(q * expand_dims(p, {1}), {2});
    return reduce_sum(p * product, {1}, true) - product;
  };
  const auto is_unsettled = [&](Var p) {
    const Var worst = reduce_max(apply("abs", gaps(p)), {1}, true);
    return g.op("greater_equal", {worst, g.scalar_like(p, 0.005 / count)});
  };
  const auto continues = [&](const Vars& state) {
    return g.op("and", {apply("reduce_max", is_unsettled(state[0])),
                        g.op("less", {state[1], g.scalar_like(state[1], kMostSweeps)})});
  };
  const auto sweep = [&](const Vars& state) {
    const auto improve = [&](Var index, const Vars& p) {
      const Var step = g.op("gather", {identity, index}) * gaps(p[0]) / diagonal;
      return Vars{(p[0] + step) / (1 + reduce_sum(step, {1}, true))};
    };
    const Var improved = counted_loop(size_of_axis(r, 1), {state[0]}, improve)[0];
    return Vars{g.op("select", {is_unsettled(state[0]), improved, state[0]}), state[1] + 1};
  };
  const Var even = apply("full_like", diagonal, {{"value", 1 / count}});
  return g.while_loop({even, g.constant(Tensor::scalar(DType::I64, 0))}, continues, sweep)[0];
}

/// Platt's sigmoid for each contest, kept away from 0 and 1.
Var contest_chances(NodeContext& n, Var scores, int64_t count) {
  constexpr double kLeast = 1e-7;
  const Var chances = sigmoid(-(scores * table_like(scores, {count}, n.reals("prob_a")) +
                                table_like(scores, {count}, n.reals("prob_b"))));
  return n.g.op("clip", {chances, n.g.scalar_like(scores, kLeast), n.g.scalar_like(scores, 1 - kLeast)});
}

Results translate_svm_classifier(NodeContext& n) {
  const Var x = cast(feature_rows(n.input(0)), DType::F64);
  const ClassLabels labels = class_labels(n, "classlabels_ints");
  const ScoreTransform transform = score_transform(n);
  const bool gives_chances = !n.reals("prob_a").empty();
  n.accept("prob_b");
  const Integers vectors_per_class = n.integers("vectors_per_class");
  if (vectors_per_class.empty()) {
    const Var scores = scores_without_kernel(n, x, labels.count) + first_offset(n);
    return Vars{best_label(n, labels, scores), cast(transformed(scores, transform), DType::F32)};
  }

  if (labels.count > kMostSvmClasses) fail_unsupported("more than {} classes", kMostSvmClasses);
  const auto most = std::ssize(n.reals("coefficients"));
  const auto is_sound = [&](int64_t count) { return count >= 0 && count <= most; };
  if (labels.count < 2 || std::ssize(vectors_per_class) != labels.count ||
      !std::ranges::all_of(vectors_per_class, is_sound)) {
    fail_file("vectors_per_class does not fit its {} classes and {} coefficients", labels.count, most);
  }
  const Contests contests(labels.count);
  Var scores = contest_scores(n, x, contests, vectors_per_class);
  const Var votes = reduce_sum(contests.as_table(cast(is_positive(scores), DType::F32)), {2});
  if (gives_chances) {
    scores = coupled_chances(contests.as_table(contest_chances(n, scores, contests.size())), labels.count);
  } else if (labels.count == 2) {
    scores = side_by_side(-scores, scores);
  }
  return Vars{best_label(n, labels, votes), cast(transformed(scores, transform), DType::F32)};
}

constexpr Translation kLinearTranslations[] = {
    {"LinearRegressor", translate_linear_regressor},
    {"LinearClassifier", translate_linear_classifier},
    {"SVMRegressor", translate_svm_regressor},
    {"SVMClassifier", translate_svm_classifier},
};

}  // namespace

Translations ml_linear_translations() { return kLinearTranslations; }

}  // namespace graphrun::onnx
