// ND4J's numbered ops. Their numbers collide, so they are told apart by name.
#include <cmath>
#include <numbers>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// The second operand of a scalar op is stored in the node, unless it is an input.
Var second_operand(OpCall& c) {
  if (c.has_input(1)) return c.input(1);
  if (!c.node.scalar || c.node.scalar->size() != 1) fail_argument("the scalar is missing");
  return c.scalar(c.node.scalar->at(0));
}

bool scalar_is_zero(const OpCall& c) {
  return !c.has_input(1) && c.node.scalar && c.node.scalar->size() == 1 &&
         c.node.scalar->at(0).as<double>() == 0;
}

template <OpName kOp>
Results with_scalar(OpCall& c) {
  return combine(kOp.text, c.input(0), second_operand(c));
}

template <OpName kOp>
Results compared_with_scalar(OpCall& c) {
  return c.with_dtype(DType::Bool, with_scalar<kOp>(c)[0]);
}

template <OpName kOp>
Results logical_with_scalar(OpCall& c) {
  return c.with_dtype(DType::Bool, combine(kOp.text, c.condition(0), cast(second_operand(c), DType::Bool)));
}

/// A formula of several steps, which must not round after each in f16.
template <Var (*kFormula)(Var)>
Results formula(OpCall& c) {
  c.widen();
  return kFormula(c.input(0));
}

Var sigmoid_gelu(Var x) { return x * sigmoid(x * 1.702); }

/// Not the usual tanh form: ND4J has the constant inside the cube.
Var precise_gelu(Var x) {
  const Var scaled = x * 0.044715;
  return x * 0.5 * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + square(scaled) * scaled)));
}

Var rational_tanh(Var x) {
  const Var u = x * (2.0 / 3);
  return 1.7159 * apply("sign", u) * (1 - 1 / (1 + abs(u) + square(u) + 1.41645 * square(square(u))));
}

Var floored_relu(OpCall& c) { return scalar_is_zero(c) ? relu(c.input(0)) : with_scalar<"maximum">(c)[0]; }

Var ieee_remainder(OpCall& c) {
  c.widen();
  const Var x = c.input(0);
  const Var y = abs(second_operand(c));
  // Exact, unlike x - round(x / y) * y. Taken over 2y, so that a tie can go to the even quotient.
  Var rest = combine("rem", abs(x), y * 2);
  const Var passed_one = combine("greater", rest * 2, y);
  rest = where(passed_one, rest - y, rest);
  rest = where(combine("and", passed_one, combine("greater_equal", rest * 2, y)), rest - y, rest);
  return where(combine("less", x, 0), -rest, rest);
}

/// Whether x meets one of ND4J's numbered conditions, given by the parameters at these positions.
Var meets_condition(OpCall& c, Var x, size_t epsilon, size_t mode) {
  const double value = c.reals(0);
  const Var v = c.scalar(value);
  const auto is_near = [&] { return combine("less_equal", abs(x - v), c.scalar(c.reals(epsilon))); };
  switch (convert_element<int>(c.reals(mode))) {
    case 0: return is_near();
    case 1: return combine("greater", abs(x - v), c.scalar(c.reals(epsilon)));
    case 2: return combine("less", x, v);
    case 3: return combine("greater", x, v);
    case 4: return combine("less_equal", x, v);
    case 5: return combine("greater_equal", x, v);
    case 6: return combine("less", abs(x), v);
    case 7: return combine("greater", abs(x), v);
    case 8: return apply("is_inf", x);
    case 9: return apply("is_nan", x);
    case 10: return combine("equal", x, v);
    case 11: return combine("not_equal", x, v);
    case 12: return combine("greater_equal", abs(x), v);
    case 13: return combine("less_equal", abs(x), v);
    case 14: return apply("is_finite", x);
    case 15: return apply("not", apply("is_finite", x));
    default: fail_unsupported("the condition has mode {}", c.reals(mode));
  }
}

Results compare_and_set(OpCall& c) {
  const Var x = c.input(0);
  const Var replacement = c.has_input(1) ? c.input(1) : c.scalar(c.reals(1));
  return where(meets_condition(c, c.has_input(1) ? replacement : x, 2, 3), replacement, x);
}

template <OpName kComparison>
Results by_magnitude(OpCall& c) {
  return where(combine(kComparison.text, abs(c.input(0)), abs(c.input(1))), c.input(0), c.input(1));
}

Results is_within_epsilon(OpCall& c) {
  return c.with_dtype(DType::Bool,
                      combine("less_equal", abs(c.input(0) - second_operand(c)), c.reals(0, 1e-5)));
}

/// The axes and the shape of the result of a legacy reduction.
class LegacyReduction {
 public:
  /// An input after the operands overrides the axes in the node. If it is empty, nothing is reduced.
  explicit LegacyReduction(OpCall& c, size_t operands = 1)
      : keep_dims_(c.flags.has(0) ? c.flags(0) != 0 : c.node.keep_dims.value_or(false)) {
    c.widen();
    if (!c.has_input(operands)) {
      axes_ = axes_or_all(c.g, c.node.axes);
    } else if (c.constant_integers(operands) != Integers{kAllAxes}) {
      axes_ = c.indices(operands);
    }
  }

  Var operator()(std::string op, Var x, Attributes attributes = {}) const {
    attributes.set({"keep_dims", keep_dims_});
    return x.builder->op(std::move(op), {x, axes_}, std::move(attributes));
  }
  /// y in the shape of x; or, if it is smaller, in that of one reduced part of x, to be compared with each.
  Var partner_of(Var x, Var y) const {
    const Var shape = shape_of(x);
    if (!axes_) return reshape(y, shape);
    const Var part = x.builder->op("scatter", {filled_like(shape, 1), axes_, gather(shape, axes_)});
    return reshape(y, where(combine("less", size_of(y), size_of(x)), part, shape));
  }

  Var sum(Var x) const { return (*this)("reduce_sum", x); }

 private:
  bool keep_dims_;
  Var axes_;
};

Var unchanged(Var x) { return x; }
Var is_zero(Var x) { return combine("equal", x, 0); }
Var is_not_zero(Var x) { return combine("not_equal", x, 0); }
Var is_nan(Var x) { return apply("is_nan", x); }
Var is_inf(Var x) { return apply("is_inf", x); }

template <OpName kOp, Var (*kPrepare)(Var) = unchanged>
Results reduced(OpCall& c) {
  const LegacyReduction over(c);
  return over(kOp.text, kPrepare(c.input(0)));
}

template <DType kResult, OpName kOp, Var (*kPrepare)(Var) = unchanged>
Results reduced_to(OpCall& c) {
  const LegacyReduction over(c);
  const Var prepared = kPrepare(c.operand(0).var);
  const bool counts = std::string_view(kOp.text) == "reduce_sum";
  return c.with_dtype(kResult, over(kOp.text, counts ? cast(prepared, kResult) : prepared));
}

Var entropy(OpCall& c) {
  const LegacyReduction over(c);
  return -over.sum(c.input(0) * log(c.input(0)));
}

Var legacy_variance(OpCall& c) {
  const LegacyReduction over(c);
  return over("reduce_variance", c.input(0), {{"unbiased", c.node.bias_corrected.value_or(true)}});
}

/// The condition is tested in the dtype of the input, not in that of the count or index.
Var input_meets_condition(OpCall& c) {
  OpCall test(c.g, c.node, {c.operand(0)}, {}, 1);
  return meets_condition(test, test.input(0), 1, 2);
}

template <bool kLast>
Results index_of_match(OpCall& c) {
  const LegacyReduction over(c);
  const Var matches = input_meets_condition(c);
  return c.with_dtype(DType::I64,
                      where(over("reduce_max", matches), over("arg_max", matches, {{"last", kLast}}), -1));
}

template <Var (*kDistance)(const LegacyReduction&, Var, Var)>
Results distance(OpCall& c) {
  const LegacyReduction over(c, 2);
  return kDistance(over, c.input(0), over.partner_of(c.input(0), c.input(1)));
}

Var manhattan(const LegacyReduction& over, Var x, Var y) { return over.sum(abs(x - y)); }
Var euclidean(const LegacyReduction& over, Var x, Var y) { return sqrt(over.sum(square(x - y))); }
Var dot(const LegacyReduction& over, Var x, Var y) { return over.sum(x * y); }
Var cosine(const LegacyReduction& over, Var x, Var y) {
  return dot(over, x, y) / (sqrt(dot(over, x, x)) * sqrt(dot(over, y, y)));
}
Var cosine_distance(const LegacyReduction& over, Var x, Var y) { return 1 - cosine(over, x, y); }
Var jaccard(const LegacyReduction& over, Var x, Var y) {
  return 1 - over.sum(combine("minimum", x, y)) / over.sum(combine("maximum", x, y));
}
Var hamming(const LegacyReduction& over, Var x, Var y) {
  return over("reduce_mean", combine("cast_like", combine("not_equal", x, y), x));
}

constexpr OpTranslation kLegacyOps[] = {
    {"abs", 1, same_as<"abs">},
    {"sign", 1, [](OpCall& c) -> Results { return where(is_nan(c.input(0)), 0, apply("sign", c.input(0))); }},
    {"neg", 1, same_as<"neg">},
    {"ceil", 1, same_as<"ceil">},
    {"floor", 1, same_as<"floor">},
    {"rint", 1, same_as<"round">},
    {"round", 1, [](OpCall& c) -> Results { return apply("round", c.input(0), {{"halves", "away"}}); }},
    {"square", 1, same_as<"square">},
    {"cube", 1, [](OpCall& c) -> Results { return square(c.input(0)) * c.input(0); }},
    {"sqrt", 1, same_as<"sqrt">},
    {"rsqrt", 1, same_as<"rsqrt">},
    {"Reciprocal", 1, same_as<"reciprocal">},
    {"oneminus", 1, [](OpCall& c) -> Results { return 1 - c.input(0); }},
    {"timesoneminus", 1, [](OpCall& c) -> Results { return c.input(0) * (1 - c.input(0)); }},
    {"exp", 1, same_as<"exp">},
    {"expm1", 1, same_as<"expm1">},
    {"log", 1, same_as<"log">},
    {"log1p", 1, same_as<"log1p">},
    {"erf", 1, same_as<"erf">},
    {"erfc", 1, same_as<"erfc">},
    {"sin", 1, same_as<"sin">},
    {"cos", 1, same_as<"cos">},
    {"tan", 1, same_as<"tan">},
    {"asin", 1, same_as<"asin">},
    {"acos", 1, same_as<"acos">},
    {"atan", 1, same_as<"atan">},
    {"sinh", 1, same_as<"sinh">},
    {"cosh", 1, same_as<"cosh">},
    {"tanh", 1, same_as<"tanh">},
    {"asinh", 1, same_as<"asinh">},
    {"acosh", 1, same_as<"acosh">},
    {"atanh", 1, same_as<"atanh">},

    {"relu", 2, [](OpCall& c) -> Results { return floored_relu(c); }},
    {"relu6", 2, [](OpCall& c) -> Results { return smaller(floored_relu(c), c.scalar(6)); }},
    {"leakyrelu", 2, with_scalar<"prelu">},
    {"step", 2, compared_with_scalar<"greater">},
    {"sigmoid", 1, same_as<"sigmoid">},
    {"hard_sigmoid", 1, same_as<"hard_sigmoid">},
    {"logsigmoid", 1, [](OpCall& c) -> Results { return -apply("softplus", -c.input(0)); }},
    {"hardtanh", 1,
     [](OpCall& c) -> Results { return c.g.op("clip", {c.input(0), c.scalar(-1), c.scalar(1)}); }},
    {"rational_tanh", 1, formula<rational_tanh>},
    {"rectified_tanh", 1, [](OpCall& c) -> Results { return relu(tanh(c.input(0))); }},
    {"softplus", 1, same_as<"softplus">},
    {"softsign", 1, same_as<"softsign">},
    {"selu", 1, same_as<"selu">},
    {"swish", 1, same_as<"silu">},
    {"mish", 1, same_as<"mish">},
    {"gelu", 1, formula<sigmoid_gelu>},
    {"precise_gelu", 1, formula<precise_gelu>},
    {"old_assign", 1, [](OpCall& c) -> Results { return c.input(0); }},
    {"dropout dropout_inverted alpha_dropout", 1,
     [](OpCall& c) -> Results { return dropped_in_training(c, c.input(0)); }},

    {"add_scalar", 2, with_scalar<"add">},
    {"sub_scalar", 2, with_scalar<"sub">},
    {"mul_scalar", 2, with_scalar<"mul">},
    {"div_scalar", 2, with_scalar<"div">},
    {"rsub_scalar", 2, [](OpCall& c) -> Results { return second_operand(c) - c.input(0); }},
    {"rdiv_scalar", 2, [](OpCall& c) -> Results { return second_operand(c) / c.input(0); }},
    {"max_scalar max_pairwise", 2,
     [](OpCall& c) -> Results { return larger(c.input(0), second_operand(c)); }},
    {"scalar_min min_pairwise", 2,
     [](OpCall& c) -> Results { return smaller(c.input(0), second_operand(c)); }},
    {"fmod_scalar fmod", 2, with_scalar<"rem">},
    {"pow pow_pairwise", 2, with_scalar<"pow">},
    {"remainder_scalar remainder", 2, [](OpCall& c) -> Results { return ieee_remainder(c); }},
    {"log_x", 2, [](OpCall& c) -> Results { return log(c.input(0)) / log(second_operand(c)); }},
    {"set_scalar set copy", 2,
     [](OpCall& c) -> Results { return combine("broadcast", second_operand(c), shape_of(c.input(0))); }},
    {"replace_nans", 2,
     [](OpCall& c) -> Results { return where(is_nan(c.input(0)), second_operand(c), c.input(0)); }},
    {"amax_pairwise", 2, by_magnitude<"greater">},
    {"amin_pairwise", 2, by_magnitude<"less">},
    {"axpy", 2, [](OpCall& c) -> Results { return c.input(0) * c.reals(0) + c.input(1); }},
    {"RelativeError", 2,
     [](OpCall& c) -> Results {
       return divide_or_zero(abs(c.input(0) - c.input(1)), abs(c.input(0)) + abs(c.input(1)));
     }},
    {"linspace linspace_random", 2,
     [](OpCall& c) { return find_translation(Role::Custom, "lin_space")->translate(c); }},

    {"equals_scalar", 2, compared_with_scalar<"equal">},
    {"notequals_scalar", 2, compared_with_scalar<"not_equal">},
    {"lessthan_scalar", 2, compared_with_scalar<"less">},
    {"lessthanorequal_scalar", 2, compared_with_scalar<"less_equal">},
    {"greaterthan_scalar", 2, compared_with_scalar<"greater">},
    {"greaterthanorequal_scalar", 2, compared_with_scalar<"greater_equal">},
    {"eps_scalar eps", 2, is_within_epsilon},
    {"and", 0, logical<"and">},
    {"or", 0, logical<"or">},
    {"xor not", 0, logical<"xor">},
    {"and_scalar", 2, logical_with_scalar<"and">},
    {"or_scalar", 2, logical_with_scalar<"or">},
    {"xor_scalar not_scalar", 2, logical_with_scalar<"xor">},
    {"bool_not", 0,
     [](OpCall& c) -> Results { return c.with_dtype(DType::Bool, apply("not", c.condition(0))); }},
    {"isinf", 1, tested_by<"is_inf">},
    {"isnan", 1, tested_by<"is_nan">},
    {"isfinite", 1, tested_by<"is_finite">},
    {"cas", 2, compare_and_set},
    {"car", 2,
     [](OpCall& c) -> Results {
       return where(meets_condition(c, c.input(0), 2, 3), c.input(1), c.input(0));
     }},
    {"match_condition_transform", 0,
     [](OpCall& c) -> Results { return c.with_dtype(DType::Bool, input_meets_condition(c)); }},

    {"reduce_sum", 1, reduced<"reduce_sum">},
    {"reduce_prod", 1, reduced<"reduce_product">},
    {"reduce_max", 1, reduced<"reduce_max">},
    {"reduce_min", 1, reduced<"reduce_min">},
    {"reduce_mean", 1, reduced<"reduce_mean">},
    {"asum reduce_norm1", 1, reduced<"reduce_sum", abs>},
    {"amax reduce_normmax", 1, reduced<"reduce_max", abs>},
    {"amin", 1, reduced<"reduce_min", abs>},
    {"amean", 1, reduced<"reduce_mean", abs>},
    {"reduce_sqnorm", 1, reduced<"reduce_sum", square>},
    {"reduce_norm2", 1, [](OpCall& c) -> Results { return sqrt(reduced<"reduce_sum", square>(c)[0]); }},
    {"entropy", 1, [](OpCall& c) -> Results { return entropy(c); }},
    {"logentropy", 1, [](OpCall& c) -> Results { return log(entropy(c)); }},
    {"shannonentropy", 1, [](OpCall& c) -> Results { return entropy(c) * std::numbers::log2e; }},
    {"var", 1, [](OpCall& c) -> Results { return legacy_variance(c); }},
    {"std", 1, [](OpCall& c) -> Results { return sqrt(legacy_variance(c)); }},
    {"countNonZero", 0, reduced_to<DType::I64, "reduce_sum", is_not_zero>},
    {"countZero", 0, reduced_to<DType::I64, "reduce_sum", is_zero>},
    {"match_condition", 0,
     [](OpCall& c) -> Results {
       return c.with_dtype(DType::I64, LegacyReduction(c).sum(cast(input_meets_condition(c), DType::I64)));
     }},
    {"any", 0, reduced_to<DType::Bool, "reduce_max", is_not_zero>},
    {"all", 0, reduced_to<DType::Bool, "reduce_min", is_not_zero>},
    {"hasnan", 0, reduced_to<DType::Bool, "reduce_max", is_nan>},
    {"hasinf", 0, reduced_to<DType::Bool, "reduce_max", is_inf>},
    {"imax", 0, reduced_to<DType::I64, "arg_max">},
    {"imin", 0, reduced_to<DType::I64, "arg_min">},
    {"iamax", 0, reduced_to<DType::I64, "arg_max", abs>},
    {"iamin", 0, reduced_to<DType::I64, "arg_min", abs>},
    {"first_index", 0, index_of_match<false>},
    {"last_index", 0, index_of_match<true>},
    {"manhattan", 2, distance<manhattan>},
    {"euclidean", 2, distance<euclidean>},
    {"dot", 2, distance<dot>},
    {"cosinesimilarity", 2, distance<cosine>},
    {"cosinedistance", 2, distance<cosine_distance>},
    {"jaccarddistance", 2, distance<jaccard>},
    {"hammingdistance", 2, distance<hamming>},
};

}  // namespace

OpGroup legacy_group() { return {"Legacy ops", Role::Legacy, kLegacyOps}; }

}  // namespace graphrun::samediff
