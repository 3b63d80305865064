// The arguments of generated functions. Each takes a pointer to one of these, and returns nothing.
// Offsets and strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/window_axis.h"

namespace graphrun::codegen::cpu {

using EntryPoint = void (*)(const void* call);

/// Work items [begin, end) of a map or reduce kernel.
struct LoopCall {
  void* const* buffers;
  int64_t outer_extent;
  int64_t begin;
  int64_t end;
  std::byte* scratch;
};

/// In a head's result, seen as a matrix.
struct Place {
  int64_t row = 0;
  int64_t column = 0;
};

/// A column of register tiles: sums[r][c] += left[r][k] * panel[k][c], where a row of the left operand is
/// several runs of `depth` elements, as the taps of a convolution are.
struct TileCall {
  static constexpr int64_t kSingleRun = 0;

  const std::byte* left;
  const int64_t* row_offsets;  // one for each row of each tile
  int64_t tiles;
  const int64_t* run_offsets = &kSingleRun;  // from the start of a row
  int64_t runs = 1;
  int64_t depth;
  const std::byte* panel;
  int64_t panel_stride = 0;  // for a tile that spans several
  std::byte* sums;
  int64_t sums_stride;
  int64_t resumes;  // 0 to start from zero, 1 to go on from what `sums` holds

  /// Memory that will be wanted next, of which the tiles prefetch a line every few values of k.
  const std::byte* prefetch;
  int64_t prefetch_step;  // in bytes

  /// For tiles that end by applying the epilogue, instead of storing their sums. Meanwhile they prefetch
  /// what the epilogue will touch from `next_corner` on.
  void* const* buffers = nullptr;
  Place corner;
  Place next_corner;
  int64_t row_step = 1;  // the Epilogue's
};

/// Rounding error grows with the length of a chain of additions, so a tile adds its sums to memory and starts
/// afresh after this many values of k, or after as many whole runs as that holds.
inline constexpr int64_t kLongestChain = 256;

/// Applies a head's epilogue to a block of its result, seen as a matrix. `sums` holds the block alone.
struct EpilogueCall {
  void* const* buffers;
  const std::byte* sums;
  int64_t sums_stride;
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
  int64_t row_gap = 1;   // the block has every so many rows of that range
  int64_t row_step = 1;  // the Epilogue's
};

/// Some tiles of one line of a direct convolution. `sums` gets their pixels alone.
struct DirectConvCall {
  const float* const* lines;  // of the input, one for each tap deep and down
  const float* weights;       // [vector of filters][line][across][channel][lane], or as they are given
  float* sums;
  int64_t first_tile;
  int64_t end_tile;

  /// For code that applies the epilogue, instead of storing the sums.
  void* const* buffers;
  int64_t line_start;  // as a row of the result

  /// For code that takes any width.
  WindowAxis across;
  const float* zeros;  // a pixel of padding
};

/// Turns rows of attention scores into softmax(select(seen, scale * scores, 0) + bias), in place, but for a
/// factor of each row, which costs less to apply to the mixed values. Each row has room for whole vectors.
struct SoftmaxCall {
  float* scores;
  int64_t stride;
  int64_t rows;
  int64_t length;
  const std::byte* bias;
  int64_t bias_stride;  // from row to row
  const std::byte* seen;
  int64_t seen_stride;
  float* factors;
};

/// Either scores[row][key] = queries[row] . lines[key], or sums[row] = the lines weighted by scores[row]. A
/// row of sums has room for whole vectors.
struct FewQueriesCall {
  const std::byte* const* queries;
  const std::byte* lines;  // the keys, or the values
  int64_t line_stride;
  int64_t count;
  float* scores;
  int64_t scores_stride;
  float* sums;
};

/// One of Winograd's transforms of a patch, for each of `channels`, which fill at least a vector; on
/// output, whole ones. All is f32; or else u8 pixels are transformed to i16, and sums and results are i32.
struct WinogradInputCall {
  const std::byte* corner;
  const int64_t* offsets;  // of the pixels from there, in bytes
  std::byte* transformed;
  int64_t stride;  // between the positions of the transformed tile
  int64_t channels;
};

struct WinogradOutputCall {
  const std::byte* transformed;
  int64_t stride;
  std::byte* pixels;  // `channels` apart
  int64_t channels;
  float* probe;  // set to NaN if any result is not finite, else to 0; integers leave it alone
};

}  // namespace graphrun::codegen::cpu
