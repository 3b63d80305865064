#include <algorithm>
#include <optional>

#include "codegen/cpu/schedule/attention.h"
#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// One of q, k, v, the bias and the mask: a matrix for each batch.
struct BatchedMatrix {
  BatchedMatrix(const Kernel& kernel, const Head::Operand& operand)
      : buffer(operand.buffer),
        batches(leading_axes(operand, 2)),
        view{size_of(kernel.buffers[buffer].dtype), operand.shape.end()[-2], operand.shape.back(),
             operand.strides.end()[-2], operand.strides.back()} {}

  const std::byte* start(void* const* buffers, int64_t batch, int64_t row = 0) const {
    return static_cast<const std::byte*>(buffers[buffer]) +
           (batches.offset(batch) + row * view.row_stride) * view.element_bytes;
  }

  int buffer;
  Strided batches;
  MatrixView view;
};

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
        epilogue_(values_.view.columns, preparation) {
    std::optional<BiasRow> bias_row;
    if (kernel.head->operands.size() > 3) {
      bias_.emplace(kernel, kernel.head->operands[3]);
      bias_row = {kernel.buffers[bias_->buffer].dtype, bias_->view.column_stride};
    }
    std::optional<BiasRow> seen_row;
    if (kernel.head->operands.size() > 4) {
      seen_.emplace(kernel, kernel.head->operands[4]);
      seen_row = {DType::Bool, seen_->view.column_stride};
    }
    const auto& settings = kernel.head->operation.as<ir::AttentionSettings>();
    softmax_ = preparation.code(
        {"softmax of scores", emit_softmax, settings.scale, bias_row, seen_row, settings.guarded});
    tasks_per_batch_ = ceil_div(query_count_, schedule_.task_rows);
    tasks_ = queries_.batches.size() * tasks_per_batch_;

    ScratchLayout scratch;
    packed_keys_ = scratch.add<float>(keys_.view.columns * scoring_.padded_columns());
    packed_values_ = scratch.add<float>(key_count_ * mixing_.padded_columns());
    scores_ = scratch.add<float>(schedule_.block_rows * scoring_.padded_columns());
    sums_ = scratch.add<float>(schedule_.block_rows * mixing_.padded_columns());
    statistics_ = scratch.add<float>(schedule_.block_rows);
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
        for (int64_t row = first; row < last; row += schedule_.block_rows)
          attend(buffers, batch, row, std::min(schedule_.block_rows, last - row), scratch);
      }
    });
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);

  static void multiply_all(const Tiles& tiles, const std::byte* left, const Integers& row_offsets,
                           int64_t rows, int64_t depth, const std::byte* packed, std::byte* sums) {
    for (int64_t column = 0; column < tiles.padded_columns(); column += tiles.shape().width()) {
      tiles.multiply({.left = left,
                      .row_offsets = row_offsets.data(),
                      .depth = depth,
                      .panel = packed + column * depth * kFloatBytes,
                      .sums = sums + column * kFloatBytes,
                      .sums_stride = tiles.padded_columns()},
                     rows, column);
    }
  }

  void attend(void* const* buffers, int64_t batch, int64_t row, int64_t rows, std::byte* scratch) const {
    multiply_all(scoring_, queries_.start(buffers, batch, row), query_offsets_, rows, keys_.view.columns,
                 scratch + packed_keys_, scratch + scores_);
    softmax_(
        SoftmaxCall{reinterpret_cast<float*>(scratch + scores_), scoring_.padded_columns(), rows, key_count_,
                    bias_ ? bias_->start(buffers, batch, row) : nullptr, bias_ ? bias_->view.row_stride : 0,
                    seen_ ? seen_->start(buffers, batch, row) : nullptr, seen_ ? seen_->view.row_stride : 0,
                    reinterpret_cast<float*>(scratch + statistics_)});
    multiply_all(mixing_, scratch + scores_, score_offsets_, rows, key_count_, scratch + packed_values_,
                 scratch + sums_);
    const int64_t first = batch * query_count_ + row;
    epilogue_(EpilogueCall{buffers, scratch + sums_, mixing_.padded_columns(), first, first + rows, 0,
                           values_.view.columns});
  }

  BatchedMatrix queries_;
  BatchedMatrix keys_;
  BatchedMatrix values_;
  std::optional<BatchedMatrix> bias_;
  std::optional<BatchedMatrix> seen_;
  int64_t query_count_;
  int64_t key_count_;
  AttentionSchedule schedule_;
  Tiles mixing_;
  Tiles scoring_;
  EpiloguePass epilogue_;
  Code softmax_;
  int64_t tasks_per_batch_;
  int64_t tasks_;
  Integers query_offsets_;
  Integers score_offsets_;

  // Offsets in a worker's scratch memory.
  int64_t packed_keys_;
  int64_t packed_values_;
  int64_t scores_;
  int64_t sums_;
  int64_t statistics_;
};

}  // namespace

std::unique_ptr<Routine> make_attention_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<AttentionRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
