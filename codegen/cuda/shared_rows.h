#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/cuda/schedule.h"

namespace graphrun::codegen::cuda {

/// A row that is too long for registers waits in shared memory between passes. A thread reads only what it
/// has put there itself, so that takes no barrier.
class SharedRows {
 public:
  SharedRows(const Kernel& kernel, const LoopSchedule& schedule, ExprWriter& writer, Source& source)
      : kernel_(kernel), schedule_(schedule), writer_(writer), source_(source) {}

  /// That a block can keep, beside a few reductions.
  static int64_t most_row_bytes(const Hardware& hardware);

  /// Takes those that several passes load, if they fit.
  void declare(const std::vector<std::vector<int>>& loads_of_passes, const Hardware& hardware);

  int bytes() const { return bytes_; }

  // Both are for the point at `column`, in the iteration `first + i`, whose loads go to e<id>[i].
  void fetch(int load, int pass);
  void keep(int load, int pass);

 private:
  /// Among the columns of the block.
  std::string place() const;

  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  ExprWriter& writer_;
  Source& source_;
  std::map<int, int> first_passes_;  // of the loads that are kept
  int bytes_ = 0;
};

}  // namespace graphrun::codegen::cuda
