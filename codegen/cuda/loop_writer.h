// What the kernels that run all turns of a loop have in common.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/cuda/expressions.h"
#include "codegen/loop_rows.h"

namespace graphrun::codegen::cuda {

/// The scalar n counts the turns. Within one, b0, b1, ... stand for its own parts of the buffers.
class LoopWriter {
 protected:
  using Phase = LoopRows::Phase;
  using Role = LoopValue::Role;

  LoopWriter(const LoopRows& rows, bool is_backward);

  void for_each_phase(const std::function<void(const Phase&, size_t)>& visit) const;
  void for_each_buffer(const std::function<void(int)>& visit) const;
  DType dtype_of(int buffer) const { return rows_.kernel.buffers[buffer].dtype; }

  /// The buffer that has this role for the same state, if any step touches that.
  std::optional<int> counterpart(int state, Role role) const;

  /// Whether its weights can be loaded so many terms at a time.
  bool lies_in_runs(const LoopRows::Product& product, int64_t run) const;

  /// Of the series and the outputs, for point_at_turn().
  void declare_whole_buffers();
  void point_at_turn(Role role, const std::string& turn);

  /// A turn is shorter than memory takes to answer, so each fetches what the next will read. These are the
  /// loads to make before the first turn, or else within a turn.
  std::vector<int> early_loads(const Phase& phase, bool is_first) const;
  void point_at_early_turn(bool is_first);

  const LoopRows& rows_;
  Source source_;
  ExprWriter writer_;

 private:
  const bool is_backward_;
  std::vector<bool> is_fetched_early_;  // of each expression
};

}  // namespace graphrun::codegen::cuda
