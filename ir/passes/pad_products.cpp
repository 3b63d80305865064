// Tensor cores are fed 16 bytes at a time, and a product whose rows are no multiple of that takes six times
// as long. So a large one, as with a vocabulary of 50,257, is padded with zeros.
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

constexpr int64_t kRunElements = 8;

/// Below these, the copies would take longer than they save.
constexpr double kFewestMultiplyAdds = 2.5e8;
constexpr int64_t kShortestSide = 64;
constexpr int64_t kFewestRowsByWeights = 8;

int64_t shortfall(const Dim& extent) {
  return extent.is_static() ? round_up(extent.fixed(), kRunElements) - extent.fixed() : 0;
}

bool is_worth_padding(const Function& function, const Instruction& product) {
  if (product.primitive != Primitive::MatMul || !is_half(product.type.dtype)) return false;
  const Dims right = function[product.operands[1]].dims();
  const Dim depth = right.end()[-2];
  return shortfall(depth) + shortfall(right.back()) > 0 &&
         std::min(depth.typical(), right.back().typical()) >= kShortestSide &&
         static_cast<double>(product.dims().count().typical()) * static_cast<double>(depth.typical()) >=
             kFewestMultiplyAdds;
}

Value padded(Value product) {
  const Value left = product.operand(0);
  const Value right = product.operand(1);
  if (left.extent(-2).typical() <
      (product.builder->is_constant(right) ? kFewestRowsByWeights : kShortestSide))
    return {};
  const Value zero = product.builder->scalar(product.dtype(), 0);
  const int64_t last = product.rank() - 1;
  const int64_t deeper = shortfall(left.extent(-1));
  const Value wider =
      matmul(pad_axes(left, {last}, {0}, {deeper}, zero),
             pad_axes(right, {last - 1, last}, {0, 0}, {deeper, shortfall(right.extent(-1))}, zero));
  return slice_axis(wider, last, 0, right.extent(-1));
}

}  // namespace

Function pad_products(const Function& function) {
  const auto is_wanted = [&](const Instruction& instruction) {
    return is_worth_padding(function, instruction);
  };
  if (std::ranges::none_of(function.instructions, is_wanted)) return function;
  return rewrite(function, [&](Value value, Id id) {
    return is_wanted(function[id]) && value.is(Primitive::MatMul) ? padded(value) : Value{};
  });
}

}  // namespace graphrun::ir
