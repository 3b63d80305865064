// What the two routines for attention share.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {

/// One of q, k, v, the bias and the mask: a matrix for each batch.
struct BatchedMatrix {
  BatchedMatrix(const Kernel& kernel, const Head::Operand& operand)
      : buffer(operand.buffer),
        batches(leading_axes(operand, 2)),
        view{size_of(kernel.buffers[buffer].dtype), operand.shape.end()[-2], operand.shape.back(),
             operand.strides.end()[-2], operand.strides.back()} {}

  const std::byte* start(void* const* buffers, int64_t batch, int64_t row = 0, int64_t column = 0) const {
    return static_cast<const std::byte*>(buffers[buffer]) +
           (batches.offset(batch) + row * view.row_stride + column * view.column_stride) * view.element_bytes;
  }

  void prefetch(void* const* buffers, int64_t batch, Range rows) const {
    if (view.column_stride != 1 || rows.begin >= rows.end) return;
    const int64_t bytes = view.columns * view.element_bytes;
    const std::byte* line = start(buffers, batch, rows.begin);
    for (int64_t row = rows.begin; row < rows.end; ++row, line += view.row_stride * view.element_bytes) {
      for (int64_t byte = 0; byte < bytes; byte += kCacheLine) __builtin_prefetch(line + byte, 0, 2);
      __builtin_prefetch(line + bytes - 1, 0, 2);
    }
  }

  int buffer;
  Strided batches;
  MatrixView view;
};

/// Turns scores into weights, with the attention's scale, cap, bias, mask and window.
class ScoreSoftmax {
 public:
  ScoreSoftmax(const Kernel& kernel, Preparation& preparation)
      : settings_(kernel.head->operation.as<ir::AttentionSettings>()),
        queries_(kernel.extents.end()[-2]),
        keys_(kernel.head->operands[1].shape.end()[-2]) {
    const auto masking = [&](size_t operand, std::optional<BatchedMatrix>& matrix) -> std::optional<BiasRow> {
      if (operand >= kernel.head->operands.size()) return std::nullopt;
      matrix.emplace(kernel, kernel.head->operands[operand]);
      return BiasRow{kernel.buffers[matrix->buffer].dtype, matrix->view.column_stride};
    };
    const bool is_capped = settings_.cap != 0;
    if (is_capped)
      squashing_ =
          preparation.code({"squashing of scores", emit_score_squashing, settings_.scale / settings_.cap});
    code_ = preparation.code({"softmax of scores", emit_softmax, is_capped ? settings_.cap : settings_.scale,
                              masking(3, bias_), masking(4, seen_), settings_.guarded});
  }

  /// The keys that any of these queries sees, and never none.
  Range keys_for(int64_t first_query, int64_t last_query) const {
    const int64_t first = std::min(settings_.seen_keys(first_query, queries_, keys_).begin, keys_ - 1);
    return {first, std::max(settings_.seen_keys(last_query, queries_, keys_).end, first + 1)};
  }

  /// `call` is for the queries of that batch from `row` on, and the keys from `first_key` on.
  void operator()(SoftmaxCall call, void* const* buffers, int64_t batch, int64_t row,
                  int64_t first_key) const {
    if (settings_.cap != 0) squashing_(call);
    for (int64_t i = 0; settings_.has_window() && i < call.rows; ++i) {
      const auto [begin, end] = settings_.seen_keys(row + i, queries_, keys_);
      const auto score_of = [&](int64_t key) {
        return call.scores + i * call.stride + std::clamp<int64_t>(key - first_key, 0, call.length);
      };
      std::fill(score_of(0), score_of(begin), -INFINITY);
      std::fill(score_of(end), score_of(keys_), -INFINITY);
    }
    if (bias_) {
      call.bias = bias_->start(buffers, batch, row, first_key);
      call.bias_stride = bias_->view.row_stride;
    }
    if (seen_) {
      call.seen = seen_->start(buffers, batch, row, first_key);
      call.seen_stride = seen_->view.row_stride;
    }
    code_(call);
  }

 private:
  ir::AttentionSettings settings_;
  int64_t queries_;
  int64_t keys_;
  std::optional<BatchedMatrix> bias_;
  std::optional<BatchedMatrix> seen_;
  Code squashing_;
  Code code_;
};

/// For a kernel that has_few_queries().
std::unique_ptr<Routine> make_few_queries_routine(const Kernel& kernel, Preparation& preparation);

}  // namespace graphrun::cpu
