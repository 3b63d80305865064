#include <numbers>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// I0 says how the weighted losses are reduced.
Var weigh_and_reduce(OpCall& c, Var losses, Var given_weights) {
  // The reshape refuses weights that would make the losses broadcast.
  const Var weights = reshape(combine("broadcast", given_weights, shape_of(losses)), shape_of(losses));
  const auto total = [](Var x) { return reduce("reduce_sum", x, {}); };
  switch (c.integers(0)) {
    case 0: return losses * weights;
    case 1: return total(losses * weights);
    case 2: return divide_or_zero(total(losses * weights), total(weights));
    case 3:
      return divide_or_zero(total(losses * weights),
                            total(cast(combine("not_equal", weights, 0), c.dtype())));
    default: fail_unsupported("the reduction is number {}", c.integers(0));
  }
}

/// The inputs are predictions, weights and labels.
template <Var (*kLoss)(OpCall&, Var predicted, Var labels)>
Results weighted(OpCall& c) {
  c.widen();
  return weigh_and_reduce(c, kLoss(c, c.input(0), c.input(2)), c.input(1));
}

Var absolute_error(OpCall&, Var p, Var y) { return abs(p - y); }
Var squared_error(OpCall&, Var p, Var y) { return square(p - y); }
Var hinge(OpCall&, Var p, Var y) { return relu(1 - (2 * y - 1) * p); }
Var cosine_loss(OpCall& c, Var p, Var y) { return 1 - reduce_sum(p * y, {c.integers(1)}, true); }

Var huber(OpCall& c, Var p, Var y) {
  const Var error = abs(p - y);
  const Var quadratic = combine("minimum", error, c.reals(0));
  return 0.5 * square(quadratic) + c.reals(0) * (error - quadratic);
}

Var log_loss(OpCall& c, Var p, Var y) { return -y * log(p + c.reals(0)) - (1 - y) * log(1 - p + c.reals(0)); }

Var log_poisson(OpCall& c, Var p, Var y) {
  const Var loss = exp(p) - y * p;
  return c.integers(1, 0) == 0 ? loss : loss + y * log(y) - y + 0.5 * log(2 * std::numbers::pi * y);
}

Var smoothed(OpCall& c, Var labels, Var classes) {
  const double smoothing = c.reals(0, 0);
  return smoothing == 0 ? labels : labels * (1 - smoothing) + smoothing / classes;
}

Var sigmoid_cross_entropy(OpCall& c, Var logits, Var y) {
  return apply("softplus", logits) - logits * smoothed(c, y, c.scalar(2));
}

Var cross_entropy(Var logits, Var labels, int64_t axis, bool keep_dims) {
  return -reduce_sum(labels * apply("log_softmax", logits, {{"axis", axis}}), {axis}, keep_dims);
}

/// Weights may come with an axis of size 1 for the classes. Unreduced losses keep it only in a matrix.
Results softmax_cross_entropy(OpCall& c) {
  c.widen();
  const Var logits = c.input(0);
  // ND4J smooths by the size of axis 1, whichever holds the classes.
  const Var classes = gather(shape_of(logits), combine("minimum", rank_of(logits) - 1, 1));
  const Var losses = cross_entropy(logits, smoothed(c, c.input(2), cast(classes, c.dtype())), -1, true);
  const Var result = weigh_and_reduce(c, losses, align_leading(c.input(1), losses));
  if (c.integers(0) != 0) return result;
  const Var kept_axes = iota(where(combine("equal", rank_of(result), 2), 2, rank_of(result) - 1));
  return reshape(result, gather(shape_of(result), kept_axes));
}

/// The mean of (dᵢ − dⱼ)² over the pairs within an example, where d is the error. ND4J takes it twice.
Var pairwise_squared_error(OpCall& c, Var p, Var y) {
  const Var within = iota(rank_of(p) - 1) + 1;
  const Var n = cast(size_of(p, 1), c.dtype());
  const Var spread = n * reduce("reduce_sum", square(p - y), within, true) -
                     square(reduce("reduce_sum", p - y, within, true));
  return divide_or_zero(4 * spread, n * (n - 1));
}

Results sparse_cross_entropy(OpCall& c) {
  c.widen();
  const Var log_probabilities = apply("log_softmax", c.input(1));
  const Var picked =
      c.g.op("gather_elements", {log_probabilities, expand_dims(c.indices(0), {-1})}, {{"axis", -1}});
  return -reduce_sum(picked, {-1});
}

/// The inputs are targets, logits, and the weight of positive targets.
Results weighted_cross_entropy(OpCall& c) {
  c.widen();
  const Var y = c.input(0);
  return (1 - y) * c.input(1) + (1 + (c.input(2) - 1) * y) * apply("softplus", -c.input(1));
}

constexpr OpTranslation kLossOps[] = {
    {"absolute_difference_loss", 1, weighted<absolute_error>},
    {"mean_sqerr_loss", 1, weighted<squared_error>},
    {"mean_pairwssqerr_loss", 1, weighted<pairwise_squared_error>},
    {"huber_loss", 1, weighted<huber>},
    {"log_loss", 1, weighted<log_loss>},
    {"hinge_loss", 1, weighted<hinge>},
    {"log_poisson_loss", 1, weighted<log_poisson>},
    {"cosine_distance_loss", 1, weighted<cosine_loss>},
    {"sigm_cross_entropy_loss", 1, weighted<sigmoid_cross_entropy>},
    {"softmax_cross_entropy_loss", 1, softmax_cross_entropy},
    {"softmax_cross_entropy_loss_with_logits", 1,
     [](OpCall& c) -> Results {
       c.widen();
       return cross_entropy(c.input(0), c.input(1), c.integers(0, -1), false);
     }},
    {"sparse_softmax_cross_entropy_loss_with_logits", 0, sparse_cross_entropy},
    {"weighted_cross_entropy_with_logits", 2, weighted_cross_entropy},
    {"l2_loss", 1,
     [](OpCall& c) -> Results {
       c.widen();
       return reduce("reduce_sum", square(c.input(0)), {}) / 2;
     }},
};

}  // namespace

OpGroup loss_group() { return {"Losses", Role::Custom, kLossOps}; }

}  // namespace graphrun::samediff
