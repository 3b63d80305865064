#include "ir/gradient/gradient.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "graph/error.h"
#include "ir/gradient/adjoint.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/packed_weights.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

constexpr int64_t kStopIndex = -1;

Value marked(Value x, int64_t index) { return x.builder->add({Primitive::Mark, {}, {.index = index}}, {x}); }

/// Whether each value up to y changes with a target.
std::vector<bool> find_active(Value y, const Values& targets) {
  std::vector<bool> is_active(y.id + 1);
  for (const Value target : targets) {
    if (target.id <= y.id && target.size() > 0) is_active[target.id] = true;
  }
  for (Id id = 0; id <= y.id; ++id) {
    const Value value{y.builder, id};
    if (!is_float(value.dtype()) || (value.is(Primitive::Mark) && !is_watched(value))) continue;
    for (const Id operand : value.definition().operands) is_active[id] = is_active[id] || is_active[operand];
  }
  return is_active;
}

/// The axis along which alone a slice cuts, in steps of 1.
std::optional<int64_t> only_cut_axis(Value piece) {
  std::optional<int64_t> cut;
  for (int64_t axis = 0; axis < piece.rank(); ++axis) {
    if (piece.settings().strides[axis] != 1) return std::nullopt;
    if (piece.dim(axis) == piece.operand(0).dim(axis)) continue;
    if (cut) return std::nullopt;
    cut = axis;
  }
  return cut;
}

void add_head_gradient(Adjoint& sum, Value y, size_t operand, Value g) {
  switch (as_head(y.definition().primitive)) {
    case HeadKind::MatMul:
      if (operand == 1) return sum.add_product(y.operand(0), g);
      return sum.add(matmul(g, swap_axes(y.operand(1), -1, -2)));
    case HeadKind::Conv:
      return sum.add(operand == 0 ? conv_input_gradient(y, g) : conv_weight_gradient(y, g));
    case HeadKind::PackedMatMul:
      if (operand != 0) fail_unsupported("packed weights have no gradient");
      return sum.add(matmul(g, decoded_weights(operands_of(y), y.definition().as<PackedSettings>())));
    case HeadKind::Scan: return sum.add(scan_gradient(y, g));
    case HeadKind::Scatter: return sum.add(scatter_gradient(y, operand, g));
    case HeadKind::Attention:  // passes make it, after this
    case HeadKind::ArgSort: break;
  }
  fail_unsupported("{} has no gradient", y.definition().primitive);
}

void add_operand_gradient(Adjoint& sum, Value y, size_t operand, Value g) {
  if (const std::optional<int64_t> axis = y.is(Primitive::Slice) ? only_cut_axis(y) : std::nullopt)
    return sum.add_slice(*axis, y.settings().starts[*axis], g);
  if (y.is(Primitive::Gather) && y.operand(1).rank() == 0 && y.builder->is_cheap_to_fold(y.operand(1))) {
    const int64_t axis = y.settings().axes[0];  // a loop's turn takes its step of a series this way
    const int64_t position = y.builder->fold(y.operand(1)).value().to_integers()[0];
    return sum.add_slice(axis, std::clamp<int64_t>(position, 0, y.operand(0).dim(axis) - 1),
                         expand_dims(g, {axis}));
  }
  switch (category(y.definition().primitive)) {
    case Category::Elementwise: return sum.add(elementwise_gradient(y, operand, g));
    case Category::Movement: return sum.add(movement_gradient(y, operand, g));
    case Category::Reduction: return sum.add(reduce_gradient(y, g));
    case Category::Head: return add_head_gradient(sum, y, operand, g);
    case Category::Leaf:
    case Category::Effect: return;
  }
}

}  // namespace

Value watch(Value x, int64_t id) {
  if (id < 0) fail_argument("the id {} is negative", id);
  return marked(x, id);
}

bool is_watched(Value x) { return x.is(Primitive::Mark) && x.settings().index != kStopIndex; }

Value stop_gradient(Value x) { return marked(x, kStopIndex); }

Values gradients(Value y, const Values& targets) {
  Builder& builder = *y.builder;
  const std::string origin = builder.origin();
  const std::vector<bool> is_active = find_active(y, targets);
  std::vector<Adjoint> sums(y.id + 1);
  Values totals(y.id + 1);
  if (is_active[y.id]) sums[y.id].add(builder.full(y.type(), 1));
  for (Id id = y.id; id >= 0; --id) {
    const Value value{&builder, id};
    if (value.is(Primitive::Transpose) && value.rank() == 2)
      sums[value.operand(0).id].take_products_of_transpose(sums[id]);
    if (sums[id].is_empty()) continue;
    builder.set_origin("gradient of " + value.definition().origin);
    const Value g = totals[id] = sums[id].total(value.type());
    if (const std::optional<Shortcut> shortcut = formula_gradient(value, g)) {
      sums[shortcut->argument.id].add(shortcut->gradient);
      continue;
    }
    for (size_t operand = 0; operand < value.definition().operands.size(); ++operand) {
      const Id source = value.operand(operand).id;
      if (is_active[source]) add_operand_gradient(sums[source], value, operand, g);
    }
  }
  builder.set_origin(origin);
  Values results;
  for (const Value target : targets)
    results.push_back(target.id <= y.id && totals[target.id] ? totals[target.id]
                                                             : builder.full(target.type(), 0));
  return results;
}

}  // namespace graphrun::ir
