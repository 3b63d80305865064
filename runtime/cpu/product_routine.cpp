#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "runtime/cpu/border_windows.h"
#include "runtime/cpu/packing.h"
#include "runtime/cpu/padding.h"
#include "runtime/cpu/routine.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// A constant right operand is packed as [batch][panel][k][column of the panel]. A slice is one
/// tile high.
class ProductRoutine : public SlicedRoutine {
 public:
  ProductRoutine(const Kernel& kernel, const Epilogue& epilogue, Preparation& preparation)
      : product_(product_of(kernel, preparation.sizes_vary())),
        schedule_(schedule_product(product_, epilogue, preparation.machine())),
        rows_(product_.rows.size()),
        tiles_(schedule_.tile, rows_, product_.columns, preparation),
        left_(kernel.head->operands[0].buffer),
        right_(kernel.head->operands[1].buffer),
        right_bytes_(size_of(product_.dtype)),
        sum_bytes_(size_of(compute_dtype(product_.dtype))),
        row_blocks_(ceil_div(rows_, schedule_.block_rows)),
        column_blocks_(ceil_div(product_.columns, schedule_.block_columns)),
        tasks_(product_.left_batches.size() * row_blocks_ * column_blocks_) {
    if (schedule_.finishes_in_registers) tiles_.prepare_finishing(epilogue, preparation);
    if (finished_rows(rows_) < rows_)
      epilogue_.emplace(std::gcd(product_.columns, schedule_.tile.width()), preparation);
    if (product_.staging) {
      staging_ = make_loop_routine(*product_.staging, preparation);
      preparation.reserve_workspace(product_.staging->buffers[1].size * sum_bytes_);
    }
    if (product_.padding) {
      staging_ = make_padding_routine(*product_.padding, sum_bytes_);
      preparation.reserve_workspace(element_count(product_.padding->padded) * sum_bytes_);
    }
    if (product_.padded_windows) borders_.emplace(*product_.padded_windows, sum_bytes_);
    if (!borders_ && product_.rows.strides.size() == 1) {
      even_offsets_.resize(std::min(schedule_.block_rows, rows_));
      product_.rows.offsets(0, std::ssize(even_offsets_), even_offsets_.data());
    }
    preparation.reserve_scratch(lay_out_scratch());
    if (product_.right_is_constant) prepare_weights(preparation);
    wide_tile_ = wide_tile_for(product_, schedule_.tile);
    if (wide_tile_) multiply_wide_ = preparation.code({"tile of several panels", emit_tile, *wide_tile_});
  }

  void run(void* const* buffers, const Workers& workers) const override {
    const std::byte* left = staged_left(buffers, workers);
    const bool goes_back = schedule_.alternates && runs_.fetch_add(1, std::memory_order_relaxed) % 2 == 1;
    workers.for_ranges(tasks_, schedule_.cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
      const int64_t step = goes_back ? -1 : 1;
      int64_t task = goes_back ? end - 1 : begin;
      Block block = block_of(task);
      for (; task >= begin && task < end; task += step) {
        const Block next = block_of(std::clamp<int64_t>(task + step, 0, tasks_ - 1));
        compute(block, next, rows_, left, buffers, scratch);
        block = next;
      }
    });
  }

  std::optional<Slicing> slicing() const override {
    if (!product_.right_is_constant || product_.left_batches.size() > 1) return std::nullopt;
    return Slicing{.count = ceil_div(rows_, schedule_.tile.rows),
                   .elements = schedule_.tile.rows * product_.columns,
                   .weight_bytes = packed_offset(1, 0, 0),
                   .cycles = schedule_.cycles,
                   .reads_in_order = !staging_ && !borders_ && product_.rows.is_ascending(),
                   .elements_read = [this](Range slices) { return elements_read(slices); }};
  }

  void stage_input(void** buffers, const Workers& workers) const override {
    buffers[left_] = staged_left(buffers, workers);
  }

  void run_slices(void* const* buffers, Range slices, std::byte* scratch) const override {
    const Range rows = rows_of(slices);
    for (int64_t row = rows.begin; row < rows.end; row += schedule_.block_rows) {
      for (int64_t column = 0; column < product_.columns; column += schedule_.block_columns) {
        const bool ends_row = column + schedule_.block_columns >= product_.columns;
        const Block next = ends_row ? Block{0, std::min(row + schedule_.block_rows, rows.end), 0}
                                    : Block{0, row, column + schedule_.block_columns};
        compute({0, row, column}, next, rows.end, static_cast<const std::byte*>(buffers[left_]), buffers,
                scratch);
      }
    }
  }

 private:
  /// Its first row and column, within a batch.
  struct Block {
    int64_t batch;
    int64_t row;
    int64_t column;
  };

  /// Returns its size.
  int64_t lay_out_scratch() {
    const DepthBlock& deepest = schedule_.depth_blocks[0];
    const int64_t panel_bytes = deepest.runs * deepest.length * schedule_.tile.width() * right_bytes_;
    ScratchLayout scratch;
    scratch.add(schedule_.block_rows * schedule_.block_columns * sum_bytes_);
    offsets_start_ = scratch.add<int64_t>(schedule_.block_rows);
    panel_start_ = scratch.add(product_.right_is_constant ? 0 : panel_bytes);
    borders_start_ = scratch.add(borders_ ? borders_->scratch_bytes(schedule_.block_rows) : 0);
    return scratch.bytes();
  }

  void prepare_weights(Preparation& preparation) {
    const bool is_one_matrix = product_.right_batches.size() == 1 && product_.right_column_stride == 1 &&
                               product_.right_depth_stride == product_.columns;
    if (is_one_matrix && preparation.skip_transpose(right_, {product_.depth(), product_.columns})) {
      product_.right_depth_stride = 1;
      product_.right_column_stride = product_.depth();
    }
    const Hash layout = key_of("panels", schedule_.tile.width(), product_.depth(), product_.columns,
                               product_.right_depth_stride, product_.right_column_stride,
                               product_.right_batches.shape, product_.right_batches.strides);
    preparation.rearrange(right_, layout, packed_offset(product_.right_batches.size(), 0, 0),
                          [this](const std::byte* from, std::byte* to) { pack_all(from, to); });
  }

  std::byte* staged_left(void* const* buffers, const Workers& workers) const {
    if (!staging_) return static_cast<std::byte*>(buffers[left_]);
    staging_->run(std::array<void*, 2>{buffers[left_], workers.workspace}.data(), workers);
    return workers.workspace;
  }

  Range rows_of(Range slices) const {
    return {slices.begin * schedule_.tile.rows, std::min(slices.end * schedule_.tile.rows, rows_)};
  }

  Range elements_read(Range slices) const {
    const Range rows = rows_of(slices);
    return {product_.rows.offset(rows.begin),
            product_.rows.offset(rows.end - 1) + product_.run_offsets.back() + product_.run_length};
  }

  Block block_of(int64_t task) const {
    const auto [batch, place] = std::div(task, row_blocks_ * column_blocks_);
    const auto [outer, inner] = std::div(place, schedule_.goes_down_columns ? row_blocks_ : column_blocks_);
    return {batch, (schedule_.goes_down_columns ? inner : outer) * schedule_.block_rows,
            (schedule_.goes_down_columns ? outer : inner) * schedule_.block_columns};
  }

  int64_t first_k(const DepthBlock& depth) const {
    return depth.first_run * product_.run_length + depth.start;
  }

  int64_t packed_offset(int64_t batch, int64_t column, int64_t k) const {
    return ((batch * tiles_.padded_columns() + column) * product_.depth() + k * tiles_.panel_width(column)) *
           right_bytes_;
  }

  Upcoming packed_panel(const std::byte* packed, int64_t batch, int64_t column,
                        const DepthBlock& depth) const {
    const int64_t bytes = depth.runs * depth.length * tiles_.panel_width(column) * right_bytes_;
    return {packed + packed_offset(batch, column, first_k(depth)), bytes};
  }

  void pack(const std::byte* right, int64_t batch, int64_t column, int64_t k, int64_t depth,
            std::byte* to) const {
    const MatrixView rows{right_bytes_, depth, product_.columns, product_.right_depth_stride,
                          product_.right_column_stride};
    const int64_t offset = product_.right_batches.offset(batch) + k * rows.row_stride;
    tiles_.pack_panel_at(rows, right + offset * right_bytes_, column, to);
  }

  void pack_all(const std::byte* right, std::byte* packed) const {
    for (int64_t batch = 0; batch < product_.right_batches.size(); ++batch) {
      for (int64_t column = 0; column < product_.columns; column += schedule_.tile.width()) {
        pack(right, batch, column, 0, product_.depth(), packed + packed_offset(batch, column, 0));
      }
    }
  }

  /// Those of a block that need no pass of their own for the epilogue.
  int64_t finished_rows(int64_t rows) const {
    return schedule_.finishes_in_registers ? rows - rows % schedule_.tile.rows : 0;
  }

  Place place_of(const Block& block) const {
    return product_.batches_are_groups ? Place{block.row, block.batch * product_.columns + block.column}
                                       : Place{block.batch * rows_ + block.row, block.column};
  }

  /// What of the left operand a block reads, unless that is scattered.
  Upcoming left_rows(const std::byte* left, const Block& block) const {
    const int64_t rows = std::min(schedule_.block_rows, rows_ - block.row);
    if (product_.rows.strides.size() > 1 || product_.rows.strides[0] != product_.depth()) return {};
    return {left + (product_.left_batches.offset(block.batch) + block.row * product_.depth()) * sum_bytes_,
            rows * product_.depth() * sum_bytes_};
  }

  const int64_t* locate_rows(const std::byte* left, int64_t first, int64_t count, std::byte* scratch) const {
    auto* offsets = reinterpret_cast<int64_t*>(scratch + offsets_start_);
    if (borders_) {
      borders_->locate(left, first, count, scratch + borders_start_, offsets);
    } else {
      product_.rows.offsets(first, count, offsets);
    }
    return offsets;
  }

  void compute(const Block& block, const Block& next, int64_t end_row, const std::byte* left,
               void* const* buffers, std::byte* scratch) const {
    const auto* right = static_cast<const std::byte*>(buffers[right_]);
    const int64_t rows = std::min(schedule_.block_rows, end_row - block.row);
    const int64_t end_column = std::min(block.column + schedule_.block_columns, product_.columns);
    const int64_t width = schedule_.tile.width();
    const Upcoming next_rows = schedule_.weights_stay_cached ? left_rows(left, next) : Upcoming();
    const int64_t share = ceil_div(next_rows.bytes, ceil_div(end_column - block.column, width));
    const std::byte* ahead = next_rows.start;
    const int64_t* row_offsets = even_offsets_.data();
    if (even_offsets_.empty()) {
      row_offsets = locate_rows(left, block.row, rows, scratch);
    } else {
      left += block.row * product_.rows.strides[0] * sum_bytes_;
    }
    left += product_.left_batches.offset(block.batch) * sum_bytes_;

    const std::vector<DepthBlock>& depths = schedule_.depth_blocks;
    for (size_t i = 0; i < depths.size(); ++i) {
      const DepthBlock& depth = depths[i];
      for (int64_t column = block.column; column < end_column; column += width) {
        TileCall call{.left = left + depth.start * sum_bytes_,
                      .row_offsets = row_offsets,
                      .run_offsets = &product_.run_offsets[depth.first_run],
                      .runs = depth.runs,
                      .depth = depth.length,
                      .panel = scratch + panel_start_,
                      .sums = scratch + (column - block.column) * sum_bytes_,
                      .sums_stride = schedule_.block_columns,
                      .resumes = i > 0 ? 1 : 0};
        if (wide_tile_ && column + wide_tile_->width() <= end_column) {
          call.tiles = 1;
          call.panel = packed_panel(right, block.batch, column, depth).start;
          call.panel_stride = width * product_.depth();
          multiply_wide_(call);
          column += wide_tile_->width() - width;
          continue;
        }
        Upcoming upcoming;
        if (product_.right_is_constant) {
          call.panel = packed_panel(right, block.batch, column, depth).start;
          upcoming = column + width < end_column ? packed_panel(right, block.batch, column + width, depth)
                     : i + 1 < depths.size() ? packed_panel(right, block.batch, block.column, depths[i + 1])
                                             : packed_panel(right, next.batch, next.column, depths[0]);
        } else {
          pack(right, block.batch, column, first_k(depth), depth.runs * depth.length, scratch + panel_start_);
        }
        const bool has_cold_weights = block.row == 0 && column + width < product_.columns;
        if (share > 0 && i + 1 == depths.size() && !has_cold_weights)
          upcoming = {std::exchange(ahead, ahead + share), share};
        if (schedule_.finishes_in_registers && i + 1 == depths.size()) {
          call.buffers = buffers;
          call.corner = place_of({block.batch, block.row, column});
          call.next_corner =
              place_of(column + width < end_column ? Block{block.batch, block.row, column + width} : next);
        }
        tiles_.multiply(call, rows, column, upcoming);
      }
    }
    const int64_t done = finished_rows(rows);
    if (done == rows) return;
    const Place corner = place_of(block);
    (*epilogue_)(EpilogueCall{buffers, scratch + done * schedule_.block_columns * sum_bytes_,
                              schedule_.block_columns, corner.row + done, corner.row + rows, corner.column,
                              corner.column + end_column - block.column});
  }

  Product product_;
  ProductSchedule schedule_;
  int64_t rows_;
  Tiles tiles_;
  std::optional<TileShape> wide_tile_;
  Code multiply_wide_;
  std::optional<EpiloguePass> epilogue_;  // for the rows that their tiles do not finish
  std::unique_ptr<Routine> staging_;
  std::optional<BorderWindows> borders_;
  Integers even_offsets_;  // of any block's rows from its first, if they are evenly spaced
  int left_;
  int right_;
  int64_t right_bytes_;
  int64_t sum_bytes_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t tasks_;
  mutable std::atomic<unsigned> runs_ = 0;

  // A worker's scratch memory holds the sums, the offsets of the rows, a panel packed at run time, and the
  // windows that meet padding.
  int64_t offsets_start_ = 0;
  int64_t panel_start_ = 0;
  int64_t borders_start_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_product_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<ProductRoutine>(kernel, preparation.epilogue(), preparation);
}

}  // namespace graphrun::cpu
