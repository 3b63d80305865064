// Linear algebra beyond products.
#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

/// Gaussian elimination with partial pivoting, in f64. Rows are marked as used instead of being swapped, so
/// every step has the same shapes. A swap would have passed over the free rows above the pivot, and each of
/// those turns the sign.
Results translate_det(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var size = size_of_axis(n.input(0), -1);
  const Var is_square = g.op("equal", {size, size_of_axis(n.input(0), -2)});
  const Var matrices =
      cast(g.op("assert", {is_square, n.input(0)}, {{"message", "the matrices are not square"}}), DType::F64);
  const Var rows = expand_dims(count_up_to(size), {1});
  const Var zero = g.scalar_like(matrices, 0);
  const auto eliminate = [&](Var index, const Vars& state) {
    const Var a = state[0];
    const Var is_free = state[1];
    const Var column = g.op("gather", {a, reshape(index, {1})}, {{"axis", -1}});
    const Var magnitudes = g.op("select", {is_free, apply("abs", column), g.scalar_like(a, -1)});
    const Var pivot_row = g.op("arg_max", {magnitudes, g.integers({-2})}, {{"keep_dims", true}});
    const Var is_pivot = g.op("equal", {rows, pivot_row});
    const auto at_pivot = [&](Var x) { return reduce_sum(g.op("select", {is_pivot, x, zero}), {-2}, true); };
    const Var pivot = at_pivot(column);
    const Var is_passed = g.op("and", {is_free, g.op("less", {rows, pivot_row})});
    const Var sign =
        g.op("reduce_product", {1 - 2 * cast_like(is_passed, a), g.integers({-2})}, {{"keep_dims", true}});
    const Var factors = g.op("select", {cast(pivot, DType::Bool), column / pivot, zero});
    return Vars{a - factors * at_pivot(a), g.op("xor", {is_free, is_pivot}), state[2] * sign * pivot};
  };
  const auto ones_over = [&](const Integers& axes) {
    return apply("full_like", reduce_sum(matrices, axes, true), {{"value", 1.0}});
  };
  const Vars last =
      counted_loop(size, {matrices, cast(ones_over({-1}), DType::Bool), ones_over({-2, -1})}, eliminate);
  return cast_like(g.op("squeeze", {last[2], g.integers({-2, -1})}), n.input(0));
}

constexpr Translation kMatrixTranslations[] = {{"Det", translate_det}};

}  // namespace

Translations matrix_translations() { return kMatrixTranslations; }

}  // namespace graphrun::onnx
