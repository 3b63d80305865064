// Exporters spell GELU in many orders, so expressions are compared after multiplying them out.
#include "codegen/gelu_pattern.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

namespace graphrun::codegen {
namespace {

using ir::Primitive;

/// Coefficients, by the powers of x and of its gate: erf(x/√2), or the tanh that stands for that.
using Polynomial = std::map<std::pair<int, int>, double>;

constexpr size_t kMostTerms = 2;

bool is_close(const Polynomial& found, const Polynomial& wanted, double tolerance) {
  return std::ranges::equal(found, wanted, [&](const auto& a, const auto& b) {
    return a.first == b.first && std::abs(a.second - b.second) <= tolerance * b.second;
  });
}

Polynomial added(Polynomial a, const Polynomial& b) {
  for (const auto& [powers, coefficient] : b) a[powers] += coefficient;
  return a;
}

Polynomial multiplied(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b)
      product[{left.first + right.first, left.second + right.second}] += left_coefficient * right_coefficient;
  }
  return product;
}

bool is_gate(const Expr& expr, const Polynomial& argument) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (!expr.accuracy) return false;
  // The model's constants were rounded to its dtype.
  const double rounding = expr.accuracy == DType::F16 ? 0x1p-11 : 0x1p-8;
  return expr.primitive == Primitive::Erf
             ? is_close(argument, {{{1, 0}, 1 / std::numbers::sqrt2}}, rounding)
             : is_close(argument, {{{1, 0}, kRootOfTwoOverPi}, {{3, 0}, 0.044715 * kRootOfTwoOverPi}},
                        rounding);
}

/// Empty if it is not a polynomial, given those of the earlier expressions.
Polynomial polynomial_of(const Expr& expr, const std::vector<Polynomial>& earlier) {
  if (expr.kind == Expr::Kind::Constant) return {{{0, 0}, expr.value.as<double>()}};
  const auto is_known = [&](int id) { return !earlier[id].empty() && earlier[id].size() <= kMostTerms; };
  if (expr.kind != Expr::Kind::Apply || !is_float(expr.dtype) ||
      !std::ranges::all_of(expr.operands, is_known))
    return {};
  const Polynomial& a = earlier[expr.operands.front()];
  const Polynomial& b = earlier[expr.operands.back()];
  switch (expr.primitive) {
    case Primitive::Convert: return a;
    case Primitive::Add: return added(a, b);
    case Primitive::Mul: return multiplied(a, b);
    case Primitive::Div:
      return b.size() == 1 && b.contains({0, 0}) ? multiplied(a, {{{0, 0}, 1 / b.at({0, 0})}}) : Polynomial();
    case Primitive::Erf:
    case Primitive::Tanh: return is_gate(expr, a) ? Polynomial{{{0, 1}, 1}} : Polynomial();
    default: return {};
  }
}

bool is_gelu_of(const Kernel& kernel, int root, int x) {
  std::vector<Polynomial> polynomials;
  for (int id = 0; id <= root; ++id)
    polynomials.push_back(id == x ? Polynomial{{{1, 0}, 1}} : polynomial_of(kernel.exprs[id], polynomials));
  return is_close(polynomials[root], {{{1, 0}, 0.5}, {{1, 1}, 0.5}}, 0);
}

}  // namespace

std::optional<int> match_half_precision_gelu(const Kernel& kernel, int root) {
  for (int x = 0; x < root; ++x) {
    if (is_gelu_of(kernel, root, x)) return x;
  }
  return std::nullopt;
}

}  // namespace graphrun::codegen
