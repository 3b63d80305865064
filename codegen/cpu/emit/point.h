#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "codegen/cpu/llvm/builder.h"
#include "codegen/cpu/schedule/loops.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cpu {

/// A place in a kernel's loop nest: the coordinates that the enclosing loops have fixed, and the expressions
/// computed so far. A loop's body gets a copy, so what it computes is not seen after the loop.
class Point {
 public:
  /// Outside all loops. `buffers` is the array of the kernel's pointers, and then of one to its
  /// SizeArguments.
  Point(const Kernel& kernel, const VectorLoop& loop, Pointer buffers);

  Point at(int axis, Value coordinate) const;

  /// The same place in a kernel that differs only in the indices of some buffers, and where those now lie.
  Point in_kernel(const Kernel& kernel) const;
  void move_buffer(int buffer, Pointer to) { buffers_[buffer] = to; }

  /// One register of the vector loop, of which the first `count` lanes are in range.
  Point at_vector(Value first, int64_t count) const;

  /// Likewise, but of rows along a parallel axis, where the vector loop goes along a reduced one.
  Point at_rows(int axis, Value first, Value count) const;

  /// Runs the vector loop over [begin, end), whose length is a multiple of `granule`. `begin` is one of the
  /// wide lanes, or else `is_aligned` must be false.
  void for_each_vector(Value begin, Value end, int64_t granule, const std::function<void(Point&)>& body,
                       bool is_aligned = true) const;

  /// As i64.
  Value size(const ir::Dim& dim) const;

  /// Of the first lane.
  Value coordinate(int axis) const { return coordinates_[axis]; }
  int lanes() const { return lanes_; }

  /// The lanes within the loop's range, and their number; null if all are.
  Value mask() const { return mask_; }
  Value active_lanes() const { return active_; }

  /// Computes all that `roots` need and that is already determined here.
  void hoist(std::span<const int> roots);

  /// A scalar if it is the same in all lanes.
  Value value(int id);
  Value value_if_computed(int id) const { return values_[id]; }

  /// For what only the loops can give: a reduction, the head, a value from scratch memory.
  void define(int id, Value value) { values_[id] = value; }

  /// Whether an affine InRange holds in all lanes, and throughout the reduced axes.
  Value holds_throughout(int check) const;

  /// Loads that only such checks guard then take no mask, or are not done.
  void assume(std::span<const int> checks, bool hold);

  /// For a tap that reads what another fetches ahead.
  void leave_out_prefetches() { prefetches_ = false; }

  void perform(const Store& store);

  /// All the stores of an epilogue, given its head's result here.
  void finish(const std::function<Value(DType)>& head);

  /// Of the first lane.
  Pointer address(int buffer, const Index& index) const { return buffers_[buffer] + first_lane(index); }

 private:
  void keep_lanes(Value count);
  Value compute(int id) const;
  Value apply(int id) const;
  Value read(const Expr& load, bool is_chased) const;
  bool read_with_next_tap(int id, const std::vector<bool>& needed);
  bool gathers_words(const Expr& load) const;
  std::optional<int64_t> short_table_of(const Expr& load) const;
  bool enlarges(const Expr& load) const;
  bool reuses_positions(const Expr& load) const;
  bool is_masked_fill(const Expr& choice) const;
  const Expr* bound_of_strided_line(const Expr& load) const;
  Value read_padded_line(const Expr& load, Value fill) const;
  Pointer mapped_address(const Expr& load, Value guard) const;
  Value read_phases(const Expr& load, int phases, Value mask) const;
  Value read_or_zeros(const Expr& load, Value guard) const;
  void prefetch_table(const Expr& load) const;
  void prefetch_beyond(Pointer first, int64_t span, CacheLevel level = CacheLevel::Second) const;
  Value both(Value guard) const;
  std::optional<int64_t> stride_of(const Index& index) const;
  Value first_lane(const Index& index) const { return evaluate(index, DType::I64, false); }
  Value each_lane(const Index& index) const;
  Value evaluate(const Index& index, DType dtype, bool in_each_lane) const;

  const Kernel* kernel_;
  Builder* builder_;
  VectorLoop loop_;
  std::vector<Pointer> buffers_;
  std::shared_ptr<const SizeArguments> size_arguments_;
  std::vector<Value> sizes_;
  std::vector<int> uses_;
  std::vector<Value> coordinates_;
  std::vector<Value> values_;
  std::vector<std::optional<bool>> known_;  // of range checks, and of their conjunctions
  std::vector<bool> is_chased_;
  AxisSet fixed_ = 0;
  int lanes_ = 1;
  bool is_aligned_ = true;
  bool prefetches_ = true;
  Value active_;  // the number of lanes in the mask
  Value mask_;
};

}  // namespace graphrun::codegen::cpu
