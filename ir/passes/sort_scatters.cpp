// A GPU sorts a scatter's updates by their row. Done here, one sort serves all scatters with the same
// indices, and updates that are gathered are read where they lie. A graph network has both, in each of its
// layers.
//
//   %1 = gather %x, %from                      %0 = argsort %to
//   %2 = scatter %zeros, %to, %1      =>       %2 = scatter %zeros, (gather %to, %0), %x, (gather %from, %0)
//
// Any other scatter takes over the wrapping of its negative indices, which then need not be written out.
#include <unordered_map>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// Fewer take less time than the launches that this adds.
constexpr int64_t kFewestSortedUpdates = 4096;

bool gathers_rows(Value updates) {
  return updates.is(Primitive::Gather) && updates.settings().axes[0] == 0 && updates.operand(1).rank() == 1;
}

Value sorted(Value scatter) {
  const Value indices = scatter.operand(1);
  const Value updates = scatter.operand(2);
  const Dim rows = scatter.extent(0);
  // Narrow keys take fewer passes of a radix sort.
  const Value inside = greater_equal(indices, 0) & less(indices, rows);
  const Value keys = convert(select(inside, indices, scatter.builder->size(rows)),
                             rows.is_static() && rows.fixed() <= UINT16_MAX ? DType::U16 : DType::I32);
  const Value order = arg_sort(keys);
  const bool is_gathered = gathers_rows(updates);
  return with_operands(scatter, {scatter.operand(0), convert(gather(keys, order, 0), DType::I64),
                                 is_gathered ? updates.operand(0) : updates,
                                 is_gathered ? gather(updates.operand(1), order, 0) : order});
}

/// Null unless its indices are those that checked_indices() gives.
Value wrapping(Value scatter) {
  const Value indices = scatter.operand(1);
  if (!indices.is(Primitive::Select) || !scatter.extent(0).is_static()) return {};
  const Value given = indices.operand(2);
  const auto takes_given = [&](Value value, Primitive primitive, int64_t number) {
    return value.is(primitive) && value.operand(0).id == given.id &&
           is_splat(value.operand(1), static_cast<double>(number));
  };
  if (!takes_given(indices.operand(0), Primitive::Less, 0) ||
      !takes_given(indices.operand(1), Primitive::Add, scatter.dim(0)))
    return {};
  const ScatterSettings settings{scatter.definition().as<ScatterSettings>().combiner, true};
  return scatter.builder->add({Primitive::Scatter, {}, {}, settings},
                              {scatter.operand(0), given, scatter.operand(2)});
}

}  // namespace

Function sort_scatters(const Function& function) {
  std::unordered_map<Id, int> scatters_by_indices;
  for (const Instruction& instruction : function.instructions) {
    if (instruction.primitive == Primitive::Scatter) ++scatters_by_indices[instruction.operands[1]];
  }
  return rewrite(function, [&](Value value, Id id) {
    if (function[id].primitive != Primitive::Scatter || !value.is(Primitive::Scatter) ||
        value.operand(1).builder->is_constant(value.operand(1)))
      return Value{};
    const Dim updates = value.operand(1).extent(0);
    const bool pays = (!updates.is_static() || updates.fixed() >= kFewestSortedUpdates) &&
                      (scatters_by_indices[function[id].operands[1]] > 1 || gathers_rows(value.operand(2)));
    return pays && guard_less(value.extent(0), INT32_MAX) ? sorted(value) : wrapping(value);
  });
}

}  // namespace graphrun::ir
