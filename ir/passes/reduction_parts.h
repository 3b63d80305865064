// How the operand of a long reduction is cut into parts.
#pragma once

#include <optional>

#include "ir/math.h"

namespace graphrun::ir {

/// Of the last elements of a transposed value, those that come from neighbouring axes: the pixels of a
/// channel, if a group norm's image has its channels last.
struct TransposedRuns {
  Dim length;
  Dim in_row;
  Dim interleaved;  // in memory
};

/// Nothing unless the last of the reduced `axes` is several long runs.
std::optional<TransposedRuns> transposed_runs(Value x, const Integers& axes);

/// What the target is told of a length that varies: its typical value below 65,536, and from there on where
/// it lies between steps of 8, to which the plan is then tied.
int64_t coarse_length(const Dim& length);

/// Values of x's shape with their longest reduced axis cut in two: into about `count` pieces, and what is
/// within each.
class ReductionParts {
 public:
  ReductionParts(Value x, Integers axes, int64_t count);

  /// Widened, and with the combiner's identity after the end.
  Value of(Value x, Combiner combiner) const;
  Value whole(Value parts) const;

  Value each(Combiner combiner, Value parts) const { return reduce(combiner, parts, within_); }
  Value joined(Combiner combiner, Value of_each) const { return reduce(combiner, of_each, across_); }

  /// What belongs to each row, in the shape that joined() gives.
  Value for_rows(Value x, Value of_each) const;

  /// The elements of each part before the end.
  Value counts(Value parts) const;
  Value zeroed_after_end(Value parts) const;

 private:
  Dim padding() const { return pieces_ * length_ - merged_[cut_]; }

  Dims whole_;
  Dims merged_;
  Integers within_;  // the reduced axes of a part, and those that join the parts
  Integers across_;
  int64_t cut_ = 0;
  int64_t place_ = 0;  // of the axis of pieces: outside interleaved rows, as in memory
  int64_t length_ = 0;
  Dim pieces_;
};

}  // namespace graphrun::ir
