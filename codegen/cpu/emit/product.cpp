#include <algorithm>
#include <cstddef>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/emit/point.h"

namespace graphrun::codegen::cpu {
namespace {

/// The sums of one tile, which stay in registers.
class RegisterTile {
 public:
  RegisterTile(Builder& builder, const TileShape& shape) : shape_(shape) {
    const Value zero = splat(builder.constant(compute_dtype(shape.dtype), 0), shape.lanes);
    for (int i = 0; i < shape.rows * shape.vectors; ++i) sums_.emplace_back(zero);
  }

  /// Adds the outer product of element k of each row with one line of the panels.
  void accumulate(const std::vector<Pointer>& rows, Value k, Pointer line, Value panel_stride) const {
    const int per_panel = shape_.vectors / shape_.panels;
    std::vector<Value> right(shape_.vectors);
    for (int vector = 0; vector < shape_.vectors; ++vector) {
      right[vector] = convert(
          load(line + panel_stride * (vector / per_panel) + vector % per_panel * shape_.lanes, shape_.lanes),
          compute_dtype(shape_.dtype));
    }
    for (int row = 0; row < shape_.rows; ++row) {
      const Value left = splat(load(rows[row] + k), shape_.lanes);
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Variable& sum = sums_[row * shape_.vectors + vector];
        sum.set(multiply_add(left, right[vector], sum.get()));
      }
    }
  }

  Value sum(int row, int vector) const { return sums_[row * shape_.vectors + vector].get(); }

  void add_from(Pointer corner, Value stride) const {
    for_each_sum(corner, stride, [&](const Variable& sum, Pointer address) {
      sum.set(sum.get() + load(address, shape_.lanes));
    });
  }

  /// Then starts from zero.
  void move_to(Pointer corner, Value stride) const {
    for_each_sum(corner, stride, [&](const Variable& sum, Pointer address) {
      store(address, sum.get());
      sum.set(splat(sum.get().like(0), shape_.lanes));
    });
  }

 private:
  void for_each_sum(Pointer corner, Value stride,
                    const std::function<void(const Variable&, Pointer)>& body) const {
    for (int row = 0; row < shape_.rows; ++row) {
      for (int vector = 0; vector < shape_.vectors; ++vector)
        body(sums_[row * shape_.vectors + vector], corner + vector * shape_.lanes);
      corner = corner + stride;
    }
  }

  TileShape shape_;
  std::vector<Variable> sums_;
};

/// The epilogue of a tile that applies it to its registers.
struct TileEpilogue {
  /// Of the buffers that are as large as the result.
  void prefetch_next(Builder& builder, Value number) const {
    for_each_row(builder, number, offsetof(TileCall, next_corner), [&](int, const Point& row, Value first) {
      const auto fetch = [&](const auto& access) {
        if (access.axes != 0b11 || !access.index.is_affine()) return;
        const Pointer start = row.at(1, first).address(access.buffer, access.index);
        for (int64_t column = 0; column < columns; column += kCacheLine / size_of(start.dtype))
          prefetch(start + column);
      };
      for (const Expr& expr : kernel.exprs) {
        if (expr.kind == Expr::Kind::Load) fetch(expr);
      }
      std::ranges::for_each(kernel.stores, fetch);
    });
  }

  void apply(Builder& builder, Value number, const RegisterTile& sums) const {
    for_each_row(builder, number, offsetof(TileCall, corner), [&](int i, Point row, Value first) {
      row.hoist(roots_of(kernel.stores));
      for (int vector = 0; vector < tile.vectors; ++vector) {
        Point point = row.at_vector(first + vector * tile.lanes, columns - int64_t{vector} * tile.lanes);
        point.finish([&](DType) { return sums.sum(i, vector); });
      }
    });
  }

  /// Of tile `number` below the Place that is at `corner` in the argument. The body gets the first column
  /// too.
  template <class Body>
  void for_each_row(Builder& builder, Value number, size_t corner, const Body& body) const {
    const Point outside(kernel, loop, builder.pointer_argument(offsetof(TileCall, buffers), DType::U8));
    const Value first = builder.integer_argument(corner + offsetof(Place, column));
    const Value step = builder.integer_argument(offsetof(TileCall, row_step));
    Value row = (builder.integer_argument(corner + offsetof(Place, row)) + number * tile.rows) * step;
    for (int i = 0; i < tile.rows; ++i, row = row + step) body(i, outside.at(0, row), first);
  }

  const TileShape& tile;
  const Kernel& kernel;
  const VectorLoop& loop;
  int64_t columns;
};

// Arguments are read where they are used, which leaves the general registers to the inner loop.
void emit_tiles(Builder& builder, const TileShape& tile, const TileEpilogue* epilogue) {
  const DType dtype = compute_dtype(tile.dtype);
  const int64_t width = tile.width() / tile.panels;
  const auto integer = [&](size_t offset) { return builder.integer_argument(offset); };
  const Cursor upcoming(builder.pointer_argument(offsetof(TileCall, prefetch), DType::U8));

  builder.loop(0, integer(offsetof(TileCall, tiles)), 1, [&](Value number) {
    const RegisterTile sums(builder, tile);
    const Variable has_partial_sums(integer(offsetof(TileCall, resumes)));
    const Variable chain_length(builder.integer(0));
    const auto stride = [&] { return integer(offsetof(TileCall, sums_stride)); };
    const auto corner = [&] {
      return builder.pointer_argument(offsetof(TileCall, sums), dtype) + number * tile.rows * stride();
    };
    const auto add_partial_sums = [&] {
      builder.when(has_partial_sums.get() > 0, [&] { sums.add_from(corner(), stride()); });
    };
    const auto flush = [&] {
      add_partial_sums();
      sums.move_to(corner(), stride());
      has_partial_sums.set(builder.integer(1));
      chain_length.set(builder.integer(0));
    };
    if (epilogue != nullptr) epilogue->prefetch_next(builder, number);

    const Pointer left = builder.pointer_argument(offsetof(TileCall, left), dtype);
    const Pointer offsets =
        builder.pointer_argument(offsetof(TileCall, row_offsets), DType::I64) + number * tile.rows;
    std::vector<Pointer> rows(tile.rows);
    for (int row = 0; row < tile.rows; ++row) rows[row] = left + load(offsets + row);

    const Value panel_stride = integer(offsetof(TileCall, panel_stride));
    const Cursor line(builder.pointer_argument(offsetof(TileCall, panel), tile.dtype));
    builder.loop(0, integer(offsetof(TileCall, runs)), 1, [&](Value run) {
      const Variable k(load(builder.pointer_argument(offsetof(TileCall, run_offsets), DType::I64) + run));
      const Value end = k.get() + integer(offsetof(TileCall, depth));
      const auto while_before = [&](Value limit, const std::function<void()>& body) {
        builder.loop_while([&] { return k.get() < limit; }, body);
      };
      const auto take_steps = [&](int count) {
        for (int step = 0; step < count; ++step)
          sums.accumulate(rows, k.get() + step, line.get() + step * width, panel_stride);
        line.advance(count * width);
        k.set(opaque(k.get() + count));
      };
      while_before(end, [&] {
        const Value length = at_most(end - k.get(), kLongestChain);
        builder.when(chain_length.get() + length > kLongestChain, flush);
        chain_length.set(chain_length.get() + length);
        const Value chain_end = k.get() + length;
        const Value prefetch_step = integer(offsetof(TileCall, prefetch_step));
        while_before(chain_end - (tile.steps() - 1), [&] {
          for (int step = 0; step < tile.steps() && tile.panels == 1; step += tile.steps_per_prefetch) {
            prefetch(upcoming.get());
            upcoming.advance(prefetch_step);
          }
          take_steps(tile.steps());
        });
        while_before(chain_end, [&] { take_steps(1); });
      });
    });
    if (epilogue == nullptr) return flush();
    add_partial_sums();
    epilogue->apply(builder, number, sums);
  });
}

}  // namespace

void emit_tile(Builder& builder, const TileShape& tile) { emit_tiles(builder, tile, nullptr); }

void emit_finishing_tile(Builder& builder, const TileShape& tile, const Epilogue& epilogue, int64_t columns) {
  const TileEpilogue finish{tile, epilogue.kernel, epilogue.loop, columns};
  emit_tiles(builder, tile, &finish);
}

void emit_epilogue(Builder& builder, const Epilogue& epilogue, int64_t granule) {
  const auto integer = [&](size_t offset) { return builder.integer_argument(offset); };
  const Value first_row = integer(offsetof(EpilogueCall, first_row));
  const Value first_column = integer(offsetof(EpilogueCall, first_column));
  const Value end_column = integer(offsetof(EpilogueCall, end_column));
  const Value stride = integer(offsetof(EpilogueCall, sums_stride));
  const Value row_step = integer(offsetof(EpilogueCall, row_step));
  const Pointer sums = builder.pointer_argument(offsetof(EpilogueCall, sums), DType::U8);
  const std::vector<int> roots = roots_of(epilogue.kernel.stores);

  Point outside(epilogue.kernel, epilogue.loop,
                builder.pointer_argument(offsetof(EpilogueCall, buffers), DType::U8));
  outside.hoist(roots);
  const Variable number(first_row);
  const Variable next_start(-first_column);
  builder.loop_while([&] { return number.get() < integer(offsetof(EpilogueCall, end_row)); },
                     [&] {
                       Point row = outside.at(0, number.get() * row_step);
                       row.hoist(roots);
                       const Value start = next_start.get();
                       number.set(number.get() + integer(offsetof(EpilogueCall, row_gap)));
                       next_start.set(start + stride);
                       const auto finish = [&](Point& point) {
                         point.finish([&](DType dtype) {
                           return load(sums.as(dtype) + (start + point.coordinate(1)), point.lanes(),
                                       point.mask());
                         });
                       };
                       row.for_each_vector(first_column, end_column, granule, finish,
                                           granule % epilogue.loop.wide_lanes == 0);
                     });
}

}  // namespace graphrun::codegen::cpu
