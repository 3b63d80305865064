#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "codegen/cpu/emit/quantized.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

/// A MatMul or a Conv of u8 by i8.
std::unique_ptr<Routine> make_byte_product_routine(const Kernel& kernel, Preparation& preparation);

std::unique_ptr<Routine> make_packed_product_routine(const Kernel& kernel, Preparation& preparation);

/// Null if the sums of this convolution of bytes could be too large for that method.
std::unique_ptr<Routine> make_byte_winograd_routine(const Kernel& kernel, int tile_size,
                                                    Preparation& preparation);

/// The tiles that cover a panel of i32 sums: full ones, and one for the last rows.
class ByteTiles {
 public:
  /// For blocks that are cut from `rows` at multiples of the tile.
  ByteTiles(ByteTile tile, int64_t rows, Preparation& preparation) : tile_(tile) {
    if (rows >= tile.rows) full_code_ = preparation.code({"byte tile", emit_byte_tile, tile});
    tile.rows = static_cast<int>(rows % tile.rows);
    if (tile.rows > 0) last_code_ = preparation.code({"byte tile", emit_byte_tile, tile});
  }

  /// Spreads the fetching of another panel, at `call.prefetch`, over that time.
  void multiply(ByteTileCall call, int64_t rows) const {
    const int64_t line_bytes = tile_.width() * tile_.depth_per_step * size_of(tile_.right_dtype);
    call.tiles = rows / tile_.rows;
    call.prefetch_step = std::min(kCacheLine, ceil_div(line_bytes, std::max<int64_t>(call.tiles, 1)));
    if (call.tiles > 0) full_code_(call);
    const int64_t done = call.tiles * tile_.rows;
    if (done == rows) return;
    call.row_offsets += done;
    call.sums += done * call.sums_stride;
    call.tiles = 1;
    last_code_(call);
  }

 private:
  ByteTile tile_;
  Code full_code_;
  Code last_code_;
};

/// Converts a dense operand for the tiles. Its code serves all sizes.
class Widening {
 public:
  Widening(DType from, DType to, Preparation& preparation)
      : code_(preparation.code({"widening", emit_widening, from, to})),
        from_bytes_(size_of(from)),
        to_bytes_(size_of(to)) {}

  void operator()(const std::byte* from, std::byte* to, int64_t count, const Workers& workers) const {
    constexpr int64_t kElementsPerCycle = 8;
    workers.for_ranges(ceil_div(count, kCacheLine), count / kElementsPerCycle,
                       [&](int64_t begin, int64_t end, std::byte*) {
                         const int64_t first = begin * kCacheLine;
                         code_(WideningCall{from + first * from_bytes_, to + first * to_bytes_,
                                            std::min(end * kCacheLine, count) - first});
                       });
  }

 private:
  Code code_;
  int64_t from_bytes_;
  int64_t to_bytes_;
};

/// An operand that tiles read in a layout of their own. A constant is rearranged once, and any other into the
/// workspace on each run.
class RearrangedOperand {
 public:
  RearrangedOperand(const Kernel& kernel, size_t operand, Hash layout, int64_t bytes,
                    Preparation::Rearrangement rearrangement, ScratchLayout& workspace,
                    Preparation& preparation)
      : buffer_(kernel.head->operands[operand].buffer) {
    if (kernel.buffers[buffer_].is_constant) {
      preparation.rearrange(buffer_, layout, bytes, std::move(rearrangement));
    } else {
      start_ = workspace.add(bytes);
      at_run_time_ = std::move(rearrangement);
    }
  }

  const std::byte* get(void* const* buffers, const Workers& workers) const {
    const auto* given = static_cast<const std::byte*>(buffers[buffer_]);
    if (!at_run_time_) return given;
    at_run_time_(given, workers.workspace + start_);
    return workers.workspace + start_;
  }

 private:
  int buffer_;
  int64_t start_ = 0;
  Preparation::Rearrangement at_run_time_;
};

}  // namespace graphrun::cpu
