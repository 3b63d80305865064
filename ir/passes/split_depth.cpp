// Split-K. The gradient of a layer's weights is a product with few results, each summed over every position
// of every example. Cutting that depth into a batch of parts gives enough results to fill a GPU. They are
// added in a fixed order.
//
//   matmul a[50,12544], b[12544,500]   =>   a sum over axis 0 of matmul a'[16,50,784], b'[16,784,500]
#include <algorithm>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// A shallower product is done in about the time that the sum's launch would add.
constexpr int64_t kShallowestSplit = 2048;
constexpr int64_t kShortestPart = 256;

/// Libraries choose well enough for a matmul that is less elongated than this.
constexpr int64_t kDepthPerSide = 4;

/// With more results they divide the depth as well, and are up to three times as fast as for a batch.
constexpr int64_t kFewestFillingParts = 16;

Value split_matmul(Value product, int64_t most_parts, int64_t run) {
  const int64_t rows = product.dim(0);
  const int64_t columns = product.dim(1);
  const int64_t depth = product.operand(1).dim(0);
  if (depth < std::max(kShallowestSplit, kDepthPerSide * std::max(rows, columns))) return {};
  int64_t parts = std::min(most_parts, depth / kShortestPart);
  while (parts > 1 && depth % (parts * run) != 0) --parts;
  if (parts == 1) return {};
  const Value left = swap_axes(reshape(product.operand(0), {rows, parts, depth / parts}), 0, 1);
  const Value right = reshape(product.operand(1), {parts, depth / parts, columns});
  return squeeze(sum(matmul(left, right), {0}), {0});
}

bool has_deep_matmul(const Function& function) {
  const std::vector<bool> is_constant = find_constants(function);
  return std::ranges::any_of(function.instructions, [&](const Instruction& product) {
    return product.primitive == Primitive::MatMul && !is_constant[product.operands[1]] &&
           function[product.operands[0]].type.shape.back() >= kShallowestSplit;
  });
}

}  // namespace

Function split_depth(const Function& function, int64_t filling_results, std::optional<DType> product_dtype) {
  if (!has_deep_matmul(function)) return function;
  return rewrite(function, [&](Value value, Id) {
    if (!value.is(Primitive::MatMul) || value.rank() != 2 || value.dtype() != DType::F32) return Value{};
    for (const Value operand : {value.operand(0), value.operand(1)}) {
      if (value.builder->is_constant(operand) || !operand.has_static_shape()) return Value{};
    }
    const int64_t most_parts = filling_results / std::max<int64_t>(value.size(), 1);
    if (most_parts < kFewestFillingParts) return Value{};
    const int64_t run =
        16 / size_of(product_dtype.value_or(DType::F32));  // parts are read 16 bytes at a time
    return split_matmul(value, most_parts, run);
  });
}

}  // namespace graphrun::ir
