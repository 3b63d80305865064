// The two generated parts of every product: its register tiles and its epilogue.
#pragma once

#include <algorithm>
#include <array>

#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

/// A stretch of memory to fetch while the multipliers are busy.
struct Upcoming {
  const std::byte* start = nullptr;
  int64_t bytes = 0;
};

/// The tiles that cover a matrix of sums: full ones, and those of its last rows and its last panel. They take
/// all sizes at run time, so a process compiles only a few.
class Tiles {
 public:
  /// For blocks that are cut from `rows` by `columns` at multiples of the tile.
  Tiles(const TileShape& shape, int64_t rows, int64_t columns, Preparation& preparation);

  /// After this, a TileCall that has `buffers` applies the epilogue to the rows of its full tiles.
  void prepare_finishing(const Epilogue& epilogue, Preparation& preparation);

  const TileShape& shape() const { return shape_; }

  /// Of the packed panel that starts at `column`: the last is only as wide as the vectors that it needs.
  int64_t panel_width(int64_t column) const { return std::min(shape_.width(), padded_columns_ - column); }
  int64_t padded_columns() const { return padded_columns_; }

  /// The panel that starts at `column` of a right operand.
  void pack_panel_at(MatrixView matrix, const std::byte* from, int64_t column, std::byte* to) const;

  /// Lays a whole right operand out as one panel after another.
  void pack(const MatrixView& matrix, const std::byte* from, std::byte* to) const;

  /// Multiplies `rows` rows by the panel that starts at `column`, and spreads the fetching of `upcoming` over
  /// that time.
  void multiply(TileCall call, int64_t rows, int64_t column, Upcoming upcoming = {}) const;

 private:
  TileShape shape_;
  codegen::cpu::Isa isa_;
  int64_t columns_;
  int64_t padded_columns_;
  std::array<std::array<Code, 2>, 2> code_;  // by whether the rows, and the panel, are the short last ones
  std::array<Code, 2> finishing_code_;       // by whether the panel is
  int64_t row_step_ = 1;
};

/// An epilogue as a pass of its own over a block of sums.
class EpiloguePass {
 public:
  /// For blocks whose columns start and end at multiples of `granule`.
  EpiloguePass(int64_t granule, Preparation& preparation);

  void operator()(EpilogueCall call) const {
    call.row_step = row_step_;
    code_(call);
  }

 private:
  Code code_;
  int64_t row_step_;
};

}  // namespace graphrun::cpu
