#pragma once

#include <vector>

#include "codegen/cuda/expressions.h"
#include "codegen/cuda/hardware.h"
#include "codegen/head_rewrites.h"

namespace graphrun::codegen::cuda {

enum class Side : uint8_t { Left, Right };

inline const char* name_of(Side side) { return side == Side::Left ? "left" : "right"; }

/// The longest runs along the depth in which an operand can be read: a power of two of bytes, up to 16. It is
/// 0 if it is not contiguous that way.
int depth_run_bytes(const Kernel& product, Side side);

/// Those that suit both.
int depth_run_bytes(const Kernel& product);

/// The least that is copied asynchronously.
inline constexpr int kShortestCopyBytes = 4;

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
  void declare_tile(int height, int width, ExprWriter& writer, Source& source, int blocks_each = 1) const;

  /// Declares the axis of the columns, at `column` within the batch.
  void declare_column(const std::string& column, const ExprWriter& writer, Source& source) const;

  /// The epilogue's loads that need not wait for the sum: those that vary from row to row, or the others.
  std::vector<int> epilogue_loads(bool vary_by_row) const;

  bool has_narrow_factors() const { return size_of(dtype) <= 2; }
  bool is_gathered(Side side) const { return side == Side::Left ? gathers_left : gathers_right; }

  /// Whether its elements are too narrow to be copied singly, and so pass through registers.
  bool is_held(Side side) const { return is_gathered(side) && size_of(dtype) < kShortestCopyBytes; }

  int run_elements() const { return run_bytes / static_cast<int>(size_of(dtype)); }

  SumOfProducts sum;
  std::string name;
  DType dtype;  // of the left operand
  DType sum_dtype;
  bool gathers_left;  // by single elements, since it has no runs that can be copied
  bool gathers_right;
  int run_bytes = kVectorBytes;  // of the others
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
