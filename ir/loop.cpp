#include "ir/loop.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/movement.h"
#include "ir/passes/constants.h"

namespace graphrun::ir {
namespace {

class LoopOutliner {
 public:
  LoopOutliner(const Function& function, int64_t first, int64_t count)
      : function_(function),
        first_(first),
        count_(count),
        varies_(function.size()),
        inside_(function.size()) {
    for (Id id = 0; id < function.size(); ++id) {
      varies_[id] = is_turn_parameter(function[id]) ||
                    std::ranges::any_of(function[id].operands, [&](Id operand) { return varies_[operand]; });
    }
  }

  OutlinedLoop run(size_t staying) {
    kept_.assign(function_.results.begin(), function_.results.begin() + static_cast<ptrdiff_t>(staying));
    const Values parameters = declare_parameters(body_, function_, first_, first_ + count_);
    const std::vector<bool> is_copied = find_copied(staying);
    for (Id id = 0; id < function_.size(); ++id) {
      if (!is_copied[id]) continue;
      const Instruction& instruction = function_[id];
      if (is_turn_parameter(instruction)) {
        inside_[id] = parameters[instruction.settings.index - first_];
        continue;
      }
      Values operands;
      for (const Id operand : instruction.operands) operands.push_back(inside(operand));
      inside_[id] = body_.copy(instruction, operands);
    }
    Values results;
    for (size_t i = staying; i < function_.results.size(); ++i)
      results.push_back(inside(function_.results[i]));
    return {before(), body_.finish(results)};
  }

 private:
  bool is_turn_parameter(const Instruction& instruction) const {
    return instruction.primitive == Primitive::Parameter && instruction.settings.index >= first_ &&
           instruction.settings.index < first_ + count_;
  }

  /// What varies, and beneath it what is free to have again: constants, which the body's kernels may then
  /// pack, and views.
  std::vector<bool> find_copied(size_t staying) const {
    const std::vector<bool> is_constant = find_constants(function_);
    std::vector<bool> is_read = varies_;
    for (size_t i = staying; i < function_.results.size(); ++i) is_read[function_.results[i]] = true;
    std::vector<bool> is_copied(function_.size());
    for (Id id = function_.size() - 1; id >= 0; --id) {
      const Instruction& instruction = function_[id];
      const bool is_free = is_constant[id] || instruction.primitive == Primitive::Broadcast ||
                           instruction.primitive == Primitive::Size || instruction.constant;
      is_copied[id] = varies_[id] || (is_read[id] && is_free);
      for (const Id operand : instruction.operands) is_read[operand] = is_read[operand] || is_copied[id];
    }
    return is_copied;
  }

  Value inside(Id id) {
    if (inside_[id]) return inside_[id];
    kept_.push_back(id);
    return inside_[id] = body_.parameter(function_[id].type.dtype, function_[id].dims());
  }

  Function before() const {
    Function outside{function_.parameters};
    outside.parameters.erase(outside.parameters.begin() + first_,
                             outside.parameters.begin() + first_ + count_);
    std::vector<Id> renamed(function_.size());
    for (Id id = 0; id < function_.size(); ++id) {
      if (varies_[id]) continue;
      renamed[id] = outside.size();
      Instruction& copy = outside.instructions.emplace_back(function_[id]);
      for (Id& operand : copy.operands) operand = renamed[operand];
      if (copy.primitive == Primitive::Parameter && copy.settings.index >= first_)
        copy.settings.index -= count_;
    }
    for (const Id id : kept_) outside.results.push_back(renamed[id]);
    return remove_dead_code(std::move(outside));
  }

  const Function& function_;
  const int64_t first_;
  const int64_t count_;
  std::vector<bool> varies_;
  Builder body_;
  Values inside_;
  std::vector<Id> kept_;
};

}  // namespace

Values unroll(const Loop& loop, const LoopBody& body) {
  const int64_t turns = loop.turns().fixed();
  if (turns > limits::kTimeSteps)
    fail_unsupported("{} time steps are over the limit of {} for an unrolled loop", turns,
                     limits::kTimeSteps);
  Values state = loop.state;
  std::vector<Values> outputs;
  // Without a turn, one on zeros tells the outputs' types.
  for (int64_t turn = 0; turn < std::max<int64_t>(turns, 1); ++turn) {
    Values parts;
    for (const Value series : loop.series) {
      const int64_t position = loop.is_backward ? turns - 1 - turn : turn;
      parts.push_back(turns == 0 ? series.builder->full(series.dtype(), series.dims().from(1), 0)
                                 : squeeze(slice_axis(series, 0, position, 1), {0}));
    }
    const Values results = body(parts, state);
    outputs.resize(results.size() - state.size());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results[state.size() + i]);
    if (turns > 0) state.assign(results.begin(), results.begin() + std::ssize(state));
  }
  for (Values& pieces : outputs) {
    if (loop.is_backward) std::ranges::reverse(pieces);
    state.push_back(slice_axis(stack(pieces, 0), 0, 0, turns));
  }
  return state;
}

OutlinedLoop outline_loop(const Function& function, size_t staying, int64_t first, int64_t count) {
  return LoopOutliner(function, first, count).run(staying);
}

}  // namespace graphrun::ir
