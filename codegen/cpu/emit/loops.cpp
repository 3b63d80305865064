#include <algorithm>
#include <cstddef>
#include <numeric>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/point.h"
#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

using PointBody = std::function<void(Point&)>;

/// Each stretch of `count` elements gets its total in all of them.
void join_neighbours(ir::Combiner combiner, Pointer x, int64_t length, int count) {
  Builder& builder = *x.builder;
  builder.loop(0, length, count, [&](Value first) {
    const Variable total(load(x + first));
    builder.loop(first + 1, first + count, 1,
                 [&](Value i) { total.set(emit_combiner(combiner, total.get(), load(x + i))); });
    builder.loop(first, first + count, 1, [&](Value i) { store(x + i, total.get()); });
  });
}

/// One reduction under way. The wide loop and its tail each have their own registers.
class Accumulator {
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
    part.set(emit_combiner(combiner_, part.get(), mask ? select(mask, x, identity_) : x));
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

class LoopEmitter {
 public:
  LoopEmitter(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule)
      : builder_(builder),
        kernel_(kernel),
        schedule_(schedule),
        axis_(schedule.vector.axis),
        along_rows_(axis_ >= kernel.parallel_rank),
        roots_(roots_of(kernel.stores)),
        kept_(schedule.kept_in_result ? std::vector{schedule.kept_in_result->first} : schedule.kept),
        outer_extent_(builder.integer_argument(offsetof(LoopCall, outer_extent))),
        scratch_(builder.pointer_argument(offsetof(LoopCall, scratch), DType::U64)),
        outside_(kernel, schedule.vector, builder.pointer_argument(offsetof(LoopCall, buffers), DType::U8)) {}

  void emit() {
    outside_.hoist(roots_);
    for_each_item([&](const std::vector<Value>& corner) {
      Point point = outside_;
      for (int axis = 0; axis < kernel_.parallel_rank; ++axis) {
        if (schedule_.item_extents[axis] == 1) point = point.at(axis, corner[axis]);
      }
      point.hoist(roots_);
      if (along_rows_) {
        emit_inside_or_on_border(point);
      } else if (schedule_.lanes_per_row > 0) {
        emit_side_by_side(point, corner[axis_]);
      } else if (schedule_.transposed.empty()) {
        for_each_column(point, corner, [&](Point& columns) { emit_columns(columns, corner); });
      } else {
        emit_tiles(point, corner);
      }
    });
  }

 private:
  Value extent(int axis) const { return axis == 0 ? outer_extent_ : outside_.size(kernel_.extent(axis)); }

  Value item_end(const std::vector<Value>& corner, int axis) const {
    return at_most(corner[axis] + schedule_.item_extents[axis], extent(axis));
  }

  Pointer scratch(size_t slot, int id) const {
    return (scratch_ + slot * schedule_.scratch_length).as(kernel_.exprs[id].dtype);
  }

  /// Gives the first coordinates of each item. Neighbours along the innermost axis share one round of
  /// divisions.
  void for_each_item(const std::function<void(const std::vector<Value>&)>& body) {
    std::vector<Value> grid;
    for (const int64_t step : schedule_.item_extents)
      grid.push_back(cast(extent(static_cast<int>(grid.size())) + (step - 1), DType::U64) / step);
    const auto has_one_item = [&](int axis) {
      return kernel_.extent(axis).is_static() && kernel_.extents[axis] <= schedule_.item_extents[axis];
    };
    int inner = kernel_.parallel_rank - 1;
    while (inner > 0 && has_one_item(inner)) --inner;
    const Value end = builder_.integer_argument(offsetof(LoopCall, end));
    const Variable next(builder_.integer_argument(offsetof(LoopCall, begin)));
    const auto run_of_items = [&] {
      std::vector<Value> corner(grid.size(), builder_.integer(0));
      Value rest = cast(next.get(), DType::U64);
      for (int axis = inner; axis >= 0; --axis) {
        corner[axis] = cast(axis == 0 ? rest : rest % grid[axis], DType::I64);
        if (axis > 0) rest = rest / grid[axis];
      }
      const Value first = corner[inner];
      const Value count =
          inner == 0 ? end - next.get() : at_most(end - next.get(), cast(grid[inner], DType::I64) - first);
      builder_.loop(first, first + count, 1, [&](Value item) {
        corner[inner] = item;
        for (size_t axis = 0; axis < grid.size(); ++axis)
          corner[axis] = corner[axis] * schedule_.item_extents[axis];
        body(corner);
      });
      next.set(next.get() + count);
    };
    builder_.loop_while([&] { return next.get() < end; }, run_of_items);
  }

  void for_each_column(const Point& point, const std::vector<Value>& corner, const PointBody& body) const {
    if (schedule_.unrolls_columns) {
      const int lanes = schedule_.vector.lanes;
      for (int64_t first = 0; first < kernel_.extents[axis_]; first += lanes) {
        Point columns =
            point.at_vector(builder_.integer(std::min(first, kernel_.extents[axis_] - lanes)), lanes);
        body(columns);
      }
      return;
    }
    const int64_t granule =
        axis_ == 0 ? 1 : std::gcd(kernel_.extent(axis_).content(), schedule_.item_extents[axis_]);
    point.for_each_vector(corner[axis_], item_end(corner, axis_), granule, body);
  }

  void emit_columns(Point& columns, const std::vector<Value>& corner) {
    const auto emit_at = [&](Point point) {
      schedule_.interleaves_last_axis ? emit_interleaved(point) : emit_inside_or_on_border(point);
    };
    if (!schedule_.sharing_axis) return emit_at(columns);
    const int axis = *schedule_.sharing_axis;
    columns.hoist(roots_);
    builder_.loop(corner[axis], item_end(corner, axis), 1, [&](Value at) { emit_at(columns.at(axis, at)); });
  }

  void emit_inside_or_on_border(Point& columns) {
    if (schedule_.border_checks.empty() || columns.mask()) return emit_row(columns);
    Value is_inside = builder_.constant(DType::Bool, true);
    for (const int check : schedule_.border_checks) is_inside = is_inside & columns.holds_throughout(check);
    builder_.when(is_inside, [&] {
      Point inside = columns;
      inside.assume(schedule_.border_checks);
      emit_row(inside);
    });
    builder_.when(~is_inside, [&] { emit_row(columns); });
  }

  /// The sweeps and stores of one row, or of one row in each lane.
  void emit_row(Point& point) {
    std::vector<bool> is_kept(kept_.size());
    const std::vector<Sweep> sweeps = sweeps_of(kernel_);
    for (size_t pass = 0; pass < sweeps.size(); ++pass) {
      emit_sweep(point, sweeps[pass], is_kept, schedule_.prefetches_rows && pass == 1);
    }
    store_row_results(point);
  }

  void store_row_results(Point& row) const {
    for (const Store& store : kernel_.stores) {
      if ((store.axes & kernel_.reduced_axes()) == 0) row.perform(store);
    }
  }

  std::vector<Accumulator> accumulators_for(const Sweep& sweep, int lanes) const {
    std::vector<Accumulator> accumulators;
    accumulators.reserve(sweep.reductions.size());
    for (const int id : sweep.reductions)
      accumulators.emplace_back(builder_, kernel_.exprs[id], schedule_.vector.wide_lanes, lanes);
    return accumulators;
  }

  void accumulate(Point& point, const Sweep& sweep, std::vector<Accumulator>& accumulators) const {
    point.hoist(sweep.roots);
    for (size_t i = 0; i < accumulators.size(); ++i) {
      const Value x = point.value(kernel_.exprs[sweep.reductions[i]].operands[0]);
      accumulators[i].add(x, point, along_rows_ ? point.mask() : Value());
    }
  }

  void emit_sweep(Point& row, const Sweep& sweep, std::vector<bool>& is_kept, bool prefetches) {
    std::vector<Accumulator> accumulators =
        accumulators_for(sweep, along_rows_ ? schedule_.vector.lanes : row.lanes());
    const std::vector<bool> readable = is_kept;
    for_each_reduced(row, kernel_.parallel_rank, sweep.roots, [&](Point& point) {
      const Value mask = schedule_.kept_in_result ? point.mask() : Value();  // scratch has whole vectors
      for (size_t slot = 0; slot < readable.size(); ++slot) {
        if (readable[slot]) point.define(kept_[slot], load(kept_address(point, slot), point.lanes(), mask));
      }
      if (!schedule_.transposed.empty()) read_transposed(point, point.coordinate(schedule_.tile_axis));
      if (prefetches) prefetch_ahead(point);
      if (schedule_.prefetches_columns) prefetch_down(point, sweep);
      accumulate(point, sweep, accumulators);
      for (size_t slot = 0; slot < readable.size(); ++slot) {
        const Value x = point.value_if_computed(kept_[slot]);
        if (readable[slot] || !x) continue;
        store(kept_address(point, slot), splat(x, point.lanes()), mask);
        is_kept[slot] = true;
      }
      for (const Store& store : sweep.stores) point.perform(store);
    });
    for (size_t i = 0; i < accumulators.size(); ++i) {
      const int id = sweep.reductions[i];
      const Value total = accumulators[i].total();
      row.define(id, along_rows_ ? fold_lanes(kernel_.exprs[id].combiner, total) : total);
    }
  }

  /// Each register has a point of its own: from block to block, LLVM passes a vector whose length is no power
  /// of two as scalars.
  void emit_side_by_side(const Point& point, Value first) {
    const int lanes = schedule_.vector.lanes;
    std::vector<Point> registers;
    for (int64_t lane = 0; lane < schedule_.item_extents[axis_]; lane += lanes)
      registers.push_back(point.at_vector(first + lane, lanes));
    for (const Sweep& sweep : sweeps_of(kernel_)) sweep_side_by_side(registers, sweep);
    for (Point& rows : registers) store_row_results(rows);
  }

  void sweep_side_by_side(std::vector<Point>& registers, const Sweep& sweep) {
    const int lanes = schedule_.vector.lanes;
    std::vector<std::vector<Accumulator>> accumulators;
    for (Point& rows : registers) {
      rows.hoist(sweep.roots);
      accumulators.push_back(accumulators_for(sweep, lanes));
    }
    for_each_reduced(registers[0], kernel_.parallel_rank, {}, [&](const Point& place) {
      for (size_t number = 0; number < registers.size(); ++number) {
        Point point = registers[number];
        for (int axis = kernel_.parallel_rank; axis < kernel_.rank(); ++axis)
          point = point.at(axis, place.coordinate(axis));
        prefetch_down(point, sweep);
        accumulate(point, sweep, accumulators[number]);
        for (const Store& store : sweep.stores) point.perform(store);
      }
    });
    for (size_t i = 0; i < sweep.reductions.size(); ++i) {
      const Expr& reduction = kernel_.exprs[sweep.reductions[i]];
      const Pointer totals = builder_.stack_array(reduction.dtype, schedule_.item_extents[axis_]);
      for (size_t number = 0; number < registers.size(); ++number)
        store(totals + number * lanes, accumulators[number][i].total());
      join_neighbours(reduction.combiner, totals, schedule_.item_extents[axis_], schedule_.lanes_per_row);
      for (size_t number = 0; number < registers.size(); ++number)
        registers[number].define(sweep.reductions[i], load(totals + number * lanes, lanes));
    }
  }

  /// The loops over the reduced axes from `axis` on, with the vector axis innermost.
  void for_each_reduced(Point& point, int axis, const std::vector<int>& roots, const PointBody& body) {
    if (axis == axis_) return for_each_reduced(point, axis + 1, roots, body);
    if (axis == kernel_.rank() && !along_rows_) return body(point);
    point.hoist(roots);
    if (axis == kernel_.rank())
      return point.for_each_vector(builder_.integer(0), extent(axis_), kernel_.extent(axis_).content(), body);
    const auto step = [&](Value coordinate) {
      Point inner = point.at(axis, coordinate);
      for_each_reduced(inner, axis + 1, roots, body);
    };
    if (!schedule_.unrolls_reduced_axes) return builder_.loop(0, extent(axis), 1, step);
    for (int64_t coordinate = 0; coordinate < kernel_.extents[axis]; ++coordinate)
      step(builder_.integer(coordinate));
  }

  Pointer kept_address(const Point& point, size_t slot) const {
    if (schedule_.kept_in_result) {
      const Store& target = kernel_.stores[schedule_.kept_in_result->second];
      return point.address(target.buffer, target.index);
    }
    Value line = builder_.integer(0);
    for (int axis = kernel_.parallel_rank; axis < kernel_.rank(); ++axis) {
      if (axis != axis_) line = line * kernel_.extents[axis] + point.coordinate(axis);
    }
    const int64_t line_length = round_up(kernel_.extents[axis_], schedule_.vector.lanes);
    return scratch(slot, schedule_.kept[slot]) + (line * line_length + point.coordinate(axis_));
  }

  void emit_interleaved(Point& columns) const {
    columns.hoist(roots_);
    std::vector<Point> points;
    for (int64_t i = 0; i < kernel_.extents.back(); ++i)
      points.push_back(columns.at(kernel_.rank() - 1, builder_.integer(i)));
    const Value mask = columns.mask() ? interleave(std::vector(points.size(), columns.mask())) : Value();
    for (const Store& target : kernel_.stores) {
      std::vector<Value> values;
      values.reserve(points.size());
      for (Point& point : points) values.push_back(splat(point.value(target.value), point.lanes()));
      store(points[0].address(target.buffer, target.index), interleave(values), mask);
    }
  }

  /// The inputs of the next row, and the outputs of this one.
  void prefetch_ahead(const Point& point) const {
    const auto fetch = [&](int buffer, const Index& index, int64_t rows_ahead) {
      const ir::Dim row_stride = index.coefficient(kernel_.parallel_rank - 1);
      if (!index.is_affine() || index.coefficient(axis_) != 1 || row_stride == 0) return;
      const Pointer first = point.address(buffer, index) + point.size(row_stride) * rows_ahead;
      for (int64_t lane = 0; lane < point.lanes(); lane += kCacheLine / size_of(first.dtype))
        prefetch(first + lane);
    };
    for (const Expr& expr : kernel_.exprs) {
      if (expr.kind == Expr::Kind::Load) fetch(expr.buffer, expr.index, 1);
    }
    for (const Store& store : kernel_.stores) fetch(store.buffer, store.index, store.pass > 1 ? 0 : 1);
  }

  /// What the sweep will touch some steps further down the columns.
  void prefetch_down(const Point& point, const Sweep& sweep) const {
    constexpr int kStepsAhead = 16;
    const auto fetch = [&](const auto& access) {
      const ir::Dim stride = access.index.coefficient(kernel_.rank() - 1);
      if (!access.index.is_affine() || access.index.coefficient(axis_) != 1 || stride == 0) return;
      const Pointer first = point.address(access.buffer, access.index) + point.size(stride) * kStepsAhead;
      for (int64_t lane = 0; lane < point.lanes(); lane += kCacheLine / size_of(first.dtype))
        prefetch(first + lane);
      prefetch(first + (point.lanes() - 1));
    };
    for (const Expr& expr : kernel_.exprs) {
      if (expr.kind == Expr::Kind::Load) fetch(expr);
    }
    std::ranges::for_each(sweep.stores, fetch);
  }

  void emit_tiles(const Point& point, const std::vector<Value>& corner) {
    const int axis = schedule_.tile_axis;
    const int lanes = schedule_.vector.lanes;
    first_column_ = corner[axis_];
    if (kernel_.reduces()) {
      builder_.loop(0, extent(axis), lanes, [&](Value top) { transpose_band(point, corner, top, top); });
      return for_each_column(point, corner, [&](Point& columns) { emit_inside_or_on_border(columns); });
    }
    builder_.loop(corner[axis], item_end(corner, axis), lanes, [&](Value top) {
      transpose_band(point, corner, top, builder_.integer(0));
      builder_.loop(top, at_most(top + lanes, extent(axis)), 1, [&](Value coordinate) {
        Point line = point.at(axis, coordinate);
        line.hoist(roots_);
        for_each_column(line, corner, [&](Point& columns) {
          read_transposed(columns, coordinate - top);
          emit_inside_or_on_border(columns);
        });
      });
    });
  }

  Pointer transposed_address(size_t slot, Value line, Value column) const {
    return scratch(slot, schedule_.transposed[slot]) +
           (line * schedule_.item_extents[axis_] - first_column_) + column;
  }

  void read_transposed(Point& point, Value line) const {
    for (size_t slot = 0; slot < schedule_.transposed.size(); ++slot)
      point.define(schedule_.transposed[slot],
                   load(transposed_address(slot, line, point.coordinate(axis_)), point.lanes()));
  }

  /// One register's length of the tile axis, from `top`, goes to the lines of scratch memory from `line`.
  void transpose_band(const Point& point, const std::vector<Value>& corner, Value top, Value line) {
    const int lanes = schedule_.vector.lanes;
    const int axis = schedule_.tile_axis;
    const bool is_full = axis != 0 && kernel_.extent(axis).content() % lanes == 0;
    const Value height = at_most(extent(axis) - top, lanes);
    const Value mask = is_full ? Value() : builder_.steps(DType::I32, lanes) < cast(height, DType::I32);
    const Point band = point.at(axis, top);
    const Value end = item_end(corner, axis_);
    for (size_t slot = 0; slot < schedule_.transposed.size(); ++slot) {
      const Expr& expr = kernel_.exprs[schedule_.transposed[slot]];
      builder_.loop(corner[axis_], end, lanes, [&](Value first) {
        std::vector<Value> columns(lanes);
        for (int lane = 0; lane < lanes; ++lane) {
          const Point column = band.at(axis_, at_most(first + lane, end - 1));
          columns[lane] = load(column.address(expr.buffer, expr.index), lanes, mask);
        }
        const std::vector<Value> rows = transpose_registers(columns);
        for (int row = 0; row < lanes; ++row)
          store(transposed_address(slot, line, first) + row * schedule_.item_extents[axis_], rows[row]);
      });
    }
  }

  Builder& builder_;
  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  const int axis_;
  const bool along_rows_;
  const std::vector<int> roots_;
  const std::vector<int> kept_;
  const Value outer_extent_;
  const Pointer scratch_;
  Point outside_;
  Value first_column_;  // of the item whose tiles are in scratch memory
};

}  // namespace

void emit_loops(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule) {
  LoopEmitter(builder, kernel, schedule).emit();
}

}  // namespace graphrun::codegen::cpu
