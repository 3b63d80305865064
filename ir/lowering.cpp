#include "ir/lowering.h"

#include <algorithm>
#include <unordered_map>

#include "ir/ops/op.h"
#include "ir/ops/registry.h"

namespace graphrun::ir {
namespace {

/// Thrown through an op's function when it asks for contents that only a run can give.
struct Question {
  Value value;
};

bool is_straight_line(const Region& region) {
  return std::ranges::all_of(region.nodes,
                             [](const Node& node) { return find_op(node.op)->lower != nullptr; });
}

class StageLowering {
 public:
  StageLowering(const Graph& graph, const std::function<Binding(ValueId)>& binding_of,
                std::span<const Tensor> answers)
      : graph_(graph), binding_of_(binding_of), answers_(answers) {}

  Stage run(const Region& region, const Liveness& liveness, size_t begin) {
    first_node_ = region.nodes.data() + begin;
    std::optional<Value> question;
    for (stage_.end = begin; stage_.end < region.nodes.size(); ++stage_.end) {
      const Node& node = region.nodes[stage_.end];
      try {
        if (!try_lower(node)) stage_.ending = Stage::Ending::HostOp;
      } catch (const Question& asked) {
        end_with_question(node, asked.value, question);
      }
      if (stage_.ending != Stage::Ending::RegionEnd) break;
      answers_ = {};
    }

    Values results;
    for (size_t position = begin; position < stage_.end; ++position) {
      for (const ValueId id : region.nodes[position].outputs) {
        if (!liveness.is_needed_from(id, stage_.end)) continue;
        const Value value = values_.at(id);
        // Answers are numbered, so what was constant for the asking node must be so when it is lowered again.
        if (question ? builder_.is_cheap_to_fold(value) : builder_.is_worth_folding(value)) {
          stage_.constants.emplace_back(id, builder_.fold(value));
        } else {
          stage_.outputs.push_back(id);
          results.push_back(value);
        }
      }
    }
    if (question) results.push_back(*question);
    stage_.function = builder_.finish(results);
    return std::move(stage_);
  }

 private:
  void end_with_question(const Node& node, Value asked, std::optional<Value>& question) {
    if (reads_costly_constant(node)) {
      stage_.ending = Stage::Ending::NeedsInputs;
      return;
    }
    // Binding an input serves later nodes too, but would renumber the answers already given.
    for (const ValueId id : values_read(node)) {
      if (answers_given_ == 0 && values_.contains(id) && values_.at(id) == asked) stage_.needed = id;
    }
    stage_.ending = stage_.needed != kNoValue ? Stage::Ending::NeedsValue : Stage::Ending::NeedsAnswer;
    if (stage_.needed == kNoValue) question = asked;
  }

  /// From an earlier node of this stage.
  bool reads_costly_constant(const Node& node) const {
    return &node != first_node_ && std::ranges::any_of(values_read(node), [&](ValueId id) {
      const auto found = values_.find(id);
      return found != values_.end() && builder_.is_constant(found->second) &&
             !builder_.is_cheap_to_fold(found->second);
    });
  }

  bool is_list(ValueId id) const {
    return !values_.contains(id) && graph_.values[id].kind == ValueKind::Computed && binding_of_(id).is_list;
  }

  Value value_of(ValueId id) {
    if (id == kNoValue) return {};
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    const Binding binding = binding_of_(id);
    if (binding.is_list) fail_argument("an input is a list, not a tensor");
    builder_.set_origin(graph_.values[id].name);
    if (!binding.constant) stage_.inputs.push_back(id);
    return values_[id] =
               binding.constant ? builder_.constant(*binding.constant) : builder_.parameter(binding.type);
  }

  Tensor contents_of(Value value) {
    // What the op itself makes of cheap constants cannot be left to an earlier stage.
    if (builder_.is_cheap_to_fold(value) || (builder_.is_constant(value) && !reads_costly_constant(*node_)))
      return builder_.fold(value).value();
    if (answers_given_ == answers_.size()) throw Question{value};
    return answers_[answers_given_++];
  }

  /// False if the host must carry the node out.
  bool try_lower(const Node& node) {
    node_ = &node;
    answers_given_ = 0;
    const OpDefinition& op = *find_op(node.op);
    if (op.control == Control::If) return try_inline_branch(node);
    if (op.lower == nullptr) return false;
    lower_op(node);
    return true;
  }

  bool try_inline_branch(const Node& node) {
    if (std::ranges::any_of(values_read(node), [&](ValueId id) { return is_list(id); })) return false;
    const Value condition = value_of(node.inputs[0]);
    if (!builder_.is_cheap_to_fold(condition) || condition.size() != 1) return false;
    const Region& branch = node.regions[contents_of(condition).at(0).as<bool>() ? 0 : 1];
    if (!is_straight_line(branch)) return false;
    for (const Node& inner : branch.nodes) lower_op(inner);
    for (size_t i = 0; i < node.outputs.size(); ++i) values_[node.outputs[i]] = value_of(branch.results[i]);
    return true;
  }

  void lower_op(const Node& node) {
    try {
      Values inputs;
      for (const ValueId id : node.inputs) inputs.push_back(value_of(id));
      const ValueId first = node.outputs.empty() ? kNoValue : node.outputs[0];
      builder_.set_origin(node.name.empty() && first != kNoValue ? graph_.values[first].name : node.name);
      OpContext context(node, builder_, std::move(inputs), [&](Value value) { return contents_of(value); });
      const Outputs outputs = find_op(node.op)->lower(context);
      if (outputs.size() < node.outputs.size()) {
        fail_argument("it has {} outputs, but the op gives {}", node.outputs.size(), outputs.size());
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
    } catch (Error& error) {
      error.add_context(describe(node));
      throw;
    }
  }

  const Graph& graph_;
  const std::function<Binding(ValueId)>& binding_of_;
  std::span<const Tensor> answers_;
  const Node* first_node_ = nullptr;
  const Node* node_ = nullptr;  // of the region, being lowered
  size_t answers_given_ = 0;
  Builder builder_;
  std::unordered_map<ValueId, Value> values_;
  Stage stage_;
};

}  // namespace

Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Tensor> answers) {
  return StageLowering(graph, binding_of, answers).run(region, liveness, begin);
}

}  // namespace graphrun::ir
