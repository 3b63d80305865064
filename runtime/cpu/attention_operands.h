// What the two routines for attention share.
#pragma once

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

  const std::byte* start(void* const* buffers, int64_t batch, int64_t row = 0) const {
    return static_cast<const std::byte*>(buffers[buffer]) +
           (batches.offset(batch) + row * view.row_stride) * view.element_bytes;
  }

  int buffer;
  Strided batches;
  MatrixView view;
};

/// Turns scores into weights, with the attention's scale, bias and mask.
class ScoreSoftmax {
 public:
  ScoreSoftmax(const Kernel& kernel, Preparation& preparation) {
    const auto masking = [&](size_t operand, std::optional<BatchedMatrix>& matrix) -> std::optional<BiasRow> {
      if (operand >= kernel.head->operands.size()) return std::nullopt;
      matrix.emplace(kernel, kernel.head->operands[operand]);
      return BiasRow{kernel.buffers[matrix->buffer].dtype, matrix->view.column_stride};
    };
    const auto& settings = kernel.head->operation.as<ir::AttentionSettings>();
    code_ = preparation.code({"softmax of scores", emit_softmax, settings.scale, masking(3, bias_),
                              masking(4, seen_), settings.guarded});
  }

  /// `call` is for the queries of that batch from `row` on.
  void operator()(SoftmaxCall call, void* const* buffers, int64_t batch, int64_t row) const {
    if (bias_) {
      call.bias = bias_->start(buffers, batch, row);
      call.bias_stride = bias_->view.row_stride;
    }
    if (seen_) {
      call.seen = seen_->start(buffers, batch, row);
      call.seen_stride = seen_->view.row_stride;
    }
    code_(call);
  }

 private:
  std::optional<BatchedMatrix> bias_;
  std::optional<BatchedMatrix> seen_;
  Code code_;
};

/// For a kernel that has_few_queries().
std::unique_ptr<Routine> make_few_queries_routine(const Kernel& kernel, Preparation& preparation);

}  // namespace graphrun::cpu
