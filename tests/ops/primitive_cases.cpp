// Every elementwise primitive and conversion, in every dtype, on ordinary and awkward values.
#include <cmath>

#include "graph/format.h"
#include "tests/ops/op_case.h"

namespace graphrun::test {
namespace {

/// All pairs of some values; `second` gives the right-hand side of each.
Tensor pair_operand(const std::vector<Scalar>& values, DType dtype, bool second) {
  const int64_t count = std::ssize(values);
  Tensor tensor = Tensor::uninitialized({dtype, {count * count}});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, values[second ? i % count : i / count]);
  return tensor;
}

std::vector<Tensor> operand_pairs(DType dtype) {
  const std::vector<Scalar> values =
      is_float(dtype)
          ? std::vector<Scalar>{0.0, -0.0, 0.5, -0.75, 2.5, -3.0, INFINITY, -INFINITY, NAN, 1.0}
          : std::vector<Scalar>{
                0, 1, -1, 7, -7, 2, 8 * size_of(dtype), Scalar::lowest(dtype), Scalar::highest(dtype)};
  return {pair_operand(values, dtype, false), pair_operand(values, dtype, true)};
}

/// The results of one dtype are joined, which keeps the number of kernels down.
OpCase joined_case(std::string name, DType dtype, Texts unary, Texts binary) {
  return {format("{}_{}", name, dtype), operand_pairs(dtype), [=](GraphBuilder& g, const Vars& x) {
            Vars results;
            for (const std::string& op : unary) results.push_back(g.op(op, {x[0]}));
            for (const std::string& op : binary) results.push_back(g.op(op, x));
            Vars joined;
            for (size_t first = 0; first < results.size(); first += 4) {
              joined.push_back(g.op(
                  "stack", {results.begin() + static_cast<int64_t>(first),
                            results.begin() + static_cast<int64_t>(std::min(first + 4, results.size()))}));
            }
            return joined;
          }};
}

/// Whole vectors of the operands fit 32 bits, some only just, and others hold one that does not.
OpCase division_case(DType dtype) {
  Tensor dividends = Tensor::uninitialized({dtype, {160}});
  Tensor divisors = Tensor::uninitialized(dividends.type());
  for (int64_t i = 0; i < dividends.size(); ++i) {
    const int64_t sign = is_signed(dtype) && i % 3 == 0 ? -1 : 1;
    dividends.set(i, i == 3 ? sign * INT32_MAX - 1 : sign * (INT32_MAX - i * i + (i == 100 ? 20'000 : 0)));
    divisors.set(i, i % 4 == 3 ? sign : i % 4 == 2 ? INT32_MAX - i * i + i % 8 / 4 : i * 7);
  }
  return {format("division_of_large_{}", dtype), {dividends, divisors}, [](GraphBuilder& g, const Vars& x) {
            return Vars{g.op("div", x), g.op("rem", x)};
          }};
}

OpCase cast_case(DType from) {
  return {format("casts_from_{}", from), {operand_pairs(from)[1]}, [](GraphBuilder& g, const Vars& x) {
            const Var shared = g.op("maximum", {x[0], x[0]});  // so that all the casts are one kernel
            Vars results;
            for (const DType to : kAllDTypes) results.push_back(cast(shared, to));
            return results;
          }};
}

OpCase reduction_case(DType dtype) {
  return {format("reductions_{}", dtype), {noise({3, 5}, dtype)}, [=](GraphBuilder& g, const Vars& x) {
            const Var largest = reduce_max(x[0], {1}, true);
            const Var smallest = g.op("reduce_min", {g.op("minimum", {x[0], largest}), g.integers({1})},
                                      {{"keep_dims", true}});
            if (dtype == DType::Bool) return Vars{largest, smallest};
            return Vars{largest, reduce_sum(x[0] + smallest, {1}),
                        g.op("reduce_product", {x[0], g.integers({0})})};
          }};
}

}  // namespace

OpCases primitive_cases() {
  OpCases cases;
  for (const DType dtype : kAllDTypes) {
    cases.push_back(joined_case("comparisons", dtype, {"is_nan"}, {"equal", "less", "less_equal"}));
    cases.push_back(cast_case(dtype));
    cases.push_back(reduction_case(dtype));
    if (dtype == DType::Bool)
      cases.push_back(joined_case("logic", dtype, {"not"}, {"and", "or", "xor", "maximum", "minimum"}));
    if (dtype != DType::Bool)
      cases.push_back(joined_case("arithmetic", dtype, {"neg", "abs"},
                                  {"add", "sub", "mul", "div", "maximum", "minimum"}));
    if (is_integer(dtype) && size_of(dtype) >= 4) cases.push_back(division_case(dtype));
    if (is_integer(dtype))
      cases.push_back(joined_case("bits", dtype, {"not"},
                                  {"and", "or", "xor", "shift_left", "shift_right", "rem", "mod"}));
    if (is_float(dtype)) {
      cases.push_back(joined_case(
          "functions", dtype,
          {"floor", "ceil", "round", "sqrt", "exp",  "expm1", "log",  "log1p", "tanh",  "erf",  "erfc",
           "sin",   "cos",  "tan",   "asin", "acos", "sinh",  "cosh", "asinh", "acosh", "atanh"},
          {"rem", "pow", "atan2"}));
    }
  }
  cases.push_back(op_case("bitcast", "bitcast", {f32({2}, {1, -2}).cast(DType::F16)}, {},
                          {{"to", DType::U16}}, {ints({0x3c00, 0xc000}).cast(DType::U16)}));
  return cases;
}

}  // namespace graphrun::test
