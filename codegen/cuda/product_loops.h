#pragma once

#include <vector>

#include "codegen/cuda/expressions.h"
#include "codegen/head_rewrites.h"

namespace graphrun::codegen::cuda {

/// The longest runs along the depth in which both operands can be read: a power of two of bytes, up to 16.
/// It is 0 if either is not contiguous that way.
int depth_run_bytes(const Kernel& product);

/// A matmul or a convolution seen as a batch of matrix products, [rows, depth] by [depth, columns]. The
/// batches of a convolution are its groups, its rows the output positions, and its depth the taps and
/// channels.
struct ProductLoops {
  explicit ProductLoops(const Kernel& product);

  /// A block's tile has `height` rows and `width` columns.
  int64_t tile_count(int height, int width) const {
    return batches * ceil_div(rows, height) * ceil_div(columns, width);
  }

  /// The same for any run's sizes.
  std::vector<RunTimeLaunch::Tiling> grid(int height, int width) const;

  /// Declares `rows`, the tile's `top` and `left` within its batch, and the batch's axes.
  void declare_tile(int height, int width, ExprWriter& writer, Source& source) const;

  /// Declares the axis of the columns, at `column` within the batch.
  void declare_column(const std::string& column, const ExprWriter& writer, Source& source) const;

  /// The epilogue's loads that need not wait for the sum: those that vary from row to row, or the others.
  std::vector<int> epilogue_loads(bool vary_by_row) const;

  bool has_narrow_factors() const { return size_of(dtype) <= 2; }
  int run_elements() const { return run_bytes / static_cast<int>(size_of(dtype)); }

  SumOfProducts sum;
  std::string name;
  DType dtype;  // of the left operand
  DType sum_dtype;
  int run_bytes;
  bool is_conv;
  int column_axis;
  std::vector<int> batch_axes;
  std::vector<int> row_axes;
  std::vector<int> depth_axes;
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
};

}  // namespace graphrun::codegen::cuda
