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
#include "ir/passes/reduction_parts.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

/// The sum of (x - centre)^2, as that around each part's own mean, and what the means add.
Value squared_distances(const ReductionParts& parts, Value x, Value centre) {
  const Value pieces = parts.of(x, Combiner::Sum);
  const Value counts = parts.counts(pieces);
  const Value means = parts.each(Combiner::Sum, pieces) / counts;
  const Value near = parts.zeroed_after_end(pieces - means);
  const Value far = means - parts.for_rows(centre, means);
  return parts.joined(Combiner::Sum, parts.each(Combiner::Sum, near * near) + counts * far * far);
}

/// They are finite even where a part is all masked.
Value own_maxima(const ReductionParts& parts, Value pieces) {
  return maximum(parts.each(Combiner::Max, pieces), -std::numeric_limits<float>::max());
}

/// exp(x - largest), and its sum.
struct Exponentials {
  Value elements;
  Value total;
};

Exponentials exponentials(const ReductionParts& parts, Value x, Value largest) {
  const Value pieces = parts.of(x, Combiner::Max);
  const Value own = own_maxima(parts, pieces);
  const Value near = exp(pieces - own);
  const Value overall = parts.for_rows(largest, own);
  const Value factors = select(equal(own, overall), 1, exp(own - overall));  // for infinities too
  return {parts.whole(near * factors),
          parts.joined(Combiner::Sum, parts.each(Combiner::Sum, near) * factors)};
}

/// A log-softmax sums the exponentials of all but the largest of x, and counts those apart.
struct LargestAndRest {
  Value count;
  Value rest;
};

LargestAndRest largest_and_rest(const ReductionParts& parts, Value x, Value largest) {
  const Value pieces = parts.of(x, Combiner::Max);
  const Value own = own_maxima(parts, pieces);
  const Value is_own = equal(pieces - own, 0);
  const Value count = parts.each(Combiner::Sum, convert(is_own, own.dtype()));
  const Value rest = parts.each(Combiner::Sum, select(is_own, 0, exp(pieces - own)));
  const Value overall = parts.for_rows(largest, own);
  const Value holds_largest = equal(own, overall);
  return {parts.joined(Combiner::Sum, select(holds_largest, count, 0)),
          parts.joined(Combiner::Sum, select(holds_largest, rest, (rest + count) * exp(own - overall)))};
}

class Splitter {
 public:
  Splitter(const Function& function, const ReductionSplitter& wanted, bool repeats_exponentials)
      : function_(function), wanted_(wanted), repeats_exponentials_(repeats_exponentials) {
    for (Id id = 0; id < function.size(); ++id) {
      if (const std::optional<Id> centred = centred_in_variance(id))
        purposes_[function[id].operands[0]] = purposes_[function[*centred].operands[0]] = Purpose::Moments;
      if (function[id].primitive != Primitive::Reduce) continue;
      const Id summed = function[id].operands[0];
      for (const std::optional<Id> largest : {maximum_in_softmax(summed), maximum_in_log_softmax(id)}) {
        if (largest) purposes_[function[*largest].operands[0]] = purposes_[summed] = Purpose::Softmax;
      }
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

  bool is_zero(Id id) const {
    const Instruction& source =
        function_[id].primitive == Primitive::Broadcast ? operand(id, 0) : function_[id];
    const Tensor* tensor = source.primitive == Primitive::Constant ? source.constant->evaluated() : nullptr;
    return tensor != nullptr && tensor->size() == 1 && tensor->at(0).as<double>() == 0;
  }

  /// Of x - broadcast(y), y.
  std::optional<Id> subtracted(Id id) const {
    if (function_[id].primitive != Primitive::Sub || function_[id].type.dtype != DType::F32 ||
        operand(id, 1).primitive != Primitive::Broadcast)
      return std::nullopt;
    return operand(id, 1).operands[0];
  }

  /// If it sums the squares of values less the mean of their row, that difference.
  std::optional<Id> centred_in_variance(Id id) const {
    const Instruction& total = function_[id];
    if (total.primitive != Primitive::Reduce || total.settings.combiner != Combiner::Sum) return std::nullopt;
    const Instruction& square = operand(id, 0);
    if (square.primitive != Primitive::Mul || square.operands[0] != square.operands[1]) return std::nullopt;
    const std::optional<Id> centre = subtracted(square.operands[0]);
    if (!centre || !same_shape(function_[*centre], total)) return std::nullopt;
    const auto sums_row = [&](Id term) {
      return function_[term].primitive == Primitive::Reduce &&
             function_[term].operands[0] == function_[square.operands[0]].operands[0];
    };
    return std::ranges::any_of(function_[*centre].operands, sums_row) ? std::optional(square.operands[0])
                                                                      : std::nullopt;
  }

  /// If it is x - max(x), that maximum.
  std::optional<Id> subtracted_maximum(Id id) const {
    const std::optional<Id> shift = subtracted(id);
    if (!shift) return std::nullopt;
    const Instruction& largest = function_[*shift];
    return largest.primitive == Primitive::Reduce && largest.settings.combiner == Combiner::Max &&
                   largest.operands[0] == function_[id].operands[0]
               ? shift
               : std::nullopt;
  }

  /// Likewise, if it is exp(x - max(x)).
  std::optional<Id> maximum_in_softmax(Id id) const {
    if (function_[id].primitive != Primitive::Exp) return std::nullopt;
    return subtracted_maximum(function_[id].operands[0]);
  }

  /// Likewise, if it is either sum of LargestAndRest.
  std::optional<Id> maximum_in_log_softmax(Id id) const {
    const Instruction& total = function_[id];
    if (total.primitive != Primitive::Reduce || total.settings.combiner != Combiner::Sum ||
        total.type.dtype != DType::F32)
      return std::nullopt;
    const Id term = total.operands[0];
    const bool selects = function_[term].primitive == Primitive::Select;
    if (!selects && function_[term].primitive != Primitive::Convert) return std::nullopt;
    const Instruction& test = operand(term, 0);
    if (test.primitive != Primitive::Equal || !is_zero(test.operands[1])) return std::nullopt;
    const Id shifted = test.operands[0];
    if (selects && !(is_zero(function_[term].operands[1]) && operand(term, 2).primitive == Primitive::Exp &&
                     operand(term, 2).operands[0] == shifted))
      return std::nullopt;
    const std::optional<Id> shift = subtracted_maximum(shifted);
    return shift && function_[*shift].settings.axes == total.settings.axes ? shift : std::nullopt;
  }

  ReductionSizes sizes_of(const Instruction& reduction) const {
    const auto purpose = purposes_.find(reduction.operands[0]);
    const Dim length = function_[reduction.operands[0]].dims().permuted(reduction.settings.axes).count();
    return {.purpose = purpose == purposes_.end() ? Purpose::Plain : purpose->second,
            .rows = std::max<int64_t>(reduction.dims().count().typical(), 1),
            .row_length = coarse_length(length),
            .length_varies = !length.is_static(),
            .interleaved_rows = std::max<int64_t>(
                reduction.dims().from(reduction.settings.axes.back() + 1).count().typical(), 1)};
  }

  /// Of x, which has the shape of the reduction's operand. Nothing if it is to stay whole.
  std::optional<ReductionParts> parts_for(const Instruction& reduction, Value x) const {
    ReductionSizes sizes = sizes_of(reduction);
    if (const std::optional<TransposedRuns> runs = transposed_runs(x, reduction.settings.axes)) {
      sizes.interleaved_rows = std::max<int64_t>(runs->interleaved.typical() / runs->in_row.typical(), 1);
      sizes.adjacent_elements = runs->in_row.typical();
    }
    const int64_t count = wanted_(sizes);
    return count > 1 ? std::optional(ReductionParts(x, reduction.settings.axes, count)) : std::nullopt;
  }

  Value split_exponentials(Id id) {
    const std::optional<Id> shift = maximum_in_softmax(id);
    if (!shift || !purposes_.contains(id)) return {};
    const Instruction& largest = function_[*shift];
    const Value x = rewritten(largest, 0);
    const std::optional<ReductionParts> parts = parts_for(largest, x);
    if (!parts) return {};
    const Exponentials split = exponentials(*parts, x, rewriter_.rewritten(*shift));
    totals_[{id, largest.settings.axes}] = split.total;
    // Stored, they would be twice the size of such an input, which is better read again.
    const bool is_widened = x.is(Primitive::Convert) && is_half(x.operand(0).dtype());
    return is_widened || repeats_exponentials_ ? Value{} : split.elements;
  }

  Value split_reduction(Id id) {
    const Instruction& reduction = function_[id];
    const Combiner combiner = reduction.settings.combiner;
    const auto as_result = [&](Value total) {
      return convert(reshape(total, reduction.dims()), reduction.type.dtype);
    };
    const auto known = totals_.find({reduction.operands[0], reduction.settings.axes});
    if (known != totals_.end() && combiner == Combiner::Sum) return as_result(known->second);
    if (const std::optional<Id> shift = maximum_in_log_softmax(id)) {
      const Value x = rewritten(function_[*shift], 0);
      const std::optional<ReductionParts> parts = parts_for(function_[*shift], x);
      if (!parts) return {};
      const LargestAndRest sums = largest_and_rest(*parts, x, rewriter_.rewritten(*shift));
      return as_result(operand(id, 0).primitive == Primitive::Convert ? sums.count : sums.rest);
    }
    const std::optional<Id> centred = centred_in_variance(id);
    const Value x = rewritten(centred ? function_[*centred] : reduction, 0);
    const std::optional<ReductionParts> parts = parts_for(reduction, x);
    if (!parts) return {};
    return as_result(centred ? squared_distances(*parts, x, rewriter_.rewritten(*subtracted(*centred)))
                             : parts->joined(combiner, parts->each(combiner, parts->of(x, combiner))));
  }

  const Function& function_;
  const ReductionSplitter& wanted_;
  const bool repeats_exponentials_;
  Rewriter rewriter_{function_};
  std::map<Id, Purpose> purposes_;                   // of the reductions of these values
  std::map<std::pair<Id, Integers>, Value> totals_;  // of exponentials, over these axes
};

}  // namespace

Function split_reductions(const Function& function, const ReductionSplitter& parts,
                          bool repeats_exponentials) {
  Splitter splitter(function, parts, repeats_exponentials);
  return splitter.may_split() ? splitter.run() : function;
}

}  // namespace graphrun::ir
