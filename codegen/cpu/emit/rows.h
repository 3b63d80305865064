#pragma once

#include <functional>
#include <vector>

#include "codegen/cpu/emit/point.h"

namespace graphrun::codegen::cpu {

/// The sweeps and stores of a kernel's rows. A map's rows have no sweeps.
class RowEmitter {
 public:
  RowEmitter(const Kernel& kernel, const LoopSchedule& schedule, Pointer scratch);

  /// One row, or one in each lane.
  void emit(Point& row) const;

  /// See LoopSchedule::batches_rows. They are those from `begin` to `end` on the last parallel axis.
  void emit_batch(const Point& point, Value begin, Value end) const;

  /// See with_rows_side_by_side() and with_rows_interleaved().
  void emit_side_by_side(const Point& point, Value first) const;

 private:
  class Accumulator;
  using PointBody = std::function<void(Point&)>;

  /// What a row has in scratch memory, or in its result.
  struct Kept {
    std::vector<bool> is_there;
    Value row;  // within a batch
  };

  /// For each of the sweep's reductions, its total in each lane.
  std::vector<Value> sweep_row(Point& row, size_t pass, Kept& kept) const;
  void sweep_side_by_side(std::vector<Point>& registers, const Sweep& sweep) const;
  void store_row_results(Point& row) const;
  std::vector<int> row_values_for_elements(int pass) const;

  std::vector<Accumulator> accumulators_for(const Sweep& sweep, int lanes) const;
  void accumulate(Point& point, const Sweep& sweep, std::vector<Accumulator>& accumulators) const;
  void for_each_reduced(Point& point, int axis, const std::vector<int>& roots, const PointBody& body) const;
  bool slides_along_vectors(int axis) const;
  Pointer kept_address(const Point& point, size_t slot, Value row) const;
  void prefetch_ahead(const Point& point) const;
  void prefetch_later_row(const Point& point, const Expr& load) const;
  void prefetch_down(const Point& point, const Sweep& sweep) const;

  Builder& builder_;
  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  const int axis_;
  const bool along_rows_;
  const std::vector<Sweep> sweeps_;
  const std::vector<int> kept_;
  const Pointer scratch_;
};

}  // namespace graphrun::codegen::cpu
