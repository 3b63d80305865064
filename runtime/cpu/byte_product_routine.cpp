#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>

#include "codegen/cpu/emit/quantized.h"
#include "codegen/run_time_sizes.h"
#include "runtime/cpu/border_windows.h"
#include "runtime/cpu/padding.h"
#include "runtime/cpu/quantized_routines.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// The right operand as [batch][panel] of what ByteTileCall takes. Zeros fill each run to whole steps, so it
/// does not matter what a row holds there.
struct BytePanels {
  BytePanels(const Product& product, const ByteTile& tile)
      : batches(product.right_batches),
        runs(std::ssize(product.run_offsets)),
        run_length(product.run_length),
        columns(product.columns),
        depth_stride(product.right_depth_stride),
        column_stride(product.right_column_stride),
        width(tile.width()),
        depth_per_step(tile.depth_per_step) {}

  int64_t steps() const { return ceil_div(run_length, depth_per_step); }
  int64_t panel_bytes() const { return runs * steps() * depth_per_step * width; }
  int64_t offset(int64_t batch, int64_t column) const {
    return (batch * ceil_div(columns, width) + column / width) * panel_bytes();
  }

  Hash key() const {
    return key_of("byte panels", batches.shape, batches.strides, runs, run_length, columns, depth_stride,
                  column_stride, width, depth_per_step);
  }

  void operator()(const std::byte* from, std::byte* to) const {
    std::memset(to, 0, offset(batches.size(), 0));
    for (int64_t batch = 0; batch < batches.size(); ++batch) {
      for (int64_t column = 0; column < columns; column += width) {
        pack(from + batches.offset(batch) + column * column_stride, std::min(width, columns - column),
             to + offset(batch, column));
      }
    }
  }

  void pack(const std::byte* from, int64_t count, std::byte* panel) const {
    const int64_t from_step = column_stride;  // locals, which stores of bytes cannot change
    const int64_t to_step = depth_per_step;
    for (int64_t run = 0; run < runs; ++run, panel += steps() * to_step * width) {
      for (int64_t k = 0; k < run_length; ++k, from += depth_stride) {
        std::byte* to = panel + (k - k % to_step) * width + k % to_step;
        for (int64_t column = 0; column < count; ++column) to[column * to_step] = from[column * from_step];
      }
    }
  }

  Strided batches;
  int64_t runs;
  int64_t run_length;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;
  int64_t width;
  int64_t depth_per_step;
};

class ByteProductRoutine : public Routine {
 public:
  ByteProductRoutine(const Kernel& kernel, bool has_reduced_range, Preparation& preparation)
      : has_reduced_range_(has_reduced_range),
        product_(product_of(kernel, true)),
        tile_(choose_byte_tile(product_.columns, has_reduced_range, preparation.machine().isa)),
        panels_(product_, tile_),
        blocks_(product_.left_batches.size(), product_.rows.size(), product_.columns, tile_.rows,
                tile_.width(), product_.run_length * size_of(tile_.left_dtype()), preparation.machine()),
        tiles_(tile_, blocks_.rows, preparation),
        epilogue_(std::gcd(product_.columns, tile_.width()), preparation),
        left_(kernel.head->operands[0].buffer),
        left_count_(
            element_count(product_.padding ? product_.padding->padded : kernel.head->operands[0].shape)) {
    ScratchLayout workspace;
    const int64_t left_bytes = size_of(tile_.left_dtype());
    // The last step of a run may reach beyond it, and so beyond the operand.
    if (tile_.left_dtype() != DType::U8 || product_.run_length % tile_.depth_per_step != 0) {
      widening_.emplace(DType::U8, tile_.left_dtype(), preparation);
      workspace.add((left_count_ + tile_.depth_per_step) * left_bytes);
    }
    if (product_.padding) {
      padding_ = make_padding_routine(*product_.padding, 1);
      padded_start_ = workspace.add(left_count_);
    }
    if (product_.padded_windows) borders_.emplace(*product_.padded_windows, left_bytes);
    right_.emplace(kernel, 1, panels_.key(), panels_.offset(blocks_.batches, 0), panels_, workspace,
                   preparation);
    preparation.reserve_workspace(workspace.bytes());

    ScratchLayout scratch;
    scratch.add<int32_t>(blocks_.block_rows * blocks_.block_columns);
    offsets_start_ = scratch.add<int64_t>(blocks_.block_rows);
    borders_start_ = scratch.add(borders_ ? borders_->scratch_bytes(blocks_.block_rows) + kCacheLine : 0);
    preparation.reserve_scratch(scratch.bytes());
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const std::byte* left = staged_left(buffers, workers);
    const std::byte* right = right_->get(buffers, workers);
    const int64_t lines = panels_.offset(blocks_.batches, 0) / (int64_t{tile_.lanes} * tile_.depth_per_step);
    workers.for_ranges(blocks_.count(), lines * (blocks_.rows + tile_.rows) / kMultiplyAddsPerCycle,
                       [&](int64_t begin, int64_t end, std::byte* scratch) {
                         for (int64_t task = begin; task < end; ++task)
                           compute(blocks_[task], left, right, buffers, scratch);
                       });
  }

  /// So that the weights are not looked through again.
  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    const auto measured = [&](const ir::Dim& dim) { return preparation.measure(dim); };
    return std::make_unique<ByteProductRoutine>(codegen::bound(preparation.planned(), measured),
                                                has_reduced_range_, preparation);
  }

 private:
  const std::byte* staged_left(void* const* buffers, const Workers& workers) const {
    auto* left = static_cast<std::byte*>(buffers[left_]);
    if (padding_) {
      padding_->run(std::array<void*, 2>{left, workers.workspace + padded_start_}.data(), workers);
      left = workers.workspace + padded_start_;
    }
    if (!widening_) return left;
    (*widening_)(left, workers.workspace, left_count_, workers);
    return workers.workspace;
  }

  void compute(const SumBlocks::Block& block, const std::byte* left, const std::byte* right,
               void* const* buffers, std::byte* scratch) const {
    auto* row_offsets = reinterpret_cast<int64_t*>(scratch + offsets_start_);
    if (borders_) {
      borders_->locate(left, block.row, block.rows, scratch + borders_start_, row_offsets);
    } else {
      product_.rows.offsets(block.row, block.rows, row_offsets);
    }
    for (int64_t column = block.column; column < block.end_column; column += tile_.width()) {
      const int64_t next = column + tile_.width() < product_.columns ? column + tile_.width() : 0;
      const ByteTileCall call{
          .left = left + product_.left_batches.offset(block.batch) * size_of(tile_.left_dtype()),
          .row_offsets = row_offsets,
          .run_offsets = product_.run_offsets.data(),
          .runs = panels_.runs,
          .steps = panels_.steps(),
          .panel = right + panels_.offset(block.batch, column),
          .sums = reinterpret_cast<int32_t*>(scratch) + (column - block.column),
          .sums_stride = blocks_.block_columns,
          .prefetch = right + panels_.offset(block.batch, next)};
      tiles_.multiply(call, block.rows);
    }
    const Place corner = product_.batches_are_groups ? Place{block.row, block.batch * product_.columns}
                                                     : Place{block.batch * blocks_.rows + block.row, 0};
    epilogue_(EpilogueCall{buffers, scratch, blocks_.block_columns, corner.row, corner.row + block.rows,
                           corner.column + block.column, corner.column + block.end_column});
  }

  bool has_reduced_range_;
  Product product_;
  ByteTile tile_;
  BytePanels panels_;
  SumBlocks blocks_;
  ByteTiles tiles_;
  EpiloguePass epilogue_;
  int left_;
  int64_t left_count_;  // with any padding
  std::unique_ptr<Routine> padding_;
  std::optional<Widening> widening_;
  std::optional<BorderWindows> borders_;
  std::optional<RearrangedOperand> right_;
  int64_t padded_start_ = 0;  // in the workspace, after the widened operand

  // A worker's scratch memory holds the sums, the offsets of the rows, and the windows that meet padding.
  int64_t offsets_start_ = 0;
  int64_t borders_start_ = 0;
};

bool has_weights_of_reduced_range(const Kernel& kernel, const Preparation& preparation) {
  const int buffer = kernel.head->operands[1].buffer;
  if (!kernel.buffers[buffer].is_constant || has_byte_dot_product(preparation.machine().isa)) return false;
  const Tensor weights = preparation.original(buffer, kernel.buffers[buffer].size)();
  const auto [lowest, highest] = std::ranges::minmax(weights.values<int8_t>());
  return lowest >= -kLargestUnsaturatingWeight && highest <= kLargestUnsaturatingWeight;
}

}  // namespace

std::unique_ptr<Routine> make_byte_product_routine(const Kernel& kernel, Preparation& preparation) {
  // VNNI multiplies bytes twice as fast as the words that Winograd's method needs.
  const std::optional<WinogradMethod> method = choose_winograd_method(preparation.typical());
  if (method && !has_byte_dot_product(preparation.machine().isa)) {
    if (auto routine = make_byte_winograd_routine(kernel, method->down.size, preparation)) return routine;
  }
  return std::make_unique<ByteProductRoutine>(kernel, has_weights_of_reduced_range(kernel, preparation),
                                              preparation);
}

}  // namespace graphrun::cpu
