#include "ir/gradient/adjoint.h"

#include <algorithm>
#include <utility>

#include "ir/math.h"
#include "ir/movement.h"

namespace graphrun::ir {

void Adjoint::add(Value gradient) {
  if (gradient) dense_ = dense_ ? dense_ + gradient : gradient;
}

void Adjoint::add_slice(int64_t axis, int64_t start, Value gradient) {
  slices_.push_back({axis, start, gradient});
}

void Adjoint::add_product(Value left, Value right) {
  lefts_.push_back(left);
  rights_.push_back(right);
}

void Adjoint::take_products_of_transpose(Adjoint& transposed) {
  for (const Value left : std::exchange(transposed.lefts_, {})) rights_.push_back(left);
  for (const Value right : std::exchange(transposed.rights_, {})) lefts_.push_back(right);
}

/// Joins the first slice and all later ones that fit beside it, with zeros in the gaps.
Value Adjoint::take_disjoint_slices(const TensorType& type) {
  const int64_t axis = slices_[0].axis;
  Builder& builder = *slices_[0].gradient.builder;
  Values pieces;
  int64_t end = 0;
  const auto fill_up_to = [&](int64_t position) {
    TensorType gap = type;
    gap.shape[axis] = position - end;
    if (position > end) pieces.push_back(builder.full(gap, 0));
  };
  for (const Slice& piece : std::exchange(slices_, {})) {
    if (piece.axis != axis || piece.start < end) {
      slices_.push_back(piece);
      continue;
    }
    fill_up_to(piece.start);
    pieces.push_back(piece.gradient);
    end = piece.start + piece.gradient.dim(axis);
  }
  fill_up_to(type.shape[axis]);
  return concat(pieces, axis);
}

Value Adjoint::total(const TensorType& type) {
  std::ranges::stable_sort(slices_, {},
                           [](const Slice& piece) { return std::pair(piece.axis, piece.start); });
  while (!slices_.empty()) add(take_disjoint_slices(type));
  if (!lefts_.empty()) {
    const Value left = concat(std::exchange(lefts_, {}), -2);
    add(matmul(swap_axes(left, -1, -2), concat(std::exchange(rights_, {}), -2)));
  }
  return dense_;
}

}  // namespace graphrun::ir
