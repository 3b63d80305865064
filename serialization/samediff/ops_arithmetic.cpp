#include <string>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// ND4J truncates the quotient of integers where the name promises to round it down.
template <OpName kForFloats, OpName kForIntegers>
Results by_dtype(OpCall& c) {
  return c.g.op(is_float(c.dtype()) ? kForFloats.text : kForIntegers.text, c.inputs());
}

DType unsigned_dtype(DType dtype) {
  if (!is_integer(dtype)) fail_argument("the operands are {}, not integers", dtype);
  return is_signed(dtype) ? *parse_dtype(format("u{}", 8 * size_of(dtype))) : dtype;
}

template <bool kLeft>
Results rotate_bits(OpCall& c) {
  const DType bits_dtype = unsigned_dtype(c.dtype());
  const auto width = static_cast<double>(8 * size_of(bits_dtype));
  const Var bits = cast(c.input(0), bits_dtype);
  const Var count = combine("rem", cast(c.input(1), bits_dtype), width);
  return c.with_dtype(bits_dtype, combine("or", combine("shift_left", bits, kLeft ? count : width - count),
                                          combine("shift_right", bits, kLeft ? width - count : count)));
}

Results bits_hamming_distance(OpCall& c) {
  const DType dtype = unsigned_dtype(c.operand(0).dtype);
  const Var differing = combine("xor", converted(c.operand(0), dtype), converted(c.operand(1), dtype));
  const Var places = c.g.constant(Tensor::integers(axis_range(0, 8 * size_of(dtype))).cast(dtype));
  const Var bits = combine("and", combine("shift_right", expand_dims(differing, {-1}), places), 1);
  return c.with_dtype(DType::I64, reduce("reduce_sum", cast(bits, DType::I64), {}));
}

/// NaN counts only where there is nothing else.
Results largest_number(OpCall& c) {
  Var best = c.input(0);
  for (size_t k = 1; k < c.input_count(); ++k)
    best = where(apply("is_nan", best), c.input(k), larger(c.input(k), best));
  return best;
}

Results clip_by_value(OpCall& c) {
  const auto bound = [&](size_t k) { return c.has_input(k + 1) ? c.input(k + 1) : c.scalar(c.reals(k)); };
  c.reals.ignore_from(0);
  return c.g.op("clip", {c.input(0), bound(0), bound(1)});
}

Results clip_by_norm(OpCall& c) {
  c.widen();
  const Var x = c.input(0);
  const Var limit = c.has_input(1) ? c.input(1) : c.scalar(c.reals(0));
  const Var norm = sqrt(reduce("reduce_sum", square(x), axes_or_all(c.g, c.integers.from(0)), true));
  return where(combine("greater", norm, limit), x * (limit / norm), x);
}

/// The slopes have the shape of one example, with 1 on the shared axes, but may be stored in any shape.
Results parametric_relu(OpCall& c) {
  const Var x = c.input(0);
  Integers shared = c.integers.from(0);
  for (int64_t& axis : shared) axis = std::max(axis, -kAllAxes) - 1;
  const Var shape = c.g.op("scatter", {slice(shape_of(x), 0, 1), c.g.integers(shared), c.index(1)});
  return combine("prelu", x, reshape(c.input(1), shape));
}

Var relu_with_floor(OpCall& c) {
  return c.reals(0, 0) == 0 ? relu(c.input(0)) : combine("maximum", c.input(0), c.reals(0));
}

template <OpName kOp>
Results along_axis_i0(OpCall& c) {
  return apply(kOp.text, c.input(0), {{"axis", c.integers(0, -1)}});
}

Results custom_dropout(OpCall& c) {
  c.integers.ignore_from(0);
  c.reals.ignore_from(0);
  c.flags.ignore_from(0);
  c.ignore_inputs_from(1);
  return Vars{dropped_in_training(c, c.input(0)),
              filled_like(c.input(0), 1)};  // later releases also give the mask
}

Results assertion(OpCall& c) {
  std::string message;
  for (size_t k = 1; k < c.input_count(); ++k) {
    const SourceVariable* fixed = c.operand(k).fixed;
    if (fixed != nullptr && !fixed->text.empty()) message += " " + fixed->text;
  }
  c.integers.ignore_from(0);  // how many elements to print
  const Var holds = reduce("reduce_min", c.condition(0), {});
  const Attributes attributes{{"message", "an assertion failed" + (message.empty() ? "" : ":" + message)}};
  return c.with_dtype(DType::Bool, apply("assert", holds, attributes));
}

Results pass_all(OpCall& c) {
  Vars results;
  for (size_t k = 0; k < c.input_count(); ++k)
    results.push_back(c.with_dtype(c.operand(k).dtype, c.operand(k).var));
  return results;
}

constexpr OpTranslation kElementwiseOps[] = {
    {"add mergeadd mergesum", kAllInputs, same_as<"add">},
    {"subtract", 2, same_as<"sub">},
    {"multiply", 2, same_as<"mul">},
    {"divide realdiv", 2, same_as<"div">},
    {"reversesubtract", 2, [](OpCall& c) -> Results { return c.input(1) - c.input(0); }},
    {"reversedivide", 2, [](OpCall& c) -> Results { return c.input(1) / c.input(0); }},
    {"squaredsubtract", 2, [](OpCall& c) -> Results { return square(c.input(0) - c.input(1)); }},
    {"divide_no_nan", 2, [](OpCall& c) -> Results { return divide_or_zero(c.input(0), c.input(1)); }},
    {"floordiv", 2, by_dtype<"floor_div", "div">},
    {"mod", 2, by_dtype<"mod", "rem">},
    {"floormod", 2, same_as<"mod">},
    {"Pow", 2, same_as<"pow">},
    {"tf_atan2", 2, same_as<"atan2">},
    {"maximum", 2, [](OpCall& c) -> Results { return larger(c.input(0), c.input(1)); }},
    {"mergemax", kAllInputs, largest_number},
    {"minimum", 2, [](OpCall& c) -> Results { return smaller(c.input(0), c.input(1)); }},
    {"mergeavg", kAllInputs,
     [](OpCall& c) -> Results {
       c.widen();
       return c.g.op("add", c.inputs()) / static_cast<double>(c.input_count());
     }},
    {"mergemaxindex", kAllInputs,
     [](OpCall& c) -> Results {
       c.integers.ignore_from(0);  // the dtype
       return c.with_dtype(DType::I64, reduce("arg_max", stack(c.inputs()), c.g.integers({0})));
     }},
    {"assign", 0,
     [](OpCall& c) -> Results { return combine("broadcast", c.input(1), shape_of(c.operand(0).var)); }},
    {"cast", 0,
     [](OpCall& c) -> Results {
       c.integers.ignore_from(0);  // the declared dtype says the same
       return c.input(0);
     }},
    {"biasadd", 2,
     [](OpCall& c) -> Results {
       return c.input(0) +
              c.g.op("along_axis", {c.input(1), c.input(0)}, {{"axis", c.flags(0, false) ? 1 : -1}});
     }},

    {"equals", 2, tested_by<"equal">},
    {"not_equals", 2, tested_by<"not_equal">},
    {"less", 2, tested_by<"less">},
    {"less_equal", 2, tested_by<"less_equal">},
    {"greater", 2, tested_by<"greater">},
    {"greater_equal", 2, tested_by<"greater_equal">},
    {"boolean_and", 0, logical<"and">},
    {"boolean_or", 0, logical<"or">},
    {"boolean_xor", 0, logical<"xor">},
    {"boolean_not", 0,
     [](OpCall& c) -> Results { return c.with_dtype(DType::Bool, apply("not", c.condition(0))); }},

    {"bitwise_and", 2, same_as<"and">},
    {"bitwise_or", 2, same_as<"or">},
    {"bitwise_xor", 2, same_as<"xor">},
    {"toggle_bits", 1, same_as<"not">},
    {"shift_bits", 1, same_as<"shift_left">},
    {"rshift_bits", 1, same_as<"shift_right">},
    {"cyclic_shift_bits", 1, rotate_bits<true>},
    {"cyclic_rshift_bits", 1, rotate_bits<false>},
    {"bits_hamming_distance", 0, bits_hamming_distance},

    {"relu", 1, [](OpCall& c) -> Results { return relu_with_floor(c); }},
    {"relu6", 1, [](OpCall& c) -> Results { return smaller(relu_with_floor(c), c.scalar(6)); }},
    {"lrelu", 1,
     [](OpCall& c) -> Results { return apply("leaky_relu", c.input(0), {{"alpha", c.reals(0, 0.01)}}); }},
    {"elu", 1, [](OpCall& c) -> Results { return apply("elu", c.input(0), {{"alpha", c.reals(0, 1)}}); }},
    {"thresholdedrelu", 1,
     [](OpCall& c) -> Results {
       return apply("thresholded_relu", c.input(0), {{"threshold", c.reals(0, 0)}});
     }},
    {"prelu", 2, parametric_relu},
    {"crelu", 1, [](OpCall& c) -> Results { return relu(concat({c.input(0), -c.input(0)}, -1)); }},
    {"softmax", 1, along_axis_i0<"softmax">},
    {"log_softmax", 1, along_axis_i0<"log_softmax">},
    {"clipbyvalue ClipByValue", 1, clip_by_value},
    {"clipbynorm", 1, clip_by_norm},
    {"dropout", 1, custom_dropout},

    {"identity_n stop_gradient", 0, pass_all},
    {"Assert", 0, assertion},
    {"noop", 0,
     [](OpCall& c) -> Results {
       c.ignore_inputs_from(0);
       return c.scalar(0);
     }},
};

}  // namespace

OpGroup arithmetic_group() { return {"Arithmetic and activations", Role::Custom, kElementwiseOps}; }

}  // namespace graphrun::samediff
