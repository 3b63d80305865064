// The generated functions of quantised products, and their arguments. Offsets and strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/cpu/llvm/builder.h"
#include "codegen/cpu/schedule/quantized.h"
#include "codegen/key.h"

namespace graphrun::codegen::cpu {

/// A column of tiles over the whole depth, with rows as in a TileCall. The panel is
/// [run][step][column][k within the step].
struct ByteTileCall {
  const std::byte* left;
  const int64_t* row_offsets;
  int64_t tiles;
  const int64_t* run_offsets;
  int64_t runs;
  int64_t steps;  // of each run
  const std::byte* panel;
  int32_t* sums;
  int64_t sums_stride;
  const std::byte* prefetch;
  int64_t prefetch_step;  // in bytes, for each step of each tile
};

void emit_byte_tile(Builder& builder, const ByteTile& tile);

struct WideningCall {
  const std::byte* from;
  std::byte* to;
  int64_t count;
};

/// Copies any number of elements, and converts them.
void emit_widening(Builder& builder, DType from, DType to);

/// Some groups of one panel of packed weights. Codes are [word][column], and the others [block][column].
struct PackedCall {
  const std::byte* codes;  // from the first of these groups on
  const std::byte* scales;
  const std::byte* zeros;  // or the table
  int64_t first_group;
  int64_t groups;
  int64_t groups_per_block;

  float* out;  // the sums, or the decoded weights
  int64_t out_stride;

  const std::byte* left = nullptr;
  int64_t left_stride = 0;  // in bytes
  int64_t tiles = 1;
};

/// For PackedMethod::Direct, with rows of f32.
void emit_packed_tile(Builder& builder, const PackedTile& tile);

/// For PackedMethod::Decoded. It reads no rows.
void emit_panel_decoder(Builder& builder, const PackedTile& tile);

/// For PackedMethod::Rounded, with rows that emit_rounding made.
void emit_rounded_tile(Builder& builder, const PackedTile& tile);

struct RoundingCall {
  const std::byte* x;
  std::byte* rounded;
  int64_t groups;
};

void emit_rounding(Builder& builder, const PackedTile& tile, DType dtype);

void add_fields(Key& key, const ByteTile& tile);
void add_fields(Key& key, const PackedTile& tile);

}  // namespace graphrun::codegen::cpu
