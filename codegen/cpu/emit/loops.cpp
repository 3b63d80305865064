#include <algorithm>
#include <cstddef>
#include <numeric>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/planes.h"
#include "codegen/cpu/emit/point.h"
#include "codegen/cpu/emit/rows.h"
#include "codegen/cpu/emit/shuffles.h"
#include "codegen/cpu/emit/transposed_tiles.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr int64_t kMostPrefetchedPieces = 2;

using PointBody = std::function<void(Point&)>;

class LoopEmitter {
 public:
  LoopEmitter(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule)
      : builder_(builder),
        kernel_(kernel),
        schedule_(schedule),
        axis_(schedule.vector.axis),
        roots_(roots_of(kernel.stores)),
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
      if (schedule_.batches_rows) {
        rows_.emit_batch(point, corner.back(), item_end(corner, kernel_.parallel_rank - 1));
      } else if (axis_ >= kernel_.parallel_rank) {
        emit_inside_or_on_border(point);
      } else if (schedule_.lanes_per_row > 0 || schedule_.interleaved_rows > 0) {
        emit_side_by_side(point, corner[axis_]);
      } else if (!schedule_.planes.empty()) {
        emit_planes(kernel_, schedule_, point, scratch_, corner[axis_], item_end(corner, axis_));
      } else if (schedule_.takes_whole_lines) {
        emit_with_shared_lines(point, corner);
      } else if (!schedule_.segments.empty()) {
        for (const Segment& segment : schedule_.segments) emit_segment(point, segment, corner);
      } else if (schedule_.transposed.empty()) {
        for_each_column(point, corner, [&](Point& columns) { emit_columns(columns, corner); });
      } else {
        emit_tiles(point, corner);
      }
    });
    if (schedule_.vector.streams_results) finish_streams(builder_);
  }

 private:
  Value extent(int axis) const { return axis == 0 ? outer_extent_ : outside_.size(kernel_.extent(axis)); }

  Value item_end(const std::vector<Value>& corner, int axis) const {
    return at_most(corner[axis] + schedule_.item_extents[axis], extent(axis));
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
    point.for_each_vector(corner[axis_], item_end(corner, axis_), granule(), body);
  }

  /// Each item's length along the vectors is a multiple of this.
  int64_t granule() const {
    return axis_ == 0 ? 1 : std::gcd(kernel_.extent(axis_).content(), schedule_.item_extents[axis_]);
  }

  void emit_columns(Point& columns, const std::vector<Value>& corner) {
    const auto emit_at = [&](Point point) {
      schedule_.interleaves_last_axis ? emit_interleaved(along_last_axis(point))
                                      : emit_inside_or_on_border(point);
    };
    if (!schedule_.sharing_axis) return emit_at(columns);
    const int axis = *schedule_.sharing_axis;
    columns.hoist(roots_);
    builder_.loop(corner[axis], item_end(corner, axis), 1, [&](Value at) {
      Point line = columns.at(axis, at);
      if (kernel_.reduces()) prefetch_next_planes(line, axis);
      emit_at(line);
    });
  }

  /// An item goes through its planes in turn for each vector, which the processor cannot follow.
  void prefetch_next_planes(Point& point, int axis) const {
    const auto fetch = [&](const Point& at, const auto& access) {
      const ir::Dim step = access.index.coefficient(axis);
      if (!access.index.is_affine() || step == 0 || (access.axes >> axis_ & 1) == 0) return;
      const Pointer first =
          at.address(access.buffer, access.index) + at.size(step) * schedule_.item_extents[axis];
      for (int64_t piece = 0;
           piece < std::min(access.index.coefficient(axis_).typical(), kMostPrefetchedPieces); ++piece)
        prefetch(first + piece * at.lanes());
    };
    Point tap = point;
    for (int reduced = kernel_.parallel_rank; reduced < kernel_.rank(); ++reduced)
      tap = tap.at(reduced, builder_.integer(kernel_.extents[reduced] / 2));
    for (const Expr& expr : kernel_.exprs) {
      if (expr.kind != Expr::Kind::Load) continue;
      fetch(tap, expr);
      const bool skips_lines = expr.index.coefficient(axis_) != 1;
      if (skips_lines) fetch(tap.at(kernel_.parallel_rank, builder_.integer(0)), expr);
    }
    for (const Store& store : cached_stores(kernel_.stores, schedule_)) fetch(point, store);
    point.leave_out_prefetches();
  }

  void emit_inside_or_on_border(Point& columns) {
    if (columns.mask()) return rows_.emit(columns);
    branch_on_border(columns, {columns}, [&](Point& point) { rows_.emit(point); });
  }

  void emit_side_by_side(Point& point, Value first) {
    const int lanes = schedule_.vector.lanes;
    const Value last = first + (schedule_.item_extents[axis_] - lanes);
    branch_on_border(point, {point.at_vector(first, lanes), point.at_vector(last, lanes)},
                     [&](Point& item) { rows_.emit_side_by_side(item, first); });
  }

  /// The body has no border checks if they hold at all of `ends`.
  void branch_on_border(Point& point, const std::vector<Point>& ends, const PointBody& body) {
    if (schedule_.border_checks.empty()) return body(point);
    Value is_inside = builder_.constant(DType::Bool, true);
    for (const Point& end : ends) {
      for (const int check : schedule_.border_checks) is_inside = is_inside & end.holds_throughout(check);
    }
    builder_.when(is_inside, [&] {
      Point inside = point;
      inside.assume(schedule_.border_checks, true);
      body(inside);
    });
    builder_.when(~is_inside, [&] { body(point); });
  }

  std::vector<Point> along_last_axis(Point& columns) const {
    columns.hoist(roots_);
    std::vector<Point> points;
    for (int64_t i = 0; i < kernel_.extents.back(); ++i)
      points.push_back(columns.at(kernel_.rank() - 1, builder_.integer(i)));
    return points;
  }

  void emit_interleaved(std::vector<Point> points) const {
    const auto count = static_cast<int>(points.size());
    const Value active = points[0].active_lanes();
    const int lanes = points[0].lanes();
    for (const Store& target : kernel_.stores) {
      if (is_check(target)) {
        for (Point& point : points) point.perform(target);
        continue;
      }
      std::vector<Value> values;
      values.reserve(points.size());
      for (Point& point : points) values.push_back(splat(point.value(target.value), lanes));
      const Pointer to = points[0].address(target.buffer, target.index);
      const Value all = interleave(values);
      if (!active) schedule_.vector.streams_results ? stream(to, all) : store(to, all);
      // LLVM takes a masked vector whose length is no power of two lane by lane.
      for (int first = 0; active && first < count * lanes; first += lanes) {
        store(to + first, slice_lanes(all, first, lanes),
              builder_.steps(DType::I32, lanes) + first < cast(active * count, DType::I32));
      }
    }
  }

  void emit_tiles(const Point& point, const std::vector<Value>& corner) {
    const int axis = schedule_.tile_axis;
    const int lanes = schedule_.vector.lanes;
    const TransposedTiles tiles(builder_, kernel_, schedule_);
    const Value bottom = item_end(corner, axis);
    const Value right = item_end(corner, axis_);
    const bool overlaps = schedule_.vector.overlaps_at_end;
    const auto emit_lines = [&](Point& columns, Value top) {
      columns.hoist(roots_);
      const auto emit_line = [&](Value number) {
        Point line = columns.at(axis, top + number);
        if (schedule_.interleaves_last_axis) {
          std::vector<Point> run = along_last_axis(line);
          for (int i = 0; i < std::ssize(run); ++i) tiles.read(run[i], number * run.size() + i);
          tiles.prefetch_results(run[0]);
          return emit_interleaved(run);
        }
        tiles.read(line, number);
        if (schedule_.dense_tile_lines == 0) tiles.prefetch_results(line);
        emit_inside_or_on_border(line);
      };
      // The processor fetches ahead of a store only if that keeps to one line.
      for (int number = 0; number < schedule_.dense_tile_lines; ++number) emit_line(builder_.integer(number));
      if (schedule_.dense_tile_lines == 0)
        builder_.loop(0, at_most(bottom - top, tiles.height()), 1, emit_line);
    };
    builder_.loop(corner[axis], bottom, tiles.height(), [&](Value top) {
      builder_.loop(corner[axis_], right, lanes, [&](Value first) {
        const Value left = overlaps ? at_most(first, right - lanes) : first;
        tiles.fill(point, top, bottom, left, right);
        point.for_each_vector(
            left, at_most(left + lanes, right), overlaps ? lanes : granule(),
            [&](Point& columns) { emit_lines(columns, top); }, !overlaps);
      });
    });
  }

  void emit_with_shared_lines(const Point& point, const std::vector<Value>& corner) {
    const std::vector<int>& shared = schedule_.shared_lines;
    const auto place = [&](const Point& columns, size_t slot) {
      return (scratch_ + slot * schedule_.scratch_length).as(kernel_.exprs[shared[slot]].dtype) +
             (columns.coordinate(axis_) - corner[axis_]);
    };
    for_each_column(point, corner, [&](Point& columns) {
      for (size_t slot = 0; slot < shared.size(); ++slot)
        store(place(columns, slot), splat(columns.value(shared[slot]), columns.lanes()));
    });
    const int axis = *schedule_.sharing_axis;
    builder_.loop(corner[axis], item_end(corner, axis), 1, [&](Value at) {
      Point line = point.at(axis, at);
      line.hoist(roots_);
      for_each_column(line, corner, [&](Point& columns) {
        for (size_t slot = 0; slot < shared.size(); ++slot)
          columns.define(shared[slot], load(place(columns, slot), columns.lanes()));
        emit_inside_or_on_border(columns);
      });
    });
  }

  void emit_segment(Point point, const Segment& segment, const std::vector<Value>& corner) {
    const Value begin = at_least(corner[axis_], segment.begin);
    const Value end = segment.end ? at_most(item_end(corner, axis_), *segment.end) : item_end(corner, axis_);
    builder_.when(begin < end, [&] {
      point.assume(segment.passed_checks, true);
      point.assume(segment.failed_checks, false);
      point.hoist(roots_);
      if (segment.copied_load) {
        const Point first = point.at(axis_, begin);
        const Store& target = kernel_.stores[0];
        const Expr& source = kernel_.exprs[*segment.copied_load];
        return copy(first.address(target.buffer, target.index), first.address(source.buffer, source.index),
                    end - begin);
      }
      if (segment.goes_by_elements) {
        return builder_.loop(begin, end, 1, [&](Value at) {
          Point element = point.at(axis_, at);
          rows_.emit(element);
        });
      }
      point.for_each_vector(begin, end, segment.granule, [&](Point& columns) { rows_.emit(columns); }, false);
    });
  }

  Builder& builder_;
  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  const int axis_;
  const std::vector<int> roots_;
  const Value outer_extent_;
  const Pointer scratch_;
  const RowEmitter rows_{kernel_, schedule_, scratch_};
  Point outside_;
};

}  // namespace

void emit_loops(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule) {
  LoopEmitter(builder, kernel, schedule).emit();
}

}  // namespace graphrun::codegen::cpu
