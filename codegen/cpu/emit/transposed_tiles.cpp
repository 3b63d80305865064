#include "codegen/cpu/emit/transposed_tiles.h"

#include "codegen/cpu/emit/shuffles.h"

namespace graphrun::codegen::cpu {
namespace {

constexpr int64_t kBytesReadAhead = 2 * kCacheLine;
constexpr int64_t kBytesReadAheadOfStretch = 2048;
constexpr int64_t kVectorsWrittenAhead = 3;

/// Ahead of such a line lies what the band has just written, so the next band is fetched instead.
constexpr int64_t kLongestShortLine = 256;

}  // namespace

TransposedTiles::TransposedTiles(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule)
    : builder_(builder),
      kernel_(kernel),
      schedule_(schedule),
      run_(schedule.interleaves_last_axis ? static_cast<int>(kernel.extents.back()) : 1) {
  const int lanes = schedule.vector.lanes;
  for (const int id : schedule.transposed)
    tiles_.push_back(builder.stack_array(kernel.exprs[id].dtype, height() * run_ * lanes));
}

int TransposedTiles::height() const {
  return schedule_.dense_tile_lines > 0 ? schedule_.dense_tile_lines : schedule_.vector.lanes / run_;
}

void TransposedTiles::read(Point& point, Value line) const {
  for (size_t slot = 0; slot < tiles_.size(); ++slot)
    point.define(schedule_.transposed[slot], load(tiles_[slot] + line * point.lanes(), point.lanes()));
}

void TransposedTiles::prefetch_results(const Point& point) const {
  const bool has_short_lines = kernel_.extents[schedule_.vector.axis] <= kLongestShortLine;
  for (const Store& store : cached_stores(kernel_.stores, schedule_)) {
    if (!store.index.is_affine()) continue;
    const Value vectors = has_short_lines ? point.size(store.index.coefficient(schedule_.tile_axis))
                                          : builder_.integer(kVectorsWrittenAhead);
    const Pointer ahead = point.address(store.buffer, store.index) +
                          vectors * (has_short_lines ? height() : point.lanes() * run_);
    for (int piece = 0; piece < run_; ++piece) prefetch(ahead + piece * point.lanes(), CacheLevel::First);
  }
}

void TransposedTiles::fill(const Point& point, Value top, Value bottom, Value left, Value right) const {
  const int lanes = schedule_.vector.lanes;
  Point band = point.at(schedule_.tile_axis, top);
  if (schedule_.interleaves_last_axis) band = band.at(kernel_.rank() - 1, builder_.integer(0));
  for (size_t slot = 0; slot < tiles_.size(); ++slot) {
    const Expr& expr = kernel_.exprs[schedule_.transposed[slot]];
    const auto keep = [&](const std::vector<Value>& lines) {
      for (int line = 0; line < height() * run_; ++line) store(tiles_[slot] + line * lanes, lines[line]);
    };
    if (expr.guard != kNoGuard) {
      keep(transpose_registers(
          load_guarded_columns(point, schedule_.transposed[slot], top, bottom, left, right)));
      continue;
    }
    if (schedule_.dense_tile_lines == 0) {
      keep(transpose_registers(load_columns(band, expr, (bottom - top) * run_, left, right)));
      continue;
    }
    const Pointer from = band.at(schedule_.vector.axis, left).address(expr.buffer, expr.index);
    const Value width = right - left;
    builder_.when(width >= lanes, [&] { keep(deinterleave(load_stretch(from, {}))); });
    builder_.when(width < lanes, [&] { keep(deinterleave(load_stretch(from, width))); });
  }
}

std::vector<Value> TransposedTiles::load_columns(const Point& band, const Expr& expr, Value length,
                                                 Value left, Value right) const {
  const int lanes = schedule_.vector.lanes;
  const int axis = schedule_.tile_axis;
  const bool is_full = axis != 0 && lanes % run_ == 0 && kernel_.extent(axis).content() % height() == 0;
  const Value mask =
      is_full ? Value() : builder_.steps(DType::I32, lanes) < cast(at_most(length, lanes), DType::I32);
  std::vector<Value> columns(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    const Pointer from =
        band.at(schedule_.vector.axis, at_most(left + lane, right - 1)).address(expr.buffer, expr.index);
    columns[lane] = load(from, lanes, mask);
    prefetch(from.as(DType::U8) + kBytesReadAhead, CacheLevel::First);
  }
  return columns;
}

std::vector<Value> TransposedTiles::load_guarded_columns(const Point& point, int id, Value top, Value bottom,
                                                         Value left, Value right) const {
  const int lanes = schedule_.vector.lanes;
  const Point band = point.at_rows(schedule_.tile_axis, top, at_most(bottom - top, lanes));
  const Pointer columns = builder_.stack_array(kernel_.exprs[id].dtype, lanes * lanes);
  builder_.loop(0, lanes, 1, [&](Value lane) {
    Point column = band.at(schedule_.vector.axis, at_most(left + lane, right - 1));
    column.leave_out_prefetches();
    store(columns + lane * lanes, splat(column.value(id), lanes));
  });
  std::vector<Value> loaded(lanes);
  for (int lane = 0; lane < lanes; ++lane) loaded[lane] = load(columns + lane * lanes, lanes);
  return loaded;
}

std::vector<Value> TransposedTiles::load_stretch(Pointer from, Value width) const {
  const int lanes = schedule_.vector.lanes;
  const int lines = schedule_.dense_tile_lines;
  std::vector<Value> pieces;
  for (int first = 0; first < lines * lanes; first += lanes) {
    const Value mask =
        width ? builder_.steps(DType::I32, lanes) + first < cast(width * lines, DType::I32) : Value();
    pieces.push_back(load(from + first, lanes, mask));
    if (!width) prefetch((from + first).as(DType::U8) + kBytesReadAheadOfStretch, CacheLevel::First);
  }
  return pieces;
}

}  // namespace graphrun::codegen::cpu
