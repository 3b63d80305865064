#include "codegen/cpu/emit/rows.h"
#include "codegen/cpu/calls.h"

#include <algorithm>
#include <map>

#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

/// Each stretch of `count` lanes gets its total in all of them.
void join_neighbours(ir::Combiner combiner, std::vector<Value>& registers, int count) {
  Builder& builder = *registers[0].builder;
  const int lanes = registers[0].lanes;
  const int64_t length = std::ssize(registers) * lanes;
  const Pointer x = builder.stack_array(registers[0].dtype, length);
  for (size_t number = 0; number < registers.size(); ++number) store(x + number * lanes, registers[number]);
  builder.loop(0, length, count, [&](Value first) {
    const Variable total(load(x + first));
    builder.loop(first + 1, first + count, 1,
                 [&](Value i) { total.set(emit_combiner(combiner, total.get(), load(x + i))); });
    builder.loop(first, first + count, 1, [&](Value i) { store(x + i, total.get()); });
  });
  for (size_t number = 0; number < registers.size(); ++number)
    registers[number] = load(x + number * lanes, lanes);
}

/// Likewise for the lanes that are multiples of `period` apart, whose number is a power of two.
void join_interleaved(ir::Combiner combiner, std::vector<Value>& registers, int period) {
  const Value totals = fold_lanes(combiner, concatenate(registers), period);
  std::vector<int> picks(registers[0].lanes);
  int lane = 0;
  for (Value& each : registers) {
    for (int& pick : picks) pick = lane++ % period;
    each = pick_lanes(totals, totals, picks);
  }
}

}  // namespace

/// One reduction under way. The wide loop and its tail each have their own registers.
class RowEmitter::Accumulator {
 public:
  Accumulator(Builder& builder, const Expr& reduction, int wide_lanes, int lanes)
      : combiner_(reduction.combiner),
        identity_(builder.constant(reduction.dtype, ir::identity_of(combiner_, reduction.dtype))),
        wide_(splat(identity_, wide_lanes)),
        tail_(splat(identity_, lanes)),
        lanes_(lanes) {}

  void add(Value x, const Point& point, Value mask) {
    const bool is_tail = point.lanes() == lanes_;
    has_wide_part_ |= !is_tail;
    const Variable& part = is_tail ? tail_ : wide_;
    // A maximum tests its first operand for NaN, which should not wait for the total.
    part.set(
        emit_combiner(combiner_, mask ? select(mask, x, identity_) : splat(x, point.lanes()), part.get()));
  }

  Value total() const {
    return has_wide_part_ ? emit_combiner(combiner_, fold_lanes(combiner_, wide_.get(), lanes_), tail_.get())
                          : tail_.get();
  }

 private:
  ir::Combiner combiner_;
  Value identity_;
  Variable wide_;
  Variable tail_;
  int lanes_;
  bool has_wide_part_ = false;
};

RowEmitter::RowEmitter(const Kernel& kernel, const LoopSchedule& schedule, Pointer scratch)
    : builder_(*scratch.builder),
      kernel_(kernel),
      schedule_(schedule),
      axis_(schedule.vector.axis),
      along_rows_(axis_ >= kernel.parallel_rank),
      sweeps_(sweeps_of(kernel)),
      kept_(schedule.kept_in_result ? std::vector{schedule.kept_in_result->first} : schedule.kept),
      scratch_(scratch) {}

void RowEmitter::emit(Point& row) const {
  Kept kept{std::vector<bool>(kept_.size()), builder_.integer(0)};
  for (size_t pass = 0; pass < sweeps_.size(); ++pass) {
    const std::vector<Value> totals = sweep_row(row, pass, kept);
    for (size_t i = 0; i < totals.size(); ++i) {
      const int id = sweeps_[pass].reductions[i];
      row.define(id, along_rows_ ? fold_lanes(kernel_.exprs[id].combiner, totals[i]) : totals[i]);
    }
  }
  store_row_results(row);
}

void RowEmitter::emit_batch(const Point& point, Value begin, Value end) const {
  const int axis = kernel_.parallel_rank - 1;
  const int lanes = schedule_.vector.lanes;
  Point rows = point.at_rows(axis, begin, end - begin);
  Kept kept{std::vector<bool>(kept_.size())};
  std::map<int, Pointer> row_values;
  for (size_t pass = 0; pass < sweeps_.size(); ++pass) {
    const std::vector<int>& reductions = sweeps_[pass].reductions;
    std::vector<Pointer> parts;
    for (const int id : reductions)
      parts.push_back(builder_.stack_array(kernel_.exprs[id].dtype, lanes * lanes));
    builder_.loop(begin, end, 1, [&](Value at) {
      Point row = point.at(axis, at);
      kept.row = at - begin;
      for (const auto& [id, values] : row_values) row.define(id, load(values + kept.row));
      const std::vector<Value> totals = sweep_row(row, pass, kept);
      for (size_t i = 0; i < totals.size(); ++i) store(parts[i] + kept.row * lanes, totals[i]);
    });
    for (size_t i = 0; i < reductions.size(); ++i) {
      std::vector<Value> totals(lanes);
      for (int row = 0; row < lanes; ++row)
        totals[row] = load(parts[i] + at_most(end - begin - 1, row) * lanes, lanes);
      rows.define(reductions[i], fold_each(kernel_.exprs[reductions[i]].combiner, totals));
    }
    for (const int id : row_values_for_elements(static_cast<int>(pass) + 1)) {
      row_values[id] = builder_.stack_array(kernel_.exprs[id].dtype, lanes);
      store(row_values[id], splat(rows.value(id), lanes));
    }
  }
  store_row_results(rows);
}

/// Those of this pass that belong to the row, and that a later sweep reads.
std::vector<int> RowEmitter::row_values_for_elements(int pass) const {
  const auto is_of_row = [&](int id) { return (kernel_.exprs[id].axes & kernel_.reduced_axes()) == 0; };
  std::vector<bool> is_read(kernel_.exprs.size());
  for (const Sweep& sweep : sweeps_) {
    for (const int root : sweep.roots) is_read[root] = true;
  }
  std::vector<int> values;
  for (int id = static_cast<int>(is_read.size()); id-- > 0;) {
    if (!is_of_row(id)) {
      for (const int input : inputs_of(kernel_.exprs[id])) is_read[input] = true;
    } else if (is_read[id] && kernel_.exprs[id].pass == pass) {
      values.push_back(id);
    }
  }
  return values;
}

void RowEmitter::store_row_results(Point& row) const {
  for (const Store& store : kernel_.stores) {
    if ((store.axes & kernel_.reduced_axes()) == 0) row.perform(store);
  }
}

std::vector<RowEmitter::Accumulator> RowEmitter::accumulators_for(const Sweep& sweep, int lanes) const {
  std::vector<Accumulator> accumulators;
  accumulators.reserve(sweep.reductions.size());
  for (const int id : sweep.reductions)
    accumulators.emplace_back(builder_, kernel_.exprs[id], schedule_.vector.wide_lanes, lanes);
  return accumulators;
}

void RowEmitter::accumulate(Point& point, const Sweep& sweep, std::vector<Accumulator>& accumulators) const {
  point.hoist(sweep.roots);
  for (size_t i = 0; i < accumulators.size(); ++i) {
    const Value x = point.value(kernel_.exprs[sweep.reductions[i]].operands[0]);
    accumulators[i].add(x, point, along_rows_ || schedule_.interleaved_rows > 0 ? point.mask() : Value());
  }
}

std::vector<Value> RowEmitter::sweep_row(Point& row, size_t pass, Kept& kept) const {
  const Sweep& sweep = sweeps_[pass];
  std::vector<std::vector<Accumulator>> parts(schedule_.partial_totals);
  for (auto& part : parts) part = accumulators_for(sweep, along_rows_ ? schedule_.vector.lanes : row.lanes());
  const std::vector<bool> readable = kept.is_there;
  size_t steps_written = 0;
  for_each_reduced(row, kernel_.parallel_rank, sweep.roots, [&](Point& point) {
    std::vector<Accumulator>& accumulators = parts[steps_written++ % parts.size()];
    const Value mask = schedule_.kept_in_result ? point.mask() : Value();  // scratch has whole vectors
    for (size_t slot = 0; slot < readable.size(); ++slot) {
      if (readable[slot])
        point.define(kept_[slot], load(kept_address(point, slot, kept.row), point.lanes(), mask));
    }
    if (schedule_.prefetches_rows && pass == 1) prefetch_ahead(point);
    if (schedule_.prefetches_columns) prefetch_down(point, sweep);
    for (const int id : schedule_.gathered_rows) prefetch_later_row(point, kernel_.exprs[id]);
    accumulate(point, sweep, accumulators);
    for (size_t slot = 0; slot < readable.size(); ++slot) {
      const Value x = point.value_if_computed(kept_[slot]);
      if (readable[slot] || !x) continue;
      store(kept_address(point, slot, kept.row), splat(x, point.lanes()), mask);
      kept.is_there[slot] = true;
    }
    for (const Store& store : sweep.stores) point.perform(store);
  });
  std::vector<Value> totals;
  for (size_t i = 0; i < sweep.reductions.size(); ++i) {
    Value& total = totals.emplace_back(parts[0][i].total());
    for (size_t part = 1; part < parts.size(); ++part)
      total = emit_combiner(kernel_.exprs[sweep.reductions[i]].combiner, total, parts[part][i].total());
  }
  return totals;
}

/// Each register has a point of its own: from block to block, LLVM passes a vector whose length is no power
/// of two as scalars.
void RowEmitter::emit_side_by_side(const Point& point, Value first) const {
  const int lanes = schedule_.vector.lanes;
  std::vector<Point> registers;
  for (int64_t lane = 0; lane < schedule_.item_extents[axis_]; lane += lanes)
    registers.push_back(point.at_vector(first + lane, lanes));
  for (const Sweep& sweep : sweeps_) sweep_side_by_side(registers, sweep);
  if (schedule_.interleaved_rows > 0) registers = {registers[0].at_vector(first, schedule_.interleaved_rows)};
  for (Point& rows : registers) store_row_results(rows);
}

void RowEmitter::sweep_side_by_side(std::vector<Point>& registers, const Sweep& sweep) const {
  const int lanes = schedule_.vector.lanes;
  std::vector<std::vector<Accumulator>> accumulators;
  for (Point& rows : registers) {
    rows.hoist(sweep.roots);
    accumulators.push_back(accumulators_for(sweep, lanes));
  }
  const auto step = [&](const Point& place, int64_t length) {
    for (int number = 0; number * lanes < length; ++number) {
      Point point = registers[number];
      point = point.at_vector(point.coordinate(axis_), length - number * lanes);
      for (int axis = kernel_.parallel_rank; axis < kernel_.rank(); ++axis)
        point = point.at(axis, place.coordinate(axis));
      prefetch_down(point, sweep);
      accumulate(point, sweep, accumulators[number]);
      for (const Store& store : sweep.stores) point.perform(store);
    }
  };
  const auto whole_step = [&](const Point& place) { step(place, schedule_.item_extents[axis_]); };
  if (schedule_.lanes_in_last_step == 0) {
    for_each_reduced(registers[0], kernel_.parallel_rank, {}, whole_step);
  } else {
    const int down = kernel_.parallel_rank;
    const Value last = builder_.integer(kernel_.extents[down] - 1);
    builder_.loop(0, last, 1, [&](Value at) { whole_step(registers[0].at(down, at)); });
    step(registers[0].at(down, last), schedule_.lanes_in_last_step);
  }
  for (size_t i = 0; i < sweep.reductions.size(); ++i) {
    std::vector<Value> totals;
    totals.reserve(registers.size());
    for (const std::vector<Accumulator>& of_register : accumulators) totals.push_back(of_register[i].total());
    const ir::Combiner combiner = kernel_.exprs[sweep.reductions[i]].combiner;
    if (schedule_.lanes_per_row > 1) join_neighbours(combiner, totals, schedule_.lanes_per_row);
    if (schedule_.interleaved_rows > 0) join_interleaved(combiner, totals, schedule_.interleaved_rows);
    for (size_t number = 0; number < registers.size(); ++number)
      registers[number].define(sweep.reductions[i], totals[number]);
  }
}

/// The loops over the reduced axes from `axis` on, with the vector axis innermost.
void RowEmitter::for_each_reduced(Point& point, int axis, const std::vector<int>& roots,
                                  const PointBody& body) const {
  if (axis == axis_) return for_each_reduced(point, axis + 1, roots, body);
  if (axis == kernel_.rank() && !along_rows_) return body(point);
  point.hoist(roots);
  if (axis == kernel_.rank())
    return point.for_each_vector(builder_.integer(0), point.size(kernel_.extent(axis_)),
                                 kernel_.extent(axis_).content(), body);
  const auto step = [&](Value coordinate) {
    Point inner = point.at(axis, coordinate);
    for_each_reduced(inner, axis + 1, roots, body);
  };
  if (const int parts = schedule_.partial_totals; parts > 1 && axis + 1 == kernel_.rank()) {
    const Value extent = point.size(kernel_.extent(axis));
    const Value whole = extent - extent % parts;
    builder_.loop(0, whole, parts, [&](Value first) {
      for (int part = 0; part < parts; ++part) step(first + part);
    });
    return builder_.loop(whole, extent, 1, step);
  }
  if (!schedule_.unrolls_reduced_axes) return builder_.loop(0, point.size(kernel_.extent(axis)), 1, step);
  for (int64_t coordinate = 0; coordinate < kernel_.extents[axis]; ++coordinate) {
    Point inner = point.at(axis, builder_.integer(coordinate));
    if (coordinate + 1 < kernel_.extents[axis] && slides_along_vectors(axis)) inner.leave_out_prefetches();
    for_each_reduced(inner, axis + 1, roots, body);
  }
}

bool RowEmitter::slides_along_vectors(int axis) const {
  const AxisSet both = AxisSet{1} << axis | AxisSet{1} << axis_;
  return std::ranges::any_of(kernel_.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::InRange && (expr.axes & both) == both;
  });
}

Pointer RowEmitter::kept_address(const Point& point, size_t slot, Value row) const {
  if (schedule_.kept_in_result) {
    const Store& target = kernel_.stores[schedule_.kept_in_result->second];
    return point.address(target.buffer, target.index);
  }
  Value line = row;
  for (int axis = kernel_.parallel_rank; axis < kernel_.rank(); ++axis) {
    if (axis != axis_) line = line * kernel_.extents[axis] + point.coordinate(axis);
  }
  const int64_t line_length = round_up(kernel_.extents[axis_], schedule_.vector.lanes);
  return (scratch_ + slot * schedule_.scratch_length).as(kernel_.exprs[kept_[slot]].dtype) +
         (line * line_length + point.coordinate(axis_));
}

/// The inputs of the next row, and the outputs of this one.
void RowEmitter::prefetch_ahead(const Point& point) const {
  const auto fetch = [&](int buffer, const Index& index, int64_t rows_ahead) {
    const ir::Dim row_stride = index.coefficient(kernel_.parallel_rank - 1);
    if (!index.is_affine() || index.coefficient(axis_) != 1 || row_stride == 0) return;
    const Pointer first =
        point.address(buffer, index) + point.size(row_stride) * (rows_ahead * schedule_.item_extents.back());
    for (int64_t lane = 0; lane < point.lanes(); lane += kCacheLine / size_of(first.dtype))
      prefetch(first + lane);
  };
  for (const Expr& expr : kernel_.exprs) {
    if (expr.kind == Expr::Kind::Load) fetch(expr.buffer, expr.index, 1);
  }
  for (const Store& store : cached_stores(kernel_.stores, schedule_))
    fetch(store.buffer, store.index, store.pass > 1 ? 0 : 1);
}

void RowEmitter::prefetch_later_row(const Point& point, const Expr& load) const {
  constexpr int64_t kFewestRowsAhead = 8;
  constexpr int64_t kLanesAhead = 512;
  const int axis = schedule_.prefetches_next_bag ? axis_ - 1 : kernel_.rank() - 1;
  const int64_t steps =
      schedule_.prefetches_next_bag ? 1 : std::max(kFewestRowsAhead, kLanesAhead / point.lanes());
  const Value extent = axis == 0 ? builder_.integer_argument(offsetof(LoopCall, outer_extent))
                                 : point.size(kernel_.extent(axis));
  Point ahead = point.at(axis, at_most(point.coordinate(axis) + steps, extent - 1));
  ahead.hoist(inputs_of(load));
  const Pointer first = ahead.address(load.buffer, load.index);
  const Value length = point.mask() ? point.active_lanes() : builder_.integer(point.lanes());
  for (int64_t lane = 0; lane <= point.lanes(); lane += kCacheLine / size_of(first.dtype))
    prefetch(first + at_most(length - 1, lane), CacheLevel::First);
}

/// What the sweep will touch some steps further down the columns.
void RowEmitter::prefetch_down(const Point& point, const Sweep& sweep) const {
  constexpr int kStepsAhead = 16;
  // The first level slows a sweep that also stores, as a running sum does.
  const CacheLevel level = sweep.stores.empty() ? CacheLevel::First : CacheLevel::Second;
  const auto fetch = [&](const auto& access) {
    const ir::Dim stride = access.index.coefficient(kernel_.rank() - 1);
    if (!access.index.is_affine() || access.index.coefficient(axis_) != 1 || stride == 0) return;
    const Pointer first = point.address(access.buffer, access.index) + point.size(stride) * kStepsAhead;
    for (int64_t lane = 0; lane < point.lanes(); lane += kCacheLine / size_of(first.dtype))
      prefetch(first + lane, level);
    prefetch(first + (point.lanes() - 1), level);
  };
  for (const Expr& expr : kernel_.exprs) {
    if (expr.kind == Expr::Kind::Load) fetch(expr);
  }
  std::ranges::for_each(cached_stores(sweep.stores, schedule_), fetch);
}

}  // namespace graphrun::codegen::cpu
