#include "runtime/cpu/tiles.h"

#include <numeric>

namespace graphrun::cpu {

Tiles::Tiles(const TileShape& shape, int64_t rows, int64_t columns, Preparation& preparation)
    : shape_(shape),
      isa_(preparation.machine().isa),
      columns_(columns),
      padded_columns_(round_up(columns, shape.lanes)) {
  // Fewer tiles have too few turns of their loop in which to fetch the next panel.
  if (rows >= shape.steps() * shape.rows) shape_.steps_per_prefetch = shape.steps();
  const auto sizes = [](int64_t total, int full) {
    return std::array{total >= full ? full : 0, static_cast<int>(total % full)};
  };
  const std::array heights = sizes(rows, shape.rows);
  const std::array widths = sizes(padded_columns_ / shape.lanes, shape.vectors);
  for (size_t i = 0; i < heights.size(); ++i) {
    for (size_t j = 0; j < widths.size(); ++j) {
      if (heights[i] == 0 || widths[j] == 0) continue;
      TileShape tile{shape.dtype, heights[i], widths[j], shape.lanes};
      if (i == 0) tile.steps_per_prefetch = shape_.steps_per_prefetch;
      code_[i][j] = preparation.code({"tile", emit_tile, tile});
    }
  }
}

void Tiles::prepare_finishing(const Epilogue& epilogue, Preparation& preparation) {
  row_step_ = epilogue.row_step;
  const std::array widths{columns_ >= shape_.width() ? shape_.width() : 0, columns_ % shape_.width()};
  for (size_t i = 0; i < widths.size(); ++i) {
    const int64_t columns = widths[i];
    if (columns == 0) continue;
    TileShape tile = shape_;
    tile.vectors = static_cast<int>(ceil_div(columns, tile.lanes));
    finishing_code_[i] = preparation.code({"finishing tile", emit_finishing_tile, tile, epilogue, columns});
  }
}

void Tiles::pack_panel_at(MatrixView matrix, const std::byte* from, int64_t column, std::byte* to) const {
  matrix.columns = std::min(shape_.width(), matrix.columns - column);
  pack_in_vectors(matrix, from + column * matrix.column_stride * matrix.element_bytes, panel_width(column),
                  to, isa_);
}

void Tiles::pack(const MatrixView& matrix, const std::byte* from, std::byte* to) const {
  for (int64_t column = 0; column < matrix.columns; column += shape_.width())
    pack_panel_at(matrix, from, column, to + column * matrix.rows * matrix.element_bytes);
}

void Tiles::multiply(TileCall call, int64_t rows, int64_t column, Upcoming upcoming) const {
  const size_t narrow = panel_width(column) < shape_.width() ? 1 : 0;
  const int64_t full_tiles = rows / shape_.rows;
  const int64_t prefetches = full_tiles * call.runs * (call.depth / shape_.steps_per_prefetch);
  if (upcoming.bytes == 0) upcoming = {call.panel};
  call.prefetch = upcoming.start;
  call.prefetch_step = prefetches == 0 ? 0 : std::min(kCacheLine, ceil_div(upcoming.bytes, prefetches));
  call.tiles = full_tiles;
  call.row_step = row_step_;
  const size_t partial = column + shape_.width() > columns_ ? 1 : 0;
  if (full_tiles > 0) (call.buffers == nullptr ? code_[0][narrow] : finishing_code_[partial])(call);
  const int64_t done = full_tiles * shape_.rows;
  if (done == rows) return;
  call.row_offsets += done;
  call.sums += done * call.sums_stride * size_of(compute_dtype(shape_.dtype));
  call.tiles = 1;
  call.prefetch += prefetches * call.prefetch_step;
  if (call.prefetch >= upcoming.start + upcoming.bytes) call.prefetch_step = 0;
  code_[1][narrow](call);
}

EpiloguePass::EpiloguePass(int64_t granule, Preparation& preparation) {
  const Epilogue& epilogue = preparation.epilogue();
  granule = epilogue.has_static_columns ? std::gcd(granule, epilogue.loop.wide_lanes) : 1;
  code_ = preparation.code({"epilogue", emit_epilogue, epilogue, granule});
  row_step_ = epilogue.row_step;
}

}  // namespace graphrun::cpu
