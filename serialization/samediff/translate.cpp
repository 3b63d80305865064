#include "serialization/samediff/translate.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/error.h"
#include "serialization/samediff/dataflow.h"
#include "serialization/samediff/lists.h"
#include "serialization/samediff/op_call.h"
#include "serialization/samediff/predictions.h"

namespace graphrun::samediff {
namespace {

/// Emits each node in the outermost region where its guard holds.
class SourceTranslator {
 public:
  explicit SourceTranslator(SourceGraph source)
      : source_(std::move(source)),
        flow_(analyze_dataflow(source_)),
        is_list_(thread_lists(source_, flow_)),
        values_(source_.variables.size()),
        last_search_(source_.nodes.size()),
        // A node is visited once for each region around it, and again for each merge that shares it.
        visits_left_(256 * (std::ssize(source_.nodes) + 1)) {}

  Graph run(std::string_view container) {
    keep_only_waits_for_asserts();
    VariableIds unconditional;
    for (VariableId id = 0; id < std::ssize(source_.variables); ++id) {
      declare(id);
      if (flow_.guards[id].empty()) unconditional.push_back(id);
    }
    emit_needed(unconditional);

    const bool declared = !source_.outputs.empty();
    for (const VariableId id : declared ? source_.outputs : find_predictions(source_, flow_, is_list_)) {
      const std::string& name = source_.variables[id].name;
      if (!name.empty() && flow_.guards[id].empty() && !is_list_[id])
        g_.output(name, g_.find(name).value_or(value(id).var));
    }
    g_.add_note(format("SameDiff graph ({})", container));
    return g_.finish();
  }

 private:
  /// Guards have absorbed the rest of what control dependencies mean.
  void keep_only_waits_for_asserts() {
    std::vector<bool> asserts(source_.variables.size());
    const auto follows_assert = [&](VariableId id) -> bool { return asserts[id]; };
    for (SourceNode& node : source_.nodes) {
      std::erase_if(node.waits_for, [&](VariableId id) { return !asserts[id] || is_list_[id]; });
      if (node.op != "Assert" && node.waits_for.empty() && std::ranges::none_of(node.inputs, follows_assert))
        continue;
      for (const VariableId id : node.outputs) asserts[id] = true;
    }
  }

  void declare(VariableId id) {
    SourceVariable& variable = source_.variables[id];
    if (variable.kind == ValueKind::Computed || !variable.problem.empty()) return;
    if (variable.kind == ValueKind::Placeholder) {
      std::optional<Shape> shape = variable.shape;
      if (shape) std::ranges::replace_if(*shape, [](int64_t extent) { return extent < 0; }, kUnknownDim);
      values_[id] = {g_.placeholder(variable.name, variable.dtype, shape), variable.dtype};
      ValueInfo& info = g_.info(values_[id].var);
      info.shape_is_hint = true;  // SameDiff does not enforce it, and published models rely on that
      if (variable.data) info.data = variable.data->cast(variable.dtype);
      return;
    }
    // Some SDNB writers drop empty arrays.
    if (!variable.data && variable.shape && contains(*variable.shape, 0)) {
      variable.data = Tensor::uninitialized({variable.dtype, *variable.shape});
    }
    if (!variable.data) {
      variable.problem =
          format("variable {}, which has no value in this file (is a shard missing?)", quote(variable.name));
      return;
    }
    const Var var = variable.kind == ValueKind::Variable
                        ? g_.variable(variable.name, *variable.data)
                        : g_.name(variable.name, g_.constant(*variable.data));
    values_[id] = {var, variable.data->dtype(), &variable};
  }

  Operand value(VariableId id) {
    if (values_[id].var) return values_[id];
    const SourceVariable& variable = source_.variables[id];
    const std::string what =
        variable.problem.empty()
            ? format("variable {}, which is not computed where it is used", quote(variable.name))
            : variable.problem;
    return {g_.unsupported(what, 1, {})[0], variable.dtype, &variable};
  }

  void bind(VariableId id, const Operand& operand) {
    values_[id] = operand;
    bound_.push_back(id);
  }

  /// Emits what `targets` need, as far as it belongs in the current region. The rest is inside the merges and
  /// loops among those nodes, which come back here for their own regions.
  void emit_needed(VariableIds targets) {
    ++search_;
    std::vector<int32_t> here;
    while (!targets.empty()) {
      const VariableId id = targets.back();
      targets.pop_back();
      const int32_t index = flow_.producers[id];
      if (values_[id].var || index == kNone || std::exchange(last_search_[index], search_) == search_)
        continue;
      if (--visits_left_ < 0) fail_file("its conditionals share too many nodes to be told apart");
      const SourceNode& node = source_.nodes[index];
      if (implies(assumed_, flow_.node_guards[index])) here.push_back(index);
      targets.insert(targets.end(), node.inputs.begin(),
                     is_plumbing(node) ? node.inputs.begin() + 1 : node.inputs.end());
      targets.insert(targets.end(), node.waits_for.begin(), node.waits_for.end());
    }
    std::ranges::sort(here);
    for (const int32_t index : here) emit(source_.nodes[index]);
  }

  /// Calls `body` with more assumed, and then forgets the values that it made.
  Vars within(const Guard& conditions, const std::function<Vars()>& body) {
    const Guard outer = std::exchange(assumed_, united(assumed_, conditions));
    const size_t outer_count = bound_.size();
    Vars results = body();
    for (; bound_.size() > outer_count; bound_.pop_back()) values_[bound_.back()] = {};
    assumed_ = outer;
    return results;
  }

  Var computed_as(VariableId id, const Operand& like) {
    emit_needed({id});
    return is_list_[id] ? value(id).var : converted(value(id), like.dtype);
  }

  std::vector<Operand> emit_merge(const SourceNode& merge) {
    Operand result{
        .dtype = promote(source_.variables[merge.inputs[0]].dtype, source_.variables[merge.inputs[1]].dtype)};
    const auto branch = [&](size_t input, Condition::Kind kind) {
      return within({{merge.inputs[2], kind}},
                    [&] { return Vars{computed_as(merge.inputs[input], result)}; });
    };
    result.var = g_.if_else(
        converted(value(merge.inputs[2]), DType::Bool), [&] { return branch(0, Condition::Kind::IsTrue); },
        [&] { return branch(1, Condition::Kind::IsFalse); })[0];
    return {result};
  }

  std::vector<Operand> emit_loop(const SourceNode& loop) {
    const std::vector<LoopVariable> variables = loop_variables(loop);
    const VariableId predicate = loop.inputs[0];
    std::vector<Operand> results;
    Vars initial;
    for (const LoopVariable& variable : variables) {
      results.push_back(
          {.dtype = promote(value(variable.initial).dtype, source_.variables[variable.next].dtype)});
      initial.push_back(computed_as(variable.initial, results.back()));
    }
    const auto bind_state = [&](const Vars& state) {
      for (size_t k = 0; k < state.size(); ++k) bind(variables[k].state, {state[k], results[k].dtype});
    };
    const Guard testing{{variables[0].state, Condition::Kind::InLoop}};
    const auto test = [&](const Vars& state) {
      return within(testing, [&] {
        bind_state(state);
        return Vars{computed_as(predicate, {.dtype = DType::Bool})};
      })[0];
    };
    const auto step = [&](const Vars& state) {
      return within(united(testing, {{flow_.originals[predicate], Condition::Kind::IsTrue}}), [&] {
        bind_state(state);
        Vars next;
        for (size_t k = 0; k < state.size(); ++k) next.push_back(computed_as(variables[k].next, results[k]));
        return next;
      });
    };
    g_.set_node_name(loop.name);
    for (size_t k = 0; const Var final_value : g_.while_loop(initial, test, step))
      results[k++].var = final_value;
    return results;
  }

  /// The node's inputs are passed on, so that unsupported nodes before it are reported with it.
  std::vector<Operand> emit_unsupported(const SourceNode& node, std::string what) {
    Vars inputs;
    for (const VariableId id : node.inputs) inputs.push_back(value(id).var);
    std::vector<Operand> results;
    for (const Var output : g_.unsupported(std::move(what), node.outputs.size(), inputs)) {
      results.push_back({output, source_.variables[node.outputs[results.size()]].dtype});
    }
    return results;
  }

  std::vector<Operand> emit_op(const SourceNode& node) {
    const std::string op = "SameDiff op " + quote(node.op);
    const OpTranslation* translation = find_translation(node.role, node.op);
    if (translation == nullptr) return emit_unsupported(node, op);
    std::vector<Operand> inputs;
    for (const VariableId id : node.inputs) {
      const SourceVariable& variable = source_.variables[id];
      const bool is_message = node.op == "Assert" && !variable.text.empty();
      inputs.push_back(is_message ? Operand{.fixed = &variable} : value(id));
    }
    std::vector<DType> declared;
    for (const VariableId id : node.outputs) declared.push_back(source_.variables[id].dtype);
    OpCall call(g_, node, std::move(inputs), std::move(declared), translation->operand_count);
    try {
      const Vars results = translation->translate(call);
      if (node.outputs.empty() || !is_list_[node.outputs[0]]) return call.finish(results);
      return std::vector<Operand>(node.outputs.size(), {results[0]});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::InvalidArgument) throw;
      return emit_unsupported(node, format("{} where {}", op, error.what()));
    }
  }

  std::vector<Operand> emit_results(const SourceNode& node) {
    if (!node.problem.empty()) return emit_unsupported(node, node.problem);
    if (is_plumbing(node)) return std::vector<Operand>(node.outputs.size(), value(node.inputs[0]));
    if (node.role == Role::Merge) return emit_merge(node);
    if (node.role == Role::Loop) return emit_loop(node);
    return emit_op(node);
  }

  /// An assertion that always holds, so that whatever needs `result` needs the others too.
  Var after(const VariableIds& others, Var result) {
    Vars inputs{g_.constant(Tensor::scalar(DType::Bool, true)), result};
    for (const VariableId id : others) inputs.push_back(value(id).var);
    return g_.op("assert", inputs);
  }

  void emit(const SourceNode& node) {
    g_.set_node_name(node.name);
    std::vector<Operand> results = emit_results(node);
    const bool has_own_values = !is_plumbing(node) || node.role == Role::Forward;
    for (size_t k = 0; k < results.size(); ++k) {
      const VariableId id = node.outputs[k];
      const SourceVariable& variable = source_.variables[id];
      Var& var = results[k].var;
      if (!variable.problem.empty()) var = g_.unsupported(variable.problem, 1, {var})[0];
      if (!is_list_[id]) {
        if (!node.waits_for.empty()) var = after(node.waits_for, var);
        if (has_own_values && !g_.find(variable.name)) var = g_.name(variable.name, var);
      }
      bind(id, results[k]);
    }
  }

  SourceGraph source_;
  Dataflow flow_;
  std::vector<bool> is_list_;
  GraphBuilder g_;

  Guard assumed_;                // what holds in the current region
  std::vector<Operand> values_;  // by variable; those that the current region can see
  VariableIds bound_;            // the computed ones among those, in order

  std::vector<int64_t> last_search_;  // by node
  int64_t search_ = 0;
  int64_t visits_left_;
};

}  // namespace

Graph translate(SourceGraph source, std::string_view container) {
  return SourceTranslator(std::move(source)).run(container);
}

}  // namespace graphrun::samediff
