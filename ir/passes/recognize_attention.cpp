// Finds softmax(scale q k' + bias) v, however it is spelled, and makes it one instruction.
//
//   %1 = matmul (%q * 0.125), transpose(%k)
//   %2 = select %mask, %1, -inf                 =>      %b = select %mask, 0, -inf
//   %3 = softmax(%2)                                    %4 = attention %q, %k, %v, %b, %mask scale=0.125
//   %4 = matmul %3, %v
//
// A select hides a score that is NaN or infinite, and a sum does not, so the mask stays an operand of its
// own.
#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "graph/log.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/attention_mask.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Bounds each search back through views, scales and masks.
constexpr int kMostAttentionSteps = 14;

bool keeps_rows(Value value) {
  if (value.is(Primitive::Convert)) return is_float(value.dtype()) && is_float(value.operand(0).dtype());
  return value.is(Primitive::Reshape) && value.rank() > 0 && value.operand(0).rank() > 0 &&
         value.extent(-1) == value.operand(0).extent(-1);
}

/// Whether `value` is a reduction of the rows of x, perhaps repeated along them.
bool is_row_reduction(Value value, Combiner combiner, Value x) {
  if (value.is(Primitive::Broadcast)) value = value.operand(0);
  return value.is(Primitive::Reduce) && value.settings().combiner == combiner && value.operand(0) == x &&
         value.settings().axes == Integers{x.rank() - 1};
}

/// The x of e / sum(e) or e * (1 / sum(e)), where e is exp(x - max(x)).
Value softmax_operand(Value value) {
  if (!value.is(Primitive::Div) && !value.is(Primitive::Mul)) return {};
  Value weights = value.operand(0);
  Value total = value.operand(1);
  if (value.is(Primitive::Mul)) {
    if (weights.is(Primitive::Broadcast)) std::swap(weights, total);
    if (!total.is(Primitive::Broadcast)) return {};
    const Value inverse = total.operand(0);
    if (!inverse.is(Primitive::Div) || !is_splat(inverse.operand(0), 1)) return {};
    total = inverse.operand(1);
  }
  if (!weights.is(Primitive::Exp) || !is_row_reduction(total, Combiner::Sum, weights)) return {};
  const Value shifted = weights.operand(0);
  if (!shifted.is(Primitive::Sub) || !is_row_reduction(shifted.operand(1), Combiner::Max, shifted.operand(0)))
    return {};
  return shifted.operand(0);
}

/// select(p == p, p, 0), with which PyTorch clears the rows that a mask hides entirely, and any other of NaN.
bool is_nan_guard(Value value) {
  if (!value.is(Primitive::Select) || !is_splat(value.operand(2), 0)) return false;
  const Value test = value.operand(0);
  return test.is(Primitive::Equal) && test.operand(0) == value.operand(1) &&
         test.operand(1) == value.operand(1);
}

struct Scaled {
  Value value;
  double factor = 1;
};

/// Matches a multiplication or division by a positive number.
std::optional<Scaled> match_scaling(Value value) {
  const bool divides = value.is(Primitive::Div);
  if (!divides && !value.is(Primitive::Mul)) return std::nullopt;
  const size_t side = !divides && splat_of(value.operand(0)) ? 0 : 1;
  const double number = splat_of(value.operand(side)).value_or(0).as<double>();
  if (!std::isnormal(number) || number < 0) return std::nullopt;
  return Scaled{value.operand(1 - side), divides ? 1 / number : number};
}

/// A query or key without the scales, and the conversions from `dtype`, that lie under its views.
Scaled without_scales(Value value, DType dtype, int steps_left = kMostAttentionSteps) {
  if (steps_left == 0) return {value};
  if (const std::optional<Scaled> scaling = match_scaling(value)) {
    const Scaled inner = without_scales(scaling->value, dtype, steps_left - 1);
    return {inner.value, inner.factor * scaling->factor};
  }
  if (value.is(Primitive::Convert) && value.operand(0).dtype() == dtype &&
      value.dtype() == compute_dtype(dtype))
    return without_scales(value.operand(0), dtype, steps_left - 1);
  if (!value.is(Primitive::Reshape) && !value.is(Primitive::Transpose) && !value.is(Primitive::Broadcast))
    return {value};
  const Scaled inner = without_scales(value.operand(0), dtype, steps_left - 1);
  return {with_operands(value, {inner.value}), inner.factor};
}

/// A bias without the conversion from `dtype` that lies under its views.
Value without_widening(Value value, DType dtype, int steps_left = kMostAttentionSteps) {
  if (value.is(Primitive::Convert) && value.operand(0).dtype() == dtype &&
      value.dtype() == compute_dtype(dtype))
    return value.operand(0);
  if (steps_left == 0 || (!value.is(Primitive::Reshape) && !value.is(Primitive::Broadcast))) return value;
  return with_operands(value, {without_widening(value.operand(0), dtype, steps_left - 1)});
}

/// Stands for select(seen, scale * product, 0) + bias, perhaps with a cap, under a reshape that keeps the
/// rows.
struct Scores {
  Value product;
  double scale = 1;
  double cap = 0;
  Value bias;
  Value seen;  // only with a bias
};

DType wider_of(Value a, Value b) {
  return std::ranges::max(compute_dtype(a.dtype()), compute_dtype(b.dtype()), {}, size_of);
}

void add_bias(Scores& scores, Value bias) {
  if (!scores.bias) {
    scores.bias = bias;
    return;
  }
  const DType dtype = wider_of(bias, scores.bias);
  scores.bias = reshape(convert(scores.bias, dtype), bias.dims()) + convert(bias, dtype);
}

std::optional<Scores> match_scores(Value value, int steps_left);

std::optional<Scores> match_additive_mask(Value value, int steps_left) {
  const bool subtracts = value.is(Primitive::Sub);
  for (size_t side = 0; side < (subtracts ? 1 : 2); ++side) {
    std::optional<Scores> scores = match_scores(value.operand(side), steps_left);
    if (!scores) continue;
    add_bias(*scores, subtracts ? -value.operand(1) : value.operand(1 - side));
    return scores;
  }
  return std::nullopt;
}

std::optional<Scores> match_select_mask(Value value, int steps_left) {
  const bool keeps_if_true = splat_of(value.operand(2)).has_value();
  const std::optional<Scalar> fill = splat_of(value.operand(keeps_if_true ? 2 : 1));
  std::optional<Scores> scores =
      fill ? match_scores(value.operand(keeps_if_true ? 1 : 2), steps_left) : std::nullopt;
  if (!scores) return std::nullopt;
  const Value seen = keeps_if_true ? value.operand(0) : ~value.operand(0);
  const Value kept = scores->bias
                         ? reshape(convert(scores->bias, wider_of(scores->bias, value)), value.dims())
                         : value.builder->scalar(value.dtype(), 0);
  scores->bias = select(seen, kept, *fill);
  scores->seen = scores->seen ? reshape(scores->seen, value.dims()) & seen : seen;
  return scores;
}

/// A fill that is beyond the range of a narrower dtype becomes infinite there.
std::optional<Scores> match_converted_scores(Value value, int steps_left) {
  std::optional<Scores> scores = match_scores(value.operand(0), steps_left);
  if (scores && scores->bias && size_of(value.dtype()) < size_of(value.operand(0).dtype())) {
    const Value rounded = convert(convert(scores->bias, value.dtype()), scores->bias.dtype());
    scores->bias = select(equal(abs(rounded), INFINITY), rounded, scores->bias);
  }
  return scores;
}

std::optional<Scores> match_capped_scores(Value value, int steps_left) {
  std::optional<Scores> scores = match_scores(value.operand(0), steps_left);
  if (!scores || scores->bias || scores->cap != 0) return std::nullopt;
  scores->cap = 1;
  return scores;
}

std::optional<Scores> match_scores(Value value, int steps_left) {
  if (value.is(Primitive::MatMul)) return Scores{value};
  if (steps_left-- == 0) return std::nullopt;
  if (keeps_rows(value) && value.is(Primitive::Convert)) return match_converted_scores(value, steps_left);
  if (keeps_rows(value)) return match_scores(value.operand(0), steps_left);
  if (value.is(Primitive::Add) || value.is(Primitive::Sub)) return match_additive_mask(value, steps_left);
  if (value.is(Primitive::Select)) return match_select_mask(value, steps_left);
  if (value.is(Primitive::Tanh)) return match_capped_scores(value, steps_left);
  const std::optional<Scaled> scaling = match_scaling(value);
  std::optional<Scores> scores = scaling ? match_scores(scaling->value, steps_left) : std::nullopt;
  if (!scores) return std::nullopt;
  scores->scale *= scaling->factor;
  scores->cap *= scaling->factor;
  int exponent = 0;
  const bool is_exact = std::frexp(scaling->factor, &exponent) == 0.5 && exponent <= 1;
  if (scores->bias) scores->bias = (is_exact ? scores->bias : widen(scores->bias)) * scaling->factor;
  return scores;
}

/// Exporters often merge the batch and head axes for the matmuls. Apart, each operand is a strided view.
Dims finest_batch(const Scores& scores, Value q, Value v) {
  const Dims product = scores.product.dims();
  Dims batch = product.first(product.size() - 2);
  const auto consider = [&](Value value, const Dim& rows, const Dim& columns) {
    if (value.rank() > std::ssize(batch) + 2 && value.extent(-2) == rows && value.extent(-1) == columns)
      batch = value.dims().first(value.rank() - 2);
  };
  if (scores.bias) consider(scores.bias, product.end()[-2], product.back());
  for (const Value operand : {scores.bias, q, v}) {
    if (operand && operand.is(Primitive::Reshape) && operand.rank() >= 2)
      consider(operand.operand(0), operand == v ? v.extent(-2) : q.extent(-2), operand.extent(-1));
  }
  return batch;
}

class AttentionRecognizer {
 public:
  AttentionRecognizer(const Function& function, const AttentionFilter& accepts)
      : rewriter_(function), uses_(count_uses(function)), accepts_(accepts) {}

  Function run() {
    return rewriter_.run([&](Value value, Id id) {
      readers_[value.id] += uses_[id];
      return value.is(Primitive::MatMul) ? recognize(value) : Value{};
    });
  }

 private:
  Value recognize(Value output) {
    Value weights = output.operand(0);
    bool is_guarded = false;
    bool is_shared = readers_[weights.id] > 1;
    for (int step = 0; step < kMostAttentionSteps && (keeps_rows(weights) || is_nan_guard(weights)); ++step) {
      const bool guards = is_nan_guard(weights);
      is_guarded |= guards;
      weights = weights.operand(guards ? 1 : 0);
      is_shared |= readers_[weights.id] > (guards ? 3 : 1);
    }
    const Value logits = softmax_operand(weights);
    if (!logits) return {};
    if (is_shared) return decline(output, "its weights are needed elsewhere");
    const std::optional<Scores> scores = match_scores(logits, kMostAttentionSteps);
    if (!scores) return decline(output, "its scores are not a scaled matmul plus a bias");
    return build(*scores, output, is_guarded);
  }

  Value build(const Scores& scores, Value output, bool is_guarded) {
    const Value v = output.operand(1);
    // Where a mask in f32 has widened the scores and all that follows, their factors are widened too.
    const auto factor = [&](size_t side) {
      const Scaled plain = without_scales(scores.product.operand(side), v.dtype());
      return Scaled{v.dtype() == DType::F32 ? widen(plain.value) : plain.value, plain.factor};
    };
    const Scaled q = factor(0);
    const Scaled k = factor(1);
    const Dim rows = scores.product.extent(-2);
    if (rows != output.extent(-2)) return decline(output, "its two matmuls are batched differently");
    if (q.value.dtype() != v.dtype() || k.value.dtype() != v.dtype())
      return decline(output, "its two matmuls differ in dtype");

    if (!q.value.extent(-1).is_static() || !v.extent(-1).is_static())
      return decline(output, "the width of its heads varies");

    const Dims batch = finest_batch(scores, rewriter_.simplified(q.value), v);
    const auto batched = [&](Value x) { return reshape(x, batch.followed_by(x.dims().from(x.rank() - 2))); };
    Values operands{batched(q.value), keys_as_rows(k.value, batch), batched(v)};
    AttentionSettings settings{
        .scale = scores.scale * q.factor * k.factor, .cap = scores.cap, .guarded = is_guarded};
    if (scores.bias) {
      const auto like_scores = [&](Value x) {
        return x ? reshape(x, batch.followed_by({rows, v.extent(-2)})) : x;
      };
      const auto [bias, seen] =
          windows_.extract({like_scores(scores.bias), like_scores(scores.seen)}, settings);
      if (bias) operands.push_back(without_widening(rewriter_.simplified(bias), v.dtype()));
      if (seen) operands.push_back(seen);
    }
    std::vector<TensorType> types;
    for (const Value operand : operands) types.push_back({operand.dtype(), operand.dims().typical()});
    if (!accepts_(types)) return decline(output, "the device has no kernel for these operands");

    return reshape(output.builder->add({Primitive::Attention, {}, {}, settings}, operands), output.dims());
  }

  /// Moves a reshape of the batch inside the keys' own transpose, so that the two transposes cancel.
  static Value keys_as_rows(Value columns, const Dims& batch) {
    const Dims shape = batch.followed_by({columns.extent(-1), columns.extent(-2)});
    if (columns.is(Primitive::Reshape)) {
      const Value source = columns.operand(0);
      if (source.rank() >= 2 && source.extent(-1) == columns.extent(-1) &&
          source.extent(-2) == columns.extent(-2))
        columns = source;
    }
    return reshape(swap_axes(columns, -1, -2), shape);
  }

  static Value decline(Value output, const char* reason) {
    log_debug("{} is not fused as attention: {}", quote(output.definition().origin), reason);
    return {};
  }

  Rewriter rewriter_;
  WindowFinder windows_{rewriter_};
  std::vector<int> uses_;                // by the original's ids
  std::unordered_map<Id, int> readers_;  // by the builder's
  const AttentionFilter& accepts_;
};

}  // namespace

Function recognize_attention(const Function& function, const AttentionFilter& accepts) {
  return AttentionRecognizer(function, accepts).run();
}

}  // namespace graphrun::ir
