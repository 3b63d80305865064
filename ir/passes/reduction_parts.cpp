#include "ir/passes/reduction_parts.h"

#include <algorithm>
#include <utility>

#include "ir/movement.h"

namespace graphrun::ir {
namespace {

/// With shorter ones, joining the parts would be much of the work.
constexpr int64_t kShortestPieceOfRun = 32;

/// Merges neighbouring reduced axes, and updates `axes` to match.
Value merge_reduced_axes(Value x, Integers& axes) {
  Dims shape;
  Integers merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes, axis) && contains(axes, axis - 1)) {
      shape.back() = shape.back() * x.extent(axis);
      continue;
    }
    if (contains(axes, axis)) merged.push_back(std::ssize(shape));
    shape.push_back(x.extent(axis));
  }
  axes = merged;
  return reshape(x, shape);
}

/// The transpose that makes it, if only reshapes and elementwise work follow.
Value source_transpose(Value x, int depth = 0) {
  constexpr int kDeepestSearch = 8;
  if (x.is(Primitive::Transpose)) return x;
  const bool keeps_order = x.is(Primitive::Reshape) || is_elementwise(x.definition().primitive);
  return keeps_order && depth < kDeepestSearch ? source_transpose(x.operand(0), depth + 1) : Value{};
}

/// A piece length near `wanted` that needs no padding, if there is one. Along memory, multiples of 8 keep
/// vectors aligned.
int64_t piece_length(int64_t extent, int64_t wanted, bool is_innermost) {
  const int64_t unit = is_innermost ? 8 : 1;
  for (int64_t length = round_up(wanted, unit); length <= 2 * wanted; length += unit) {
    if (extent % length == 0) return length;
  }
  return round_up(wanted, wanted >= 1024 ? 64 : wanted >= 64 ? 8 : 1);
}

}  // namespace

std::optional<TransposedRuns> transposed_runs(Value x, const Integers& axes) {
  const Value transposed = axes.back() == x.rank() - 1 ? source_transpose(x) : Value{};
  if (!transposed) return std::nullopt;
  const Integers& order = transposed.settings().axes;
  int64_t first = transposed.rank() - 1;
  while (first > 0 && order[first - 1] + 1 == order[first]) --first;
  const Dim length = transposed.dims().from(first).count();
  const std::optional<Dim> in_row = x.extent(-1).divided_exactly(length);
  // A length that varies may be far more than is typical.
  if (!in_row || *in_row == 1 || (length.is_static() && in_row->typical() > length.fixed()))
    return std::nullopt;
  return TransposedRuns{length, *in_row, transposed.operand(0).dims().from(order.back() + 1).count()};
}

int64_t coarse_length(const Dim& length) {
  if (length.is_static()) return length.fixed();
  constexpr int64_t kFirstStep = 1 << 16;
  int64_t coarse = std::clamp<int64_t>(length.typical(), 1, kFirstStep - 1);
  for (int64_t step = kFirstStep; guard_at_most(step, length); step *= 8) coarse = 2 * step;
  return coarse;
}

ReductionParts::ReductionParts(Value x, Integers axes, int64_t count)
    : whole_(x.dims()), within_(std::move(axes)) {
  x = merge_reduced_axes(x, within_);
  merged_ = x.dims();
  const Dim row_length = merged_.permuted(within_).count();
  // Each run has parts of its own, so that those of all runs lie side by side in one stretch of memory.
  const std::optional<TransposedRuns> runs = transposed_runs(x, within_);
  if (runs) {
    merged_ = merged_.first(x.rank() - 1).followed_by({runs->in_row, runs->length});
    within_.back() = x.rank();
  }
  cut_ = *std::ranges::max_element(within_, {}, [&](int64_t axis) { return merged_[axis].typical(); });
  int64_t known = coarse_length(merged_[cut_]);
  int64_t shortest = 1;
  if (runs && !merged_[cut_].is_static()) {
    known = std::max(known, coarse_length(row_length) * merged_[cut_].typical() /
                                std::max<int64_t>(row_length.typical(), 1));
    shortest = kShortestPieceOfRun;
  }
  length_ = piece_length(known, std::max(ceil_div(known, count), shortest), !runs && cut_ == x.rank() - 1);
  pieces_ = divide_up(merged_[cut_], length_);
  place_ = runs ? std::max<int64_t>(std::min(cut_, x.rank() - 2), 0) : cut_;
  for (int64_t& axis : within_) axis += axis >= place_ ? 1 : 0;
  across_ = runs ? Integers{place_, x.rank()} : Integers{place_};
}

Value ReductionParts::of(Value x, Combiner combiner) const {
  x = reshape(widen(x), merged_);
  x = pad_axes(x, {cut_}, {0}, {padding()}, x.builder->scalar(x.dtype(), identity_of(combiner, x.dtype())));
  Dims shape = x.dims();
  shape[cut_] = length_;
  shape.insert(shape.begin() + cut_, pieces_);
  return move_axis(reshape(x, shape), cut_, place_);
}

Value ReductionParts::whole(Value parts) const {
  Dims padded = merged_;
  padded[cut_] = pieces_ * length_;
  return reshape(slice_axis(reshape(move_axis(parts, place_, cut_), padded), cut_, 0, merged_[cut_]), whole_);
}

Value ReductionParts::for_rows(Value x, Value of_each) const {
  Dims shape = of_each.dims();
  for (const int64_t axis : across_) shape[axis] = 1;
  return reshape(x, shape);
}

Value ReductionParts::counts(Value parts) const {
  Builder& builder = *parts.builder;
  const Dim breadth = *parts.dims().permuted(within_).count().divided_exactly(length_);
  const Value lengths = padding() == 0
                            ? builder.scalar(DType::I64, length_)
                            : minimum(merged_[cut_] - positions_along(parts, place_) * length_, length_);
  return convert(lengths * breadth, parts.dtype());
}

Value ReductionParts::zeroed_after_end(Value parts) const {
  if (padding() == 0) return parts;
  Builder& builder = *parts.builder;
  Dims shape(parts.rank(), 1);
  shape[place_] = pieces_;
  shape[cut_ + 1] = length_;
  const Value all = builder.full(DType::Bool, {merged_[cut_]}, true);
  return select(reshape(pad(all, {0}, {padding()}, builder.scalar(DType::Bool, false)), shape), parts, 0);
}

}  // namespace graphrun::ir
