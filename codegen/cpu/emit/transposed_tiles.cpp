#include "codegen/cpu/emit/transposed_tiles.h"

#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr int64_t kPageBytes = 4096;

}  // namespace

Pointer TransposedTiles::address(size_t slot, Value line, Value column) const {
  return (scratch_ + slot * schedule_.scratch_length).as(kernel_.exprs[schedule_.transposed[slot]].dtype) +
         (line * schedule_.item_extents[schedule_.vector.axis] - begin_) + column;
}

void TransposedTiles::read(Point& point, Value line) const {
  for (size_t slot = 0; slot < schedule_.transposed.size(); ++slot)
    point.define(schedule_.transposed[slot],
                 load(address(slot, line, point.coordinate(schedule_.vector.axis)), point.lanes()));
}

void TransposedTiles::fill(const Point& point, Value top, Value extent) const {
  Builder& builder = *scratch_.builder;
  const int along = schedule_.vector.axis;
  const int lanes = schedule_.vector.lanes;
  const int axis = schedule_.tile_axis;
  const bool is_full = axis != 0 && kernel_.extent(axis).content() % lanes == 0;
  const Value height = at_most(extent - top, lanes);
  const Value mask = is_full ? Value() : builder.steps(DType::I32, lanes) < cast(height, DType::I32);
  const Point band = point.at(axis, top);
  for (size_t slot = 0; slot < schedule_.transposed.size(); ++slot) {
    const Expr& expr = kernel_.exprs[schedule_.transposed[slot]];
    // With a page for each, they are too many for the processor to follow.
    const bool has_many_streams = along > 0 && kernel_.extents[along] > schedule_.item_extents[along] &&
                                  expr.index.coefficient(along).typical() * size_of(expr.dtype) >= kPageBytes;
    builder.loop(begin_, end_, lanes, [&](Value first) {
      std::vector<Value> columns(lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        const Point column = band.at(along, at_most(first + lane, end_ - 1));
        const Pointer from = column.address(expr.buffer, expr.index);
        columns[lane] = load(from, lanes, mask);
        if (has_many_streams) prefetch(from.as(DType::U8) + 2 * kCacheLine);
      }
      const std::vector<Value> rows = transpose_registers(columns);
      for (int row = 0; row < lanes; ++row) store(address(slot, builder.integer(row), first), rows[row]);
    });
  }
}

}  // namespace graphrun::codegen::cpu
