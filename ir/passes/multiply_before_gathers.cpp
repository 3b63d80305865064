// Attention with relative positions multiplies each query by rows that it looks up in a short table. Taking
// its products with the whole table, and looking those up instead, never writes the rows out.
//
//   %2 = gather %table, %places : f32[300,300,64]         %2 = matmul %q, transpose(%table) : f32[300,4,73]
//   %3 = matmul %q, transpose(%2) : f32[300,4,300]   =>   %3 = gather flatten(%2), 73 * row + %places
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Storing an element, or gathering one, takes about as long as this many multiply-adds.
constexpr int64_t kMultiplyAddsPerMove = 32;

bool is_cheaper_with_whole_table(Value product, Value table) {
  const auto rows = static_cast<double>(product.extent(-2).typical());
  const auto columns = static_cast<double>(product.extent(-1).typical());
  const auto entries = static_cast<double>(table.extent(0).typical());
  const auto depth = static_cast<double>(table.extent(1).typical());
  return rows * (entries * depth + columns * kMultiplyAddsPerMove) <
         columns * depth * (rows + kMultiplyAddsPerMove);
}

Value with_gather_last(Value product) {
  const Value right = product.operand(1);
  const int64_t rank = product.rank();
  if (rank < 3 || !is_float(product.dtype()) || !right.is(Primitive::Transpose) ||
      right.settings().axes != joined(axis_range(0, rank - 2), {rank - 1, rank - 2}))
    return {};
  const Value gathered = right.operand(0);
  if (!gathered.is(Primitive::Gather) || gathered.settings().axes[0] != 0) return {};
  const Value table = gathered.operand(0);
  if (table.rank() != 2 || !table.dims().is_static() || !is_cheaper_with_whole_table(product, table))
    return {};
  const int64_t entries = table.dim(0);
  const Dims rows = product.dims().first(rank - 1);
  const Value starts = reshape(product.builder->iota(rows.count()) * entries, rows.followed_by({1}));
  const Value places = expand_dims(clamp(gathered.operand(1), 0, entries - 1), {rank - 2});
  return gather(flatten(matmul(product.operand(0), swap_axes(table, 0, 1))), starts + places, 0);
}

}  // namespace

Function multiply_before_gathers(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    return value.is(Primitive::MatMul) ? with_gather_last(value) : Value{};
  });
}

}  // namespace graphrun::ir
