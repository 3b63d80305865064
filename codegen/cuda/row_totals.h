#pragma once

#include <string>

#include "codegen/cuda/schedule.h"

namespace graphrun::codegen::cuda {

/// Writes a kernel's reductions: each thread's total, and how the threads of a row join theirs.
class RowTotals {
 public:
  RowTotals(const Kernel& kernel, const LoopSchedule& schedule, ExprWriter& writer, Source& source)
      : kernel_(kernel), schedule_(schedule), writer_(writer), source_(source) {}

  // Before a sweep, at each of its points, and after it. All threads of the row then have the result.
  void start(int id);
  void accumulate(int id);
  void finish(int id);

 private:
  std::string total(int id) const;
  std::string join_into_total(int id, const std::string& value) const;
  void join_lanes(int id);
  void join_neighbours(int id);
  void join_across_cluster(int id);
  void join_across_block(int id);

  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  ExprWriter& writer_;
  Source& source_;
  bool has_scratch_ = false;
};

}  // namespace graphrun::codegen::cuda
