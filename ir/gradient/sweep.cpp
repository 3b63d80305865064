#include "ir/gradient/sweep.h"

#include <algorithm>
#include <optional>

#include "graph/error.h"
#include "ir/fourier.h"
#include "ir/gradient/rules.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "ir/packed_weights.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// The axis along which alone a slice cuts, in steps of 1, if all its sizes along that axis are numbers.
std::optional<int64_t> only_cut_axis(Value piece) {
  std::optional<int64_t> cut;
  for (int64_t axis = 0; axis < piece.rank(); ++axis) {
    if (piece.settings().strides[axis] != 1) return std::nullopt;
    const Dims sizes{piece.extent(axis), piece.operand(0).extent(axis), piece.definition().offsets()[axis]};
    if (sizes[0] == sizes[1]) continue;
    if (cut || !sizes.is_static()) return std::nullopt;
    cut = axis;
  }
  return cut;
}

/// The transform's adjoint is the one in the other direction.
Value fourier_gradient(Value y, Value g) {
  const Value x = y.operand(0);
  const FourierSettings back{x.dim(1), !y.definition().as<FourierSettings>().inverse};
  if (y.definition().as<FourierSettings>().turns) g = turned(g, back.inverse);
  return slice_axis(fourier_transform(g, x.dim(1), back), -1, 0, x.dim(-1));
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
    case HeadKind::Fourier: return sum.add(fourier_gradient(y, g));
    case HeadKind::Scatter: return sum.add(scatter_gradient(y, operand, g));
    case HeadKind::Attention:  // passes make it, after this
    case HeadKind::ArgSort: break;
  }
  fail_unsupported("{} has no gradient", y.definition().primitive);
}

void add_operand_gradient(Adjoint& sum, Value y, size_t operand, Value g) {
  if (const std::optional<int64_t> axis = y.is(Primitive::Slice) ? only_cut_axis(y) : std::nullopt)
    return sum.add_slice(*axis, y.settings().starts[*axis], g);
  if (y.is(Primitive::Gather) && y.operand(1).rank() == 0 && y.builder->is_cheap_to_fold(y.operand(1)) &&
      y.operand(0).extent(y.settings().axes[0]).is_static()) {
    const int64_t axis = y.settings().axes[0];  // an unrolled turn takes its step of a series this way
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

void ReverseSweep::add(Value x, Value gradient) {
  if (is_active(x)) sums_[x.id].add(gradient);
}

Value ReverseSweep::take(Value x) {
  const auto entry = sums_.extract(x.id);
  if (!entry || entry.mapped().is_empty()) return {};
  x.builder->set_origin("gradient of " + x.definition().origin);
  return entry.mapped().total(x);
}

Value ReverseSweep::pass_back(Value y) {
  if (y.is(Primitive::Parameter) || !sums_.contains(y.id)) return {};
  if (y.is(Primitive::Transpose) && y.rank() == 2) {
    // They then come out in the operand's layout, and an update that is fused with them goes in order.
    for (const auto& [left, right] : sums_[y.id].take_products()) add_product(y.operand(0), right, left);
  }
  const Value g = take(y);
  if (!g) return {};
  if (const std::optional<Shortcut> shortcut = formula_gradient(y, g)) {
    add(shortcut->argument, shortcut->gradient);
    return g;
  }
  for (size_t operand = 0; operand < y.definition().operands.size(); ++operand) {
    if (is_active(y.operand(operand))) add_operand_gradient(sums_[y.operand(operand).id], y, operand, g);
  }
  return g;
}

}  // namespace graphrun::ir
