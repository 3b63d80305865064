// The register tiles and blocks of products of bytes, and of products over packed weights.
#pragma once

#include <optional>
#include <string>

#include "codegen/cpu/isa.h"
#include "codegen/cpu/schedule/product.h"

namespace graphrun::codegen::cpu {

/// Whether there is vpdpbusd, which adds four products of a u8 and an i8 to each i32 lane.
bool has_byte_dot_product(Isa isa);

/// The i32 sums of u8 by i8 that are held in registers at once.
struct ByteTile {
  int rows = 0;
  int vectors = 0;
  int lanes = 0;

  /// The values of k that one step takes: 4 with VNNI, or with vpmaddubsw where that cannot saturate.
  /// Otherwise 2, of operands widened to i16 for vpmaddwd.
  int depth_per_step = 0;

  DType right_dtype = DType::I8;  // or i16, in steps of 2

  int64_t width() const { return int64_t{vectors} * lanes; }
  DType left_dtype() const { return depth_per_step == 4 ? DType::U8 : DType::I16; }
};

/// Two products of a u8 and a weight of at most this magnitude fit i16. Quantisers call it reduced range.
inline constexpr int kLargestUnsaturatingWeight = 64;

ByteTile choose_byte_tile(int64_t columns, bool has_reduced_range, Isa isa);

/// A panel of packed weights is as wide as this tile. Each lane holds a 32-bit word of one column's codes.
struct PackedTile {
  static constexpr int kMostRows = 4;

  int rows = kMostRows;
  int vectors = 0;
  int lanes = 0;
  int bits = 0;
  int group = 0;  // the values of k that are summed before a scale is applied: a block, or a part of one
  bool has_table = false;
  DType scales = DType::F32;
  std::optional<DType> zeros;

  int64_t width() const { return int64_t{vectors} * lanes; }
  int codes_per_word() const { return 32 / bits; }
  int words_per_group() const { return group / codes_per_word(); }

  /// A group of x that is rounded to i8: its codes, then their scale and their sum as f32.
  int64_t rounded_group_bytes() const { return group + 2 * int64_t{sizeof(float)}; }
};

/// Of a kernel whose head is a PackedMatMul. It is as wide as `floats`, which takes decoded panels.
PackedTile choose_packed_tile(const Kernel& kernel, const TileShape& floats);

enum class PackedMethod : uint8_t {
  Direct,   // GEMV: decodes in registers, for a few rows
  Decoded,  // decodes a stretch of a panel into the cache, for float tiles
  Rounded,  // rounds x to i8, and multiplies codes by codes
};

PackedMethod choose_packed_method(const Kernel& kernel, Isa isa);

std::string to_string(const ByteTile& tile);
std::string to_string(const PackedTile& tile);

/// A matrix of sums, cut into tasks. Those of one block of rows follow each other.
struct SumBlocks {
  struct Block {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t end_column;
  };

  /// `row_bytes` is what one row of the left operand takes in the cache.
  SumBlocks(int64_t batch_count, int64_t row_count, int64_t column_count, int64_t tile_rows,
            int64_t tile_width, int64_t row_bytes, const Machine& machine);

  int64_t count() const { return batches * ceil_div(rows, block_rows) * ceil_div(columns, block_columns); }
  Block operator[](int64_t task) const;

  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t block_rows;
  int64_t block_columns;
};

}  // namespace graphrun::codegen::cpu
