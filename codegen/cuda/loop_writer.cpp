#include "codegen/cuda/loop_writer.h"

#include <algorithm>

namespace graphrun::codegen::cuda {

LoopWriter::LoopWriter(const LoopRows& rows, bool is_backward)
    : rows_(rows), writer_(rows.kernel, {}, source_), is_backward_(is_backward) {
  writer_.approximate_sigmoid();
  std::vector<bool> follows_load;
  for (const Expr& expr : rows.kernel.exprs) {
    const bool follows = std::ranges::any_of(inputs_of(expr), [&](int input) { return follows_load[input]; });
    const bool is_load = expr.kind == Expr::Kind::Load;
    is_fetched_early_.push_back(is_load && !follows && !rows.values[expr.buffer].is_passed_on());
    follows_load.push_back(follows || is_load || expr.kind == Expr::Kind::Head);
  }
}

void LoopWriter::for_each_phase(const std::function<void(const Phase&, size_t)>& visit) const {
  for (size_t number = 0; number < rows_.phases.size(); ++number) visit(rows_.phases[number], number);
}

void LoopWriter::for_each_buffer(const std::function<void(int)>& visit) const {
  for (int buffer = 0; buffer < std::ssize(rows_.values); ++buffer) visit(buffer);
}

std::optional<int> LoopWriter::counterpart(int state, Role role) const {
  const auto found = std::ranges::find_if(rows_.values, [&](const LoopValue& value) {
    return value.role == role && value.number == rows_.values[state].number;
  });
  return found == rows_.values.end() ? std::nullopt
                                     : std::optional(static_cast<int>(found - rows_.values.begin()));
}

bool LoopWriter::lies_in_runs(const LoopRows::Product& product, int64_t run) const {
  return rows_.kernel.buffers[product.weights].is_constant && product.term_stride == 1 &&
         product.depth % run == 0 && product.column_stride % run == 0 && product.start % run == 0;
}

void LoopWriter::declare_whole_buffers() {
  for_each_buffer([&](int buffer) {
    const Role role = rows_.values[buffer].role;
    if (role == Role::Series) source_.line("const {0}* const whole{1} = b{1};", dtype_of(buffer), buffer);
    if (role == Role::Output) source_.line("{0}* const whole{1} = b{1};", dtype_of(buffer), buffer);
  });
}

void LoopWriter::point_at_turn(Role role, const std::string& turn) {
  for_each_buffer([&](int buffer) {
    if (rows_.values[buffer].role != role) return;
    source_.line("auto* const b{0} = whole{0} + ({1}) * (i64){2};", buffer,
                 is_backward_ ? format("n - 1 - {}", turn) : turn, writer_.size(rows_.values[buffer].size));
  });
}

std::vector<int> LoopWriter::early_loads(const Phase& phase, bool is_first) const {
  std::vector<int> loads;
  for (int id = phase.begin; id < phase.end; ++id) {
    if (is_fetched_early_[id] &&
        (is_first || rows_.values[rows_.kernel.exprs[id].buffer].role == Role::Series))
      loads.push_back(id);
  }
  return loads;
}

void LoopWriter::point_at_early_turn(bool is_first) {
  point_at_turn(Role::Series, is_first ? "0" : "min(turn + 1, (u32)n - 1)");
}

}  // namespace graphrun::codegen::cuda
