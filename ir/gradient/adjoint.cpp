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

/// Joins the first slice and all later ones that fit beside it, with zeros in the gaps.
Value Adjoint::take_disjoint_slices(Value x) {
  const int64_t axis = slices_[0].axis;
  Values pieces;
  int64_t end = 0;
  const auto fill_up_to = [&](int64_t position) {
    Dims gap = x.dims();
    gap[axis] = position - end;
    if (position > end) pieces.push_back(x.builder->full(x.dtype(), gap, 0));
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
  fill_up_to(x.dim(axis));
  return concat(pieces, axis);
}

Value Adjoint::total(Value x) {
  std::ranges::stable_sort(slices_, {},
                           [](const Slice& piece) { return std::pair(piece.axis, piece.start); });
  while (!slices_.empty()) add(take_disjoint_slices(x));
  Values lefts;
  Values rights;
  for (const auto& [left, right] : take_products()) {
    lefts.push_back(left);
    rights.push_back(right);
  }
  if (!lefts.empty()) add(matmul(swap_axes(concat(lefts, -2), -1, -2), concat(rights, -2)));
  return dense_;
}

}  // namespace graphrun::ir
