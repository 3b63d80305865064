#include <array>

#include "codegen/cpu/schedule/attention.h"
#include "runtime/cpu/attention_operands.h"
#include "runtime/cpu/tiles.h"

namespace graphrun::cpu {
namespace {

/// A row is one query of one head. A task takes rows that share their keys and values, and reads those once.
class FewQueriesRoutine : public Routine {
 public:
  FewQueriesRoutine(const Kernel& kernel, Preparation& preparation)
      : queries_(kernel, kernel.head->operands[0]),
        keys_(kernel, kernel.head->operands[1]),
        values_(kernel, kernel.head->operands[2]),
        schedule_(schedule_few_queries(kernel, preparation.machine())),
        scores_stride_(round_up(keys_.view.rows, preparation.machine().isa.float_lanes())),
        sums_stride_(round_up(values_.view.columns, preparation.machine().isa.float_lanes())),
        score_(
            preparation.code({"scores of keys", emit_key_scores, schedule_.task_rows, keys_.view.columns})),
        mix_(preparation.code(
            {"mixing of values", emit_value_mixing, schedule_.task_rows, values_.view.columns})),
        softmax_(kernel, preparation),
        epilogue_(values_.view.columns, preparation) {
    ScratchLayout scratch;
    scratch.add<float>(schedule_.task_rows * scores_stride_);
    sums_ = scratch.add<float>(schedule_.task_rows * sums_stride_);
    preparation.reserve_scratch(scratch.bytes());
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(schedule_.tasks, schedule_.cycles,
                       [&](int64_t begin, int64_t end, std::byte* scratch) {
                         for (int64_t task = begin; task < end; ++task)
                           attend(buffers, task * schedule_.task_rows, scratch);
                       });
  }

 private:
  void attend(void* const* buffers, int64_t first, std::byte* scratch) const {
    const int64_t count = queries_.view.rows;
    std::array<const std::byte*, kMostFewQueryRows> queries{};
    for (int row = 0; row < schedule_.task_rows; ++row)
      queries[row] = queries_.start(buffers, (first + row) / count, (first + row) % count);
    const Range keys = softmax_.keys_for(0, count - 1);
    FewQueriesCall call{.queries = queries.data(),
                        .lines = keys_.start(buffers, first / count, keys.begin),
                        .line_stride = keys_.view.row_stride,
                        .count = keys.end - keys.begin,
                        .scores = reinterpret_cast<float*>(scratch),
                        .scores_stride = scores_stride_,
                        .sums = reinterpret_cast<float*>(scratch + sums_)};
    score_(call);
    std::array<float, kMostFewQueryRows> factors{};
    for (int row = 0; row < schedule_.task_rows; ++row) {
      softmax_({.scores = call.scores + row * scores_stride_,
                .rows = 1,
                .length = call.count,
                .factors = &factors[row]},
               buffers, (first + row) / count, (first + row) % count, keys.begin);
    }
    call.lines = values_.start(buffers, first / count, keys.begin);
    call.line_stride = values_.view.row_stride;
    mix_(call);
    scale_rows(factors.data(), schedule_.task_rows, sums_stride_, call.sums);
    epilogue_(EpilogueCall{buffers, scratch + sums_, sums_stride_, first, first + schedule_.task_rows, 0,
                           values_.view.columns});
  }

  BatchedMatrix queries_;
  BatchedMatrix keys_;
  BatchedMatrix values_;
  FewQueriesSchedule schedule_;
  int64_t scores_stride_;
  int64_t sums_stride_;
  Code score_;
  Code mix_;
  ScoreSoftmax softmax_;
  EpiloguePass epilogue_;
  int64_t sums_ = 0;  // in a worker's scratch memory, after the scores
};

}  // namespace

std::unique_ptr<Routine> make_few_queries_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<FewQueriesRoutine>(kernel, preparation);
}

}  // namespace graphrun::cpu
