#include "codegen/cpu/schedule/quantized.h"

#include <algorithm>
#include <numeric>

#include "graph/format.h"

namespace graphrun::codegen::cpu {
namespace {

/// With 4-bit codes, vpmaddubsw's sums over this many values of k still fit i16: 16 · 15 · 127 in each lane.
constexpr int64_t kLongestGroup = 32;

/// The rows that share a panel take up to half the second-level cache. The fewest still repay decoding a
/// panel, which costs as much as three rows.
constexpr int64_t kFewestSumRows = 48;
constexpr int64_t kMostSumRows = 144;

/// The sums of a block, which its epilogue should find in the first-level cache: 144 by 32, or 48 by 128.
constexpr int64_t kMostBlockSums = 6144;

constexpr int64_t kTasksPerThread = 4;

}  // namespace

bool has_byte_dot_product(Isa isa) { return isa.has(Feature::AvxVnni) || isa.has(Feature::Avx512Vnni); }

ByteTile choose_byte_tile(int64_t columns, bool has_reduced_range, Isa isa) {
  const TileShape floats = choose_tile(DType::F32, columns, isa);
  if (has_byte_dot_product(isa)) return {floats.rows, floats.vectors, floats.lanes, 4};
  const bool takes_quads = has_reduced_range && isa.has(Feature::Avx2);
  // Besides the sums: a line of the panel, an element of a row, their product, and for quads some ones.
  const int spare = isa.vector_registers - floats.vectors - (takes_quads ? 3 : 2);
  return {std::min(floats.rows, spare / floats.vectors), floats.vectors, floats.lanes, takes_quads ? 4 : 2};
}

PackedTile choose_packed_tile(const Kernel& kernel, const TileShape& floats) {
  const auto& settings = kernel.head->operation.as<ir::PackedSettings>();
  const auto dtype_of_operand = [&](size_t i) {
    return kernel.buffers[kernel.head->operands[i].buffer].dtype;
  };
  PackedTile tile{.vectors = floats.vectors,
                  .lanes = floats.lanes,
                  .bits = static_cast<int>(settings.bits),
                  .group = static_cast<int>(std::gcd(settings.block, kLongestGroup)),
                  .has_table = settings.has_table != 0,
                  .scales = dtype_of_operand(2)};
  if (!tile.has_table && kernel.head->operands.size() > 3) tile.zeros = dtype_of_operand(3);
  return tile;
}

PackedMethod choose_packed_method(const Kernel& kernel, Isa isa) {
  const auto& settings = kernel.head->operation.as<ir::PackedSettings>();
  const bool cannot_saturate = has_byte_dot_product(isa) || (isa.has(Feature::Avx2) && settings.bits == 4);
  if (settings.rounds_x != 0 && settings.has_table == 0 && cannot_saturate) return PackedMethod::Rounded;
  return kernel.extents[0] <= PackedTile::kMostRows ? PackedMethod::Direct : PackedMethod::Decoded;
}

std::string to_string(const ByteTile& tile) {
  return format("tile of {} by {} i32, in steps of {} {}", tile.rows, tile.width(), tile.depth_per_step,
                tile.right_dtype);
}

std::string to_string(const PackedTile& tile) {
  return format("tile of {} by {}, over {}-bit codes in groups of {}", tile.rows, tile.width(), tile.bits,
                tile.group);
}

SumBlocks::SumBlocks(int64_t batch_count, int64_t row_count, int64_t column_count, int64_t tile_rows,
                     int64_t tile_width, int64_t row_bytes, const Machine& machine)
    : batches(batch_count),
      rows(row_count),
      columns(column_count),
      block_rows(even_block(
          rows, std::clamp(machine.cache_bytes / 2 / row_bytes, kFewestSumRows, kMostSumRows), tile_rows)),
      block_columns(even_block(columns, kMostBlockSums / block_rows, tile_width)) {
  const auto are_few = [&] { return machine.threads > 1 && count() < kTasksPerThread * machine.threads; };
  while (are_few() && block_columns > tile_width) block_columns = round_up(block_columns / 2, tile_width);
  while (are_few() && block_rows > tile_rows) block_rows = round_up(block_rows / 2, tile_rows);
}

SumBlocks::Block SumBlocks::operator[](int64_t task) const {
  const int64_t across = ceil_div(columns, block_columns);
  const int64_t down = ceil_div(rows, block_rows);
  const int64_t row = task / across % down * block_rows;
  const int64_t column = task % across * block_columns;
  return {task / across / down, row, std::min(block_rows, rows - row), column,
          std::min(column + block_columns, columns)};
}

}  // namespace graphrun::codegen::cpu
