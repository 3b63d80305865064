// Tensor cores are fed 16 bytes at a time, and a product whose rows are no multiple of that takes six times
// as long. So a large one, as with a vocabulary of 50,257, is padded with zeros, and so are the heads of
// an attention.
//
//   %2 = matmul %0, %1 : f16[1020,50257]     =>     %2 = matmul %0, (pad %1) : f16[1020,50264]
//                                                   %3 = slice %2 : f16[1020,50257]
#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Below these, the copies would take longer than they save.
constexpr double kFewestMultiplyAdds = 2.5e8;
constexpr int64_t kFewestRows = 64;
constexpr int64_t kFewestRowsByWeights = 8;
constexpr double kFewestScores = 2e6;
constexpr double kFewestScoreTerms = 2e7;

/// A side that varies counts as round.
int64_t side_of(const Dim& extent) {
  constexpr int64_t kRoundSide = 64;
  return extent.is_static() ? extent.fixed() : round_up(extent.typical(), kRoundSide);
}

ProductSides shortfall(const Function& function, const Instruction& product,
                       const ProductPadder& padded_sides) {
  const bool attends = product.primitive == Primitive::Attention;
  if ((product.primitive != Primitive::MatMul && !attends) || !is_half(product.type.dtype)) return {};
  const Dims result = product.dims();
  const auto rows = static_cast<double>(result.first(result.size() - 1).count().typical());
  const Dims right = function[product.operands[1]].dims();
  const auto summed = static_cast<double>(right.end()[-2].typical());
  const double work = rows * summed * static_cast<double>(right.back().typical());
  if (attends ? rows * summed < kFewestScores && work < kFewestScoreTerms : work < kFewestMultiplyAdds)
    return {};
  const ProductSides sides{side_of(function[product.operands[0]].dims().back()), side_of(result.back())};
  const ProductSides padded = padded_sides(product.primitive, sides);
  return {padded.depth - sides.depth, padded.columns - sides.columns};
}

Value padded_attention(Value attention, ProductSides added) {
  Values operands = operands_of(attention);
  for (size_t i = 0; i < 3; ++i) {
    operands[i] = pad_axes(operands[i], {-1}, {0}, {i < 2 ? added.depth : added.columns},
                           attention.builder->scalar(attention.dtype(), 0));
  }
  return slice_axis(with_operands(attention, operands), -1, 0, attention.extent(-1));
}

bool repays_copies(Value product, ProductSides added) {
  constexpr double kMultiplyAddsForEachCopied = 60;
  const auto size = [](Value x) { return static_cast<double>(x.count().typical()); };
  const double copied = size(product.operand(1)) + (added.depth > 0 ? size(product.operand(0)) : 0) +
                        (added.columns > 0 ? size(product) : 0);
  return size(product) * static_cast<double>(product.operand(0).extent(-1).typical()) >=
         kMultiplyAddsForEachCopied * copied;
}

Value padded_matmul(Value product, ProductSides added) {
  const Value left = product.operand(0);
  const Value right = product.operand(1);
  if (left.extent(-2).typical() < (product.builder->is_constant(right) ? kFewestRowsByWeights : kFewestRows))
    return {};
  if (!product.builder->is_constant(right) && !repays_copies(product, added)) return {};
  const Value zero = product.builder->scalar(product.dtype(), 0);
  const int64_t last = product.rank() - 1;
  const Value wider = matmul(pad_axes(left, {last}, {0}, {added.depth}, zero),
                             pad_axes(right, {last - 1, last}, {0, 0}, {added.depth, added.columns}, zero));
  return slice_axis(wider, last, 0, right.extent(-1));
}

}  // namespace

Function pad_products(const Function& function, const ProductPadder& padded_sides) {
  const auto added_to = [&](const Instruction& product) {
    return shortfall(function, product, padded_sides);
  };
  const auto is_wanted = [&](const Instruction& product) { return added_to(product) != ProductSides{}; };
  if (std::ranges::none_of(function.instructions, is_wanted)) return function;
  return rewrite(function, [&](Value value, Id id) {
    if (!is_wanted(function[id]) || !value.is(function[id].primitive)) return Value{};
    return (value.is(Primitive::MatMul) ? padded_matmul : padded_attention)(value, added_to(function[id]));
  });
}

}  // namespace graphrun::ir
