#include "codegen/cpu/schedule/attention.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace graphrun::codegen::cpu {
namespace {

/// As many columns as give the widest tile.
constexpr int64_t kManyKeys = 1024;

/// A block's scores take this part of the second-level cache, which is about the size of the first. With 1 MB
/// and 128 keys, that is 32 kB, or 64 rows.
constexpr int64_t kCachePerScores = 32;

/// Fewer rows would use each line of keys too seldom, and more gain nothing.
constexpr int64_t kFewestBlockRows = 24;
constexpr int64_t kMostBlockRows = 96;

/// Packing the keys and values takes as long as this many queries do: when choosing tasks, and in the
/// estimate of the whole.
constexpr int64_t kRowsWorthOfPacking = 16;
constexpr int64_t kRowsWorthOfFetching = 8;

/// The softmax of a score takes as long as this many multiply-adds.
constexpr int64_t kSoftmaxMultiplyAdds = 32;

/// The code for few queries spells out each vector of a head: 64 of them for this many elements with AVX2.
constexpr int64_t kWidestUnrolledHead = 512;

/// Over a long cache, a few more queries also take less time than packing it would.
constexpr int64_t kMostQueriesOverLongCache = 16;
constexpr int64_t kShortestLongCache = 256;

/// The queries, of one head or of several, that read the same keys and values.
int64_t sharing_rows(const Kernel& kernel) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  int64_t rows = kernel.extents.end()[-2];
  for (int axis = kernel.rank() - 3;
       axis >= 0 && operands[1].strides[axis] == 0 && operands[2].strides[axis] == 0; --axis)
    rows *= kernel.extents[axis];
  return rows;
}

}  // namespace

AttentionSchedule schedule_attention(const Kernel& kernel, const Machine& machine) {
  const std::vector<Head::Operand>& operands = kernel.head->operands;
  const int64_t batches = leading_axes(operands[0], 2).size();
  const int64_t queries = operands[0].shape.end()[-2];
  const int64_t keys = operands[1].shape.end()[-2];
  const int64_t widths = operands[1].shape.back() + operands[2].shape.back();
  AttentionSchedule schedule{.scoring = choose_tile(DType::F32, kManyKeys, machine.isa),
                             .mixing = choose_tile(DType::F32, operands[2].shape.back(), machine.isa)};
  const int64_t unit = std::lcm(schedule.scoring.rows, schedule.mixing.rows);

  // Each task packs the keys and values again, so a batch is cut only as far as the threads need.
  const double row_cycles = static_cast<double>(keys * widths) / schedule.scoring.lanes;
  const auto cycles_with = [&](int64_t rows) {
    const int64_t tasks = batches * ceil_div(queries, rows);
    const double task = static_cast<double>(rows + kRowsWorthOfPacking) * row_cycles;
    return cycles_to_finish(task * static_cast<double>(tasks), tasks, task, machine.threads);
  };
  schedule.task_rows = std::ranges::min(finer_blocks(queries, round_up(queries, unit), unit, machine.threads),
                                        {}, cycles_with);

  const int64_t cached_rows = machine.cache_bytes / kCachePerScores / size_of(DType::F32) / keys;
  schedule.block_rows =
      even_block(schedule.task_rows, std::clamp(cached_rows, kFewestBlockRows, kMostBlockRows), unit);
  schedule.cycles = batches * (queries + kRowsWorthOfFetching) * keys * (widths + kSoftmaxMultiplyAdds) /
                    (kMultiplyAddsPerCycle * schedule.scoring.lanes);
  return schedule;
}

bool has_few_queries(const Kernel& kernel) {
  const auto has_dense_lines = [](const Head::Operand& operand) {
    return operand.strides.back() == 1 && operand.shape.back() <= kWidestUnrolledHead;
  };
  const int64_t queries = kernel.extents.end()[-2];
  const bool reads_long_cache = queries <= kMostQueriesOverLongCache &&
                                kernel.head->operands[1].shape.end()[-2] >= kShortestLongCache &&
                                sharing_rows(kernel) % kMostFewQueryRows == 0;
  return (queries <= kMostFewQueryRows || reads_long_cache) &&
         std::ranges::all_of(std::span(kernel.head->operands).first(3), has_dense_lines);
}

FewQueriesSchedule schedule_few_queries(const Kernel& kernel, const Machine& machine) {
  const Head::Operand& keys = kernel.head->operands[1];
  const Head::Operand& values = kernel.head->operands[2];
  const int64_t sharing = sharing_rows(kernel);
  const int64_t rows = kernel.rows() / kernel.extents.back();
  int task_rows = kMostFewQueryRows;
  while (task_rows > 1 && (sharing % task_rows != 0 || rows / task_rows < machine.threads)) --task_rows;
  const int64_t widths = keys.shape.back() + values.shape.back();
  return {task_rows, rows / task_rows,
          rows * keys.shape.end()[-2] * (widths + kSoftmaxMultiplyAdds) / machine.isa.float_lanes()};
}

}  // namespace graphrun::codegen::cpu
