// Cuts a reduction with few, long rows in two, so that the first half has enough rows to fill the device.
//
//   %1 = reduce.sum %0 axes=[0] : f32[1]     =>     %1 = reshape %0 : f32[250,4000]
//                                                   %2 = reduce.sum %1 axes=[1] : f32[250,1]
//                                                   %3 = reduce.sum %2 axes=[0] : f32[1,1]
//
// A variance or a softmax would have to wait for the whole row's mean or maximum, and read the row again.
// Each part takes its own instead, and the results are corrected afterwards.
#include <algorithm>
#include <limits>
#include <map>

#include "ir/math.h"
#include "ir/movement.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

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

/// Of the last elements of a transposed value, those that come from neighbouring axes: the pixels of a
/// channel, if a group norm's image has its channels last.
struct TransposedRuns {
  Dim length;
  Dim in_row;
  Dim interleaved;  // in memory
};

/// Nothing unless the last of the reduced `axes` is several long runs.
std::optional<TransposedRuns> transposed_runs(Value x, const Integers& axes) {
  const Value transposed = axes.back() == x.rank() - 1 ? source_transpose(x) : Value{};
  if (!transposed) return std::nullopt;
  const Integers& order = transposed.settings().axes;
  int64_t first = transposed.rank() - 1;
  while (first > 0 && order[first - 1] + 1 == order[first]) --first;
  const Dim length = transposed.dims().from(first).count();
  const std::optional<Dim> in_row = x.extent(-1).divided_exactly(length);
  if (!in_row || *in_row == 1 || in_row->typical() > length.typical()) return std::nullopt;
  return TransposedRuns{length, *in_row, transposed.operand(0).dims().from(order.back() + 1).count()};
}

/// What the target is told of a length that varies: where it lies between steps of 8 from 65,536 on, to which
/// the plan is then tied. No target cuts a shorter row.
int64_t coarse_length(const Dim& length) {
  if (length.is_static()) return length.fixed();
  int64_t coarse = 1;
  for (int64_t step = 1 << 16; guard_at_most(step, length); step *= 8) coarse = 2 * step;
  return coarse;
}

/// A piece length near `wanted` that needs no padding, if there is one; multiples of 8 keep vectors aligned.
int64_t piece_length(int64_t extent, int64_t wanted) {
  for (int64_t length = round_up(wanted, 8); length <= 2 * wanted; length += 8) {
    if (extent % length == 0) return length;
  }
  return wanted >= 64 ? round_up(wanted, 8) : wanted;
}

/// Values of one shape with their longest reduced axis cut in two: into pieces, and what is within each.
class Parts {
 public:
  Parts(Value x, Integers axes, int64_t count) : whole_(x.dims()), within_(std::move(axes)) {
    x = merge_reduced_axes(x, within_);
    merged_ = x.dims();
    // With the runs as an axis, a part takes a stretch of each, and is one stretch of memory.
    const std::optional<TransposedRuns> runs = transposed_runs(x, within_);
    if (runs) {
      merged_ = merged_.first(x.rank() - 1).followed_by({runs->in_row, runs->length});
      within_.push_back(x.rank());
    }
    cut_ = *std::ranges::max_element(within_, {}, [&](int64_t axis) { return merged_[axis].typical(); });
    const int64_t known = std::max(coarse_length(merged_[cut_]), merged_[cut_].typical());
    length_ = piece_length(known, ceil_div(known, count));
    pieces_ = divide_up(merged_[cut_], length_);
    place_ = runs ? std::max<int64_t>(std::min(cut_, x.rank() - 2), 0) : cut_;
    for (int64_t& axis : within_) axis += axis >= place_ ? 1 : 0;
  }

  /// Widened, and with the combiner's identity after the end.
  Value of(Value x, Combiner combiner) const {
    x = reshape(widen(x), merged_);
    x = pad_axes(x, {cut_}, {0}, {padding()}, x.builder->scalar(x.dtype(), identity_of(combiner, x.dtype())));
    Dims shape = x.dims();
    shape[cut_] = length_;
    shape.insert(shape.begin() + cut_, pieces_);
    return move_axis(reshape(x, shape), cut_, place_);
  }

  Value whole(Value parts) const {
    Dims padded = merged_;
    padded[cut_] = pieces_ * length_;
    return reshape(slice_axis(reshape(move_axis(parts, place_, cut_), padded), cut_, 0, merged_[cut_]),
                   whole_);
  }

  Value each(Combiner combiner, Value parts) const { return reduce(combiner, parts, within_); }
  Value joined(Combiner combiner, Value of_each) const { return reduce(combiner, of_each, {place_}); }

  /// What belongs to each row, in the shape that joined() gives.
  Value for_rows(Value x, Value of_each) const {
    Dims shape = of_each.dims();
    shape[place_] = 1;
    return reshape(x, shape);
  }

  /// The elements of each part before the end.
  Value counts(Value parts) const {
    Builder& builder = *parts.builder;
    const Dim across = *parts.dims().permuted(within_).count().divided_exactly(length_);
    const Value lengths = padding() == 0
                              ? builder.scalar(DType::I64, length_)
                              : minimum(merged_[cut_] - positions_along(parts, place_) * length_, length_);
    return convert(lengths * across, parts.dtype());
  }

  Value zeroed_after_end(Value parts) const {
    if (padding() == 0) return parts;
    return select(
        less(positions_along(parts, place_) * length_ + positions_along(parts, cut_ + 1), merged_[cut_]),
        parts, 0);
  }

 private:
  Dim padding() const { return pieces_ * length_ - merged_[cut_]; }

  Dims whole_;
  Dims merged_;
  Integers within_;
  int64_t cut_ = 0;
  int64_t place_ = 0;  // of the axis of pieces: outside interleaved rows, as in memory
  int64_t length_ = 0;
  Dim pieces_;
};

/// The sum of (x - centre)^2, as that around each part's own mean, and what the means add.
Value squared_distances(const Parts& parts, Value x, Value centre) {
  const Value pieces = parts.of(x, Combiner::Sum);
  const Value counts = parts.counts(pieces);
  const Value means = parts.each(Combiner::Sum, pieces) / counts;
  const Value near = parts.zeroed_after_end(pieces - means);
  const Value far = means - parts.for_rows(centre, means);
  return parts.joined(Combiner::Sum, parts.each(Combiner::Sum, near * near) + counts * far * far);
}

/// exp(x - largest), and its sum.
struct Exponentials {
  Value elements;
  Value total;
};

Exponentials exponentials(const Parts& parts, Value x, Value largest) {
  const Value pieces = parts.of(x, Combiner::Max);
  const Value own = maximum(parts.each(Combiner::Max, pieces),
                            -std::numeric_limits<float>::max());  // a part may be all masked
  const Value near = exp(pieces - own);
  const Value overall = parts.for_rows(largest, own);
  const Value factors = select(equal(own, overall), 1, exp(own - overall));  // for infinities too
  return {parts.whole(near * factors),
          parts.joined(Combiner::Sum, parts.each(Combiner::Sum, near) * factors)};
}

class Splitter {
 public:
  Splitter(const Function& function, const ReductionSplitter& wanted) : function_(function), wanted_(wanted) {
    for (Id id = 0; id < function.size(); ++id) {
      if (const std::optional<Id> centred = centred_in_variance(id))
        purposes_[function[id].operands[0]] = purposes_[function[*centred].operands[0]] = Purpose::Moments;
      if (const std::optional<Id> largest = maximum_in_softmax(id))
        purposes_[function[*largest].operands[0]] = purposes_[id] = Purpose::Softmax;
    }
  }

  bool may_split() const {
    return std::ranges::any_of(function_.instructions, [&](const Instruction& each) {
      if (each.primitive != Primitive::Reduce) return false;
      ReductionSizes sizes = sizes_of(each);
      const int64_t plain = wanted_(sizes);
      sizes.interleaved_rows = sizes.rows;
      return std::max(plain, wanted_(sizes)) > 1;
    });
  }

  Function run() {
    return rewriter_.run([&](Value, Id id) {
      const Primitive primitive = function_[id].primitive;
      return primitive == Primitive::Exp      ? split_exponentials(id)
             : primitive == Primitive::Reduce ? split_reduction(id)
                                              : Value{};
    });
  }

 private:
  using Purpose = ReductionSizes::Purpose;

  const Instruction& operand(Id id, size_t number) const { return function_[function_[id].operands[number]]; }
  Value rewritten(const Instruction& reader, size_t number) {
    return rewriter_.rewritten(reader.operands[number]);
  }

  /// Of x - broadcast(y), y.
  std::optional<Id> subtracted(Id id) const {
    if (function_[id].primitive != Primitive::Sub || function_[id].type.dtype != DType::F32 ||
        operand(id, 1).primitive != Primitive::Broadcast)
      return std::nullopt;
    return operand(id, 1).operands[0];
  }

  /// If it sums the squares of values less something of their row, that difference.
  std::optional<Id> centred_in_variance(Id id) const {
    const Instruction& total = function_[id];
    if (total.primitive != Primitive::Reduce || total.settings.combiner != Combiner::Sum) return std::nullopt;
    const Instruction& square = operand(id, 0);
    if (square.primitive != Primitive::Mul || square.operands[0] != square.operands[1]) return std::nullopt;
    const std::optional<Id> centre = subtracted(square.operands[0]);
    return centre && same_shape(function_[*centre], total) ? std::optional(square.operands[0]) : std::nullopt;
  }

  /// If it is exp(x - max(x)), that maximum.
  std::optional<Id> maximum_in_softmax(Id id) const {
    const std::optional<Id> shift =
        function_[id].primitive == Primitive::Exp ? subtracted(function_[id].operands[0]) : std::nullopt;
    if (!shift) return std::nullopt;
    const Instruction& largest = function_[*shift];
    return largest.primitive == Primitive::Reduce && largest.settings.combiner == Combiner::Max &&
                   largest.operands[0] == operand(id, 0).operands[0]
               ? shift
               : std::nullopt;
  }

  ReductionSizes sizes_of(const Instruction& reduction) const {
    const auto purpose = purposes_.find(reduction.operands[0]);
    return {.purpose = purpose == purposes_.end() ? Purpose::Plain : purpose->second,
            .rows = std::max<int64_t>(reduction.dims().count().typical(), 1),
            .row_length = coarse_length(
                function_[reduction.operands[0]].dims().permuted(reduction.settings.axes).count()),
            .interleaved_rows = std::max<int64_t>(
                reduction.dims().from(reduction.settings.axes.back() + 1).count().typical(), 1)};
  }

  /// Of x, which has the shape of the reduction's operand. Nothing if it is to stay whole.
  std::optional<Parts> parts_for(const Instruction& reduction, Value x) const {
    ReductionSizes sizes = sizes_of(reduction);
    if (const std::optional<TransposedRuns> runs = transposed_runs(x, reduction.settings.axes))
      sizes.interleaved_rows = std::max<int64_t>(runs->interleaved.typical() / runs->in_row.typical(), 1);
    const int64_t count = wanted_(sizes);
    return count > 1 ? std::optional(Parts(x, reduction.settings.axes, count)) : std::nullopt;
  }

  Value split_exponentials(Id id) {
    const std::optional<Id> shift = maximum_in_softmax(id);
    if (!shift) return {};
    const Instruction& largest = function_[*shift];
    const Value x = rewritten(largest, 0);
    const std::optional<Parts> parts = parts_for(largest, x);
    if (!parts) return {};
    const Exponentials split = exponentials(*parts, x, rewriter_.rewritten(*shift));
    totals_[{id, largest.settings.axes}] = split.total;
    // Stored, they would be twice the size of such an input, which is better read again.
    const bool is_widened = x.is(Primitive::Convert) && is_half(x.operand(0).dtype());
    return is_widened ? Value{} : split.elements;
  }

  Value split_reduction(Id id) {
    const Instruction& reduction = function_[id];
    const Combiner combiner = reduction.settings.combiner;
    const auto as_result = [&](Value total) {
      return convert(reshape(total, reduction.dims()), reduction.type.dtype);
    };
    const auto known = totals_.find({reduction.operands[0], reduction.settings.axes});
    if (known != totals_.end() && combiner == Combiner::Sum) return as_result(known->second);
    const std::optional<Id> centred = centred_in_variance(id);
    const Value x = rewritten(centred ? function_[*centred] : reduction, 0);
    const std::optional<Parts> parts = parts_for(reduction, x);
    if (!parts) return {};
    return as_result(centred ? squared_distances(*parts, x, rewriter_.rewritten(*subtracted(*centred)))
                             : parts->joined(combiner, parts->each(combiner, parts->of(x, combiner))));
  }

  const Function& function_;
  const ReductionSplitter& wanted_;
  Rewriter rewriter_{function_};
  std::map<Id, Purpose> purposes_;                   // of the reductions of these values
  std::map<std::pair<Id, Integers>, Value> totals_;  // of exponentials, over these axes
};

}  // namespace

Function split_reductions(const Function& function, const ReductionSplitter& parts) {
  Splitter splitter(function, parts);
  return splitter.may_split() ? splitter.run() : function;
}

}  // namespace graphrun::ir
