#pragma once

#include "codegen/cpu/emit/point.h"

namespace graphrun::codegen::cpu {

/// The loads of LoopSchedule::transposed, for the item whose vector loop goes from `begin` to `end`. They
/// wait in scratch memory, in a line for each position along the tile axis.
class TransposedTiles {
 public:
  TransposedTiles(const Kernel& kernel, const LoopSchedule& schedule, Pointer scratch, Value begin, Value end)
      : kernel_(kernel), schedule_(schedule), scratch_(scratch), begin_(begin), end_(end) {}

  /// One register's length of the tile axis, from `top`. That axis ends at `extent`.
  void fill(const Point& point, Value top, Value extent) const;

  /// Defines the loads at this point.
  void read(Point& point, Value line) const;

 private:
  Pointer address(size_t slot, Value line, Value column) const;

  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  Pointer scratch_;
  Value begin_;
  Value end_;
};

}  // namespace graphrun::codegen::cpu
