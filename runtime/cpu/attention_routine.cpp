#include <algorithm>

#include "codegen/cpu/schedule/attention.h"
#include "runtime/cpu/attention_operands.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

MatrixView transposed(const MatrixView& view) {
  return {view.element_bytes, view.columns, view.rows, view.column_stride, view.row_stride};
}

/// Takes a block of queries through both products and the softmax, so the scores never leave the cache. No
/// code depends on the number of queries or keys.
class AttentionRoutine : public Routine {
 public:
  AttentionRoutine(const Kernel& kernel, Preparation& preparation)
      : queries_(kernel, kernel.head->operands[0]),
        keys_(kernel, kernel.head->operands[1]),
        values_(kernel, kernel.head->operands[2]),
        query_count_(queries_.view.rows),
        key_count_(keys_.view.rows),
        schedule_(schedule_attention(kernel, preparation.machine())),
        mixing_(schedule_.mixing, query_count_, values_.view.columns, preparation),
        scoring_(schedule_.scoring, query_count_, key_count_, preparation),
        epilogue_(values_.view.columns, preparation),
        softmax_(kernel, preparation) {
    tasks_per_batch_ = ceil_div(query_count_, schedule_.task_rows);
    tasks_ = queries_.batches.size() * tasks_per_batch_;

    ScratchLayout scratch;
    packed_keys_ = scratch.add<float>(keys_.view.columns * scoring_.padded_columns());
    packed_values_ = scratch.add<float>(key_count_ * mixing_.padded_columns());
    scores_ = scratch.add<float>(schedule_.block_rows * scoring_.padded_columns());
    sums_ = scratch.add<float>(schedule_.block_rows * mixing_.padded_columns());
    factors_ = scratch.add<float>(schedule_.block_rows);
    preparation.reserve_scratch(scratch.bytes());
    for (int64_t row = 0; row < schedule_.block_rows; ++row) {
      query_offsets_.push_back(row * queries_.view.row_stride);
      score_offsets_.push_back(row * scoring_.padded_columns());
    }
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(tasks_, schedule_.cycles, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t batch = task / tasks_per_batch_;
        const int64_t first = task % tasks_per_batch_ * schedule_.task_rows;
        scoring_.pack(transposed(keys_.view), keys_.start(buffers, batch), scratch + packed_keys_);
        mixing_.pack(values_.view, values_.start(buffers, batch), scratch + packed_values_);
        const int64_t last = std::min(first + schedule_.task_rows, query_count_);
        const bool has_next_batch = last == query_count_ && task + 1 < end;
        for (int64_t row = first; row < last; row += schedule_.block_rows) {
          const Range rows{row, std::min(row + schedule_.block_rows, last)};
          const auto share = [&](int64_t at) {
            return has_next_batch ? (at - first) * key_count_ / (last - first) : 0;
          };
          attend(buffers, batch, rows, {share(rows.begin), share(rows.end)}, scratch);
        }
      }
    });
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);

  /// Some of the columns, over some of the depth, with which `sums` and `left` start.
  static void multiply_part(const Tiles& tiles, const std::byte* left, const Integers& row_offsets,
                            int64_t rows, const std::byte* packed, int64_t packed_depth, Range depth,
                            Range columns, std::byte* sums) {
    const auto panel = [&](int64_t column) {
      const int64_t line_bytes = tiles.panel_width(column) * kFloatBytes;
      return Upcoming{packed + column * packed_depth * kFloatBytes + depth.begin * line_bytes,
                      (depth.end - depth.begin) * line_bytes};
    };
    for (int64_t column = columns.begin; column < columns.end; column += tiles.shape().width()) {
      const int64_t next = column + tiles.shape().width();
      tiles.multiply({.left = left,
                      .row_offsets = row_offsets.data(),
                      .depth = depth.end - depth.begin,
                      .panel = panel(column).start,
                      .sums = sums + (column - columns.begin) * kFloatBytes,
                      .sums_stride = tiles.padded_columns()},
                     rows, column, next < columns.end ? panel(next) : Upcoming());
    }
  }

  /// A head's rows lie too far apart for the processor to fetch ahead, so each stage asks for some of what
  /// comes next: `next_keys` of the next batch, their values, and the next queries.
  void attend(void* const* buffers, int64_t batch, Range block, Range next_keys, std::byte* scratch) const {
    const int64_t row = block.begin;
    const int64_t rows = block.end - block.begin;
    keys_.prefetch(buffers, batch + 1, next_keys);
    auto* const factors = reinterpret_cast<float*>(scratch + factors_);
    Range keys = softmax_.keys_for(row, row + rows - 1);
    keys.begin -= keys.begin % scoring_.shape().width();
    multiply_part(scoring_, queries_.start(buffers, batch, row), query_offsets_, rows, scratch + packed_keys_,
                  keys_.view.columns, {0, keys_.view.columns}, keys, scratch + scores_);
    values_.prefetch(buffers, batch + 1, next_keys);
    softmax_({.scores = reinterpret_cast<float*>(scratch + scores_),
              .stride = scoring_.padded_columns(),
              .rows = rows,
              .length = keys.end - keys.begin,
              .factors = factors},
             buffers, batch, row, keys.begin);
    if (block.end < query_count_) {
      queries_.prefetch(buffers, batch, {block.end, std::min(block.end + rows, query_count_)});
    } else if (next_keys.end > 0) {
      queries_.prefetch(buffers, batch + 1, {0, std::min(schedule_.block_rows, query_count_)});
    }
    multiply_part(mixing_, scratch + scores_, score_offsets_, rows, scratch + packed_values_, key_count_,
                  keys, {0, mixing_.padded_columns()}, scratch + sums_);
    scale_rows(factors, rows, mixing_.padded_columns(), reinterpret_cast<float*>(scratch + sums_));
    const int64_t first = batch * query_count_ + row;
    epilogue_(EpilogueCall{buffers, scratch + sums_, mixing_.padded_columns(), first, first + rows, 0,
                           values_.view.columns});
  }

  BatchedMatrix queries_;
  BatchedMatrix keys_;
  BatchedMatrix values_;
  int64_t query_count_;
  int64_t key_count_;
  AttentionSchedule schedule_;
  Tiles mixing_;
  Tiles scoring_;
  EpiloguePass epilogue_;
  ScoreSoftmax softmax_;
  int64_t tasks_per_batch_;
  int64_t tasks_;
  Integers query_offsets_;
  Integers score_offsets_;

  // Offsets in a worker's scratch memory.
  int64_t packed_keys_;
  int64_t packed_values_;
  int64_t scores_;
  int64_t sums_;
  int64_t factors_;
};

}  // namespace

std::unique_ptr<Routine> make_attention_routine(const Kernel& kernel, Preparation& preparation) {
  if (has_few_queries(preparation.typical())) return make_few_queries_routine(kernel, preparation);
  return std::make_unique<AttentionRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
