#pragma once

#include "codegen/cpu/emit/point.h"

namespace graphrun::codegen::cpu {

/// A tile of each load of LoopSchedule::transposed. It waits on the stack, in a vector for each position
/// along the tile axis, and along an interleaved last axis.
class TransposedTiles {
 public:
  TransposedTiles(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule);

  /// The positions along the tile axis.
  int height() const;

  /// From `top` along the tile axis and `left` along the vectors. Those end at `bottom` and `right`.
  void fill(const Point& point, Value top, Value bottom, Value left, Value right) const;

  /// Defines the loads at this point, which is on that line of the tile.
  void read(Point& point, Value line) const;

  /// A tile is stored to more lines than the processor fetches ahead in.
  void prefetch_results(const Point& point) const;

 private:
  std::vector<Value> load_columns(const Point& band, const Expr& expr, Value length, Value left,
                                  Value right) const;

  /// Of a dense tile, whole unless it has a `width`.
  std::vector<Value> load_guarded_columns(const Point& point, int id, Value top, Value bottom, Value left,
                                          Value right) const;
  std::vector<Value> load_stretch(Pointer from, Value width) const;

  Builder& builder_;
  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  const int run_;  // the lines of each position
  std::vector<Pointer> tiles_;
};

}  // namespace graphrun::codegen::cpu
