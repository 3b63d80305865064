// Matmul and convolution as one matrix product, cut into blocks for the caches and tiles for the registers.
//
// Every sum is taken in order of k whatever the blocks are, so they may follow the machine and the number of
// threads without changing a bit of the result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/cpu/isa.h"
#include "codegen/cpu/schedule/epilogue.h"
#include "codegen/cpu/schedule/sharing.h"
#include "codegen/cpu/schedule/window.h"

namespace graphrun::codegen::cpu {

/// Offsets in elements, one for each point of `shape` in row-major order.
struct Strided {
  Shape shape;
  Integers strides;

  int64_t size() const { return element_count(shape); }
  int64_t offset(int64_t position) const;

  /// Those of positions [first, first + count).
  void offsets(int64_t first, int64_t count, int64_t* out) const;

  /// Whether no offset is less than the one before.
  bool is_ascending() const;

  /// The same offsets on as few axes as can be, but at least one.
  Strided merged() const;
};

/// All but the last `dropped` axes.
Strided leading_axes(const Head::Operand& operand, int64_t dropped);

/// Of [n, space..., c]: `before` zeros ahead on each spatial axis, and as many behind as fill `padded`.
struct Padding {
  Shape input;
  Integers before;
  Shape padded;
};

/// For each batch, sums[row][column] = left[row][k] * right[k][column] over all k.
struct Product {
  DType dtype = DType::F32;  // of the right operand; the left has the compute dtype

  /// If the left operand needs padding or widening: a kernel that copies buffer 0 to buffer 1, to be read
  /// instead.
  std::optional<Kernel> staging;

  /// Instead of that, if sizes vary and nothing needs widening: then no code is made for these.
  std::optional<Padding> padding;

  /// Instead of either, if few windows meet padding. These then say where the rows are.
  std::optional<PaddedWindows> padded_windows;

  Strided left_batches;
  Strided rows;          // of the left operand, within a batch: a convolution's output positions
  Integers run_offsets;  // a row is one run of `run_length` adjacent elements from each of these: the taps
  int64_t run_length = 0;

  Strided right_batches;
  int64_t columns = 0;
  int64_t right_depth_stride = 0;
  int64_t right_column_stride = 0;
  bool right_is_constant = false;

  /// In the result, a matmul's batches lie one below another and a convolution's groups side by side.
  bool batches_are_groups = false;

  int64_t depth() const { return std::ssize(run_offsets) * run_length; }
};

/// Of a kernel whose head is a MatMul or a Conv.
Product product_of(const Kernel& kernel, bool sizes_vary = false);

/// The sums that are held in registers at once.
struct TileShape {
  DType dtype = DType::F32;  // of the right operand
  int rows = 0;
  int vectors = 0;
  int lanes = 0;
  int steps_per_prefetch = 2;  // a divisor of steps()
  int panels = 1;              // side by side, which share the vectors out

  int64_t width() const { return int64_t{vectors} * lanes; }

  /// The values of k in one turn of the loop. With some fifty multiply-adds in it, the rest of the turn is
  /// small even on a core that another thread shares.
  int steps() const { return rows * vectors <= 12 ? 4 : 2; }
};

/// With a row or two, a tile has too few sums to keep the multipliers busy, so it takes several packed panels
/// at once. Nothing for other products.
std::optional<TileShape> wide_tile_for(const Product& product, const TileShape& tile);

/// The right operand is packed in panels as wide as this tile, so the choice does not depend on the rows.
TileShape choose_tile(DType dtype, int64_t columns, Isa isa);

std::string to_string(const TileShape& tile);

/// A stretch of k: `runs` whole runs, or a part of one.
struct DepthBlock {
  int64_t first_run = 0;
  int64_t runs = 1;
  int64_t start = 0;  // within each run
  int64_t length = 0;
};

/// A task computes one block of rows and columns, and applies the epilogue to it.
struct ProductSchedule {
  TileShape tile;
  int64_t block_rows = 0;  // a multiple of the tile's, as the columns are
  int64_t block_columns = 0;
  std::vector<DepthBlock> depth_blocks;
  bool goes_down_columns = false;  // the order of the tasks, of which each thread takes a stretch
  bool weights_stay_cached = false;
  bool finishes_in_registers = false;  // full tiles apply the epilogue themselves

  /// Every other run takes its tasks backwards. A recurrent layer's step then starts with the weights that
  /// the last one left in the cache.
  bool alternates = false;

  int64_t cycles = 0;  // roughly, on one core
};

ProductSchedule schedule_product(const Product& product, const Epilogue& epilogue, const Machine& machine);

}  // namespace graphrun::codegen::cpu
