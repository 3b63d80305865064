// Values that algebraic shortcuts, narrow accumulators and careless fusion get wrong.
#include <cmath>
#include <limits>

#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

OpCases special_value_cases() {
  const Tensor left = f32({3}, {NAN, 1, -1});
  const Tensor right = f32({3}, {1, NAN, 2});
  const Tensor rows = f32({3, 3}, {NAN, 1, 2, 1, NAN, 2, 1, 2, NAN});
  const Tensor nans = f32({3}, {NAN, NAN, NAN});
  return {
      {"times_zero_keeps_nan",
       {f32({3}, {NAN, INFINITY, 2})},
       [](auto&, const Vars& x) { return Vars{x[0] * 0.0, x[0] - x[0], x[0] / x[0]}; },
       {f32({3}, {NAN, NAN, 0}), f32({3}, {NAN, NAN, 0}), f32({3}, {NAN, NAN, 1})}},
      {"plus_zero_clears_the_sign",
       {f32({1}, {-0.0F})},
       [](auto&, const Vars& x) { return Vars{1.0 / (x[0] + 0.0), 1.0 / (x[0] - 0.0), 1.0 / (0.0 - -x[0])}; },
       {f32({1}, {INFINITY}), f32({1}, {-INFINITY}), f32({1}, {INFINITY})}},
      op_case("maximum_keeps_nan", "maximum", {left, right}, {}, {}, {f32({3}, {NAN, NAN, 2})}),
      op_case("minimum_keeps_nan", "minimum", {left, right}, {}, {}, {f32({3}, {NAN, NAN, -1})}),
      op_case("relu_keeps_nan", "relu", {left}, {}, {}, {f32({3}, {NAN, 1, 0})}),
      op_case("reduce_max_keeps_nan", "reduce_max", {rows}, {ints({1})}, {}, {nans}),
      op_case("reduce_min_keeps_nan", "reduce_min", {rows}, {ints({0})}, {}, {nans}),
  };
}

OpCases integer_cases() {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const auto divisions = [](GraphBuilder& g, const Vars& x) {
    return Vars{g.op("div", x), g.op("floor_div", x), g.op("rem", x), g.op("mod", x)};
  };
  const auto folded_too = [=](const char* name, const Tensor& a, const Tensor& b,
                              std::vector<Tensor> expected) {
    const auto folded = [=](GraphBuilder& g, const Vars&) {
      return divisions(g, {g.constant(a), g.constant(b)});
    };
    const auto by_literal = [=](GraphBuilder& g, const Vars& x) {
      return divisions(g, {x[0], g.constant(b)});
    };
    return OpCases{{name, {a, b}, divisions, expected},
                   {std::string(name) + "_folded", {}, folded, expected},
                   {std::string(name) + "_known_divisor", {a}, by_literal, expected}};
  };
  const Tensor lowest_i32 = ints({std::numeric_limits<int32_t>::min()}).cast(DType::I32);
  const Tensor zero_i32 = ints({0}).cast(DType::I32);
  OpCases cases = {op_case("int64_is_exact", "add", {ints({(int64_t{1} << 53) + 1})}, {ints({2})}, {},
                           {ints({9007199254740995})})};
  for (const OpCases& more : {
           folded_too("mixed_signs", ints({-7, 7}), ints({2, -2}),
                      {ints({-3, -3}), ints({-4, -4}), ints({-1, 1}), ints({1, -1})}),
           folded_too("over_zero", ints({5, -5}), ints({0}), std::vector(4, ints({0, 0}))),
           folded_too("lowest_over_minus_one", ints({kLowest}), ints({-1}),
                      {ints({kLowest}), ints({kLowest}), ints({0}), ints({0})}),
           folded_too("lowest_i32_over_minus_one", lowest_i32, ints({-1}).cast(DType::I32),
                      {lowest_i32, lowest_i32, zero_i32, zero_i32}),
       }) {
    cases.insert(cases.end(), more.begin(), more.end());
  }
  return cases;
}

OpCases structure_cases() {
  return {
      op_case("layer_norm_far_from_zero", "layer_norm", {f32({4}, {40000, 40001, 40002, 40003})}, {}, {},
              {f32({4}, {-1.341635F, -0.447212F, 0.447212F, 1.341635F})}),
      op_case("rms_norm_past_the_range_of_f16", "rms_norm", {Tensor::full({DType::F16, {1024}}, 20000)}, {},
              {}, {Tensor::full({DType::F16, {1024}}, 1)}),
      {"zero_padding_is_not_pooling_padding",
       {f32({1, 1, 2}, {-3, -2})},
       [](GraphBuilder& g, const Vars& x) {
         const Var padded = g.op("pad", {x[0], g.integers({0, 0, 1, 0, 0, 1})});
         return Vars{apply("max_pool", padded, {{"window", Integers{2}}, {"strides", Integers{2}}})};
       },
       {f32({1, 1, 2}, {0, 0})}},
      {"a_fused_value_is_an_output_too",
       {f32({2}, {-3, 2})},
       [](auto&, const Vars& x) {
         const Var t = x[0] + 1;
         return Vars{t, relu(t)};
       },
       {f32({2}, {-2, 3}), f32({2}, {0, 3})}},
      op_case("matmul_over_nothing", "matmul", {f32({2, 0}, {}), f32({0, 3}, {})}, {}, {},
              {f32({2, 3}, {0, 0, 0, 0, 0, 0})}),
      {"loop_that_swaps_its_state",
       {i64({}, {10})},
       [](GraphBuilder& g, const Vars& x) {
         const Var zero = g.scalar_like(x[0], 0);
         const Vars last = g.while_loop(
             {zero, zero, zero + 1}, [&](const Vars& s) { return g.op("less", {s[0], x[0]}); },
             [](const Vars& s) { return Vars{s[0] + 1, s[2], s[1] + s[2]}; });
         return Vars{last[1], last[2]};
       },
       {i64({}, {55}), i64({}, {89})}},
  };
}

}  // namespace

OpCases pitfall_cases() {
  OpCases cases;
  for (const OpCases& more : {special_value_cases(), integer_cases(), structure_cases()})
    cases.insert(cases.end(), more.begin(), more.end());
  return cases;
}

}  // namespace graphrun::test
