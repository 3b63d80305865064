#include "ir/lowering.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/limits.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "ir/appending.h"
#include "ir/for_loop.h"
#include "ir/gradient/gradient.h"
#include "ir/gradient/targets.h"
#include "ir/gradient/unrolled_list.h"
#include "ir/legs.h"
#include "ir/ops/op.h"
#include "ir/ops/registry.h"
#include "ir/symbolic/size_values.h"

namespace graphrun::ir {
namespace {

/// Thrown through an op's function when it asks for contents that only a run can give.
struct Question {
  Value value;
  bool asks_for_sizes = false;
};

/// Thrown likewise for a loop that must wait for the next stage.
struct DeferredLoop {};

/// Thrown for what the body of a "for" node cannot hold.
struct UnfitBody {
  const char* reason = "";
};

/// What earlier attempts at the stage have found out about its "for" nodes.
struct LoopFindings {
  bool must_unroll = false;
  std::unordered_set<const Node*> left_to_host;
};

[[noreturn]] void refuse_gradient_through_host() {
  fail_unsupported(
      "a gradient would have to pass an op that the host carries out: a branch or a loop that depends on "
      "data, or an op whose shape does");
}

bool is_straight_line(const Region& region) {
  return std::ranges::all_of(region.nodes,
                             [](const Node& node) { return find_op(node.op)->lower != nullptr; });
}

class StageLowering : public Oracle {
 public:
  StageLowering(const Graph& graph, const std::function<Binding(ValueId)>& binding_of,
                std::span<const Binding> answers, LoweringOptions options, const LoopFindings& findings)
      : graph_(graph),
        binding_of_(binding_of),
        answers_(answers),
        takes_gradients_(options.takes_gradients),
        device_(options.device),
        findings_(findings) {}

  Stage run(const Region& region, const Liveness& liveness, size_t begin) {
    first_node_ = region.nodes.data() + begin;
    for (stage_.end = begin; stage_.end < region.nodes.size(); ++stage_.end) {
      lower_or_end(region.nodes[stage_.end]);
      if (stage_.ending != Stage::Ending::RegionEnd) break;
      answers_ = {};
    }
    if (takes_gradients_) check_no_gradient_is_cut(std::span(region.nodes).subspan(stage_.end));
    Values results;
    for (size_t position = begin; position < stage_.end; ++position) {
      for (const ValueId id : region.nodes[position].outputs) {
        if (liveness.is_needed_from(id, stage_.end)) hand_on(id, results);
      }
    }
    if (question_) {
      results.insert(results.end(), kept_.begin(), kept_.end());
      results.push_back(question_);
    }
    cut_into_legs(builder_, loops_, inputs_, results, stage_);
    append_in_place(stage_, free_rooms_);
    return std::move(stage_);
  }

  Tensor contents_of(Value value) override {
    if (is_folded_at_once(value)) return builder_.fold(value).value();
    const TensorType& type = value.type();
    if (const std::optional<Dims>& elements = sizes_.elements_of(value))
      return Tensor::integers(elements->fixed()).cast(type.dtype).reshaped(type.shape);
    if (answers_given_ == answers_.size()) throw Question{value};
    return contents_of(next_answer());
  }

  Value kept(Value value) override {
    if (is_folded_at_once(value) || value.count() == 0) return value;
    if (answers_given_ < answers_.size()) return reshape(next_answer(), value.dims());
    return kept_.emplace_back(value);
  }

  Dims sizes_of(Value value) override {
    if (builder_.is_constant(value) || value.size() > SizeValues::kMostElements)
      return contents_of(value).to_integers();
    if (const std::optional<Dims>& elements = sizes_.elements_of(value)) return *elements;
    if (answers_given_ == answers_.size()) throw Question{value, true};
    return sizes_of(next_answer());
  }

  std::optional<Dims> sizes_without_a_run(Value value) override { return sizes_.elements_of(value); }

  Values repeat(const Loop& loop, const LoopBody& body) override {
    const Dim turns = loop.turns();
    for (const Value series : loop.series) {
      if (!unify(series.extent(0), turns)) fail_argument("{} does not have {} steps", series.type(), turns);
    }
    const bool is_short = turns.is_static() && turns.fixed() <= kMostUnrolledTurns / loop.weight;
    if (is_short || loop.must_unroll || (takes_gradients_ && traced_body_start_)) return unroll(loop, body);
    if (!takes_gradients_ && turn_depth_ > 0) throw UnfitBody{"its body has a loop"};
    if (!takes_gradients_ && !free_rooms_.empty() && node_ != first_node_) throw DeferredLoop{};
    traced_body_start_ = builder_.instruction_count();
    Values results = trace(builder_, loop, body, loops_);
    traced_body_start_.reset();
    return results;
  }

  const DeviceTraits& device() const override { return device_; }

  Values gradients(Value y, const Values& targets) override {
    // A target that was watched in an earlier stage arrives here as a parameter or a constant.
    if (!std::ranges::all_of(targets, [](Value target) { return is_watched(target) || target.count() == 0; }))
      refuse_gradient_through_host();
    if (traced_body_start_ && std::ranges::min(targets, {}, &Value::id).id < *traced_body_start_)
      throw UnfitBody{"a gradient in its body may reach earlier turns"};
    if (takes_gradients_) fix_sizes_but_turns();
    return ir::gradients(y, targets, loops_);
  }

 private:
  /// What the op itself makes of cheap constants cannot be left to an earlier stage.
  bool is_folded_at_once(Value value) const {
    return builder_.is_cheap_to_fold(value) ||
           (builder_.is_constant(value) && !reads_costly_constant(*node_));
  }

  Value next_answer() {
    const size_t answer = answers_given_++;
    return bind(answers_[answer], {.answer = answer});
  }

  /// Training repeats one shape many times, so its kernels are worth specialising. Lengths of series do vary.
  void fix_sizes_but_turns() const {
    for (const Value input : inputs_) {
      for (const Dim& extent : input.dims()) {
        if (std::ranges::count(loops_, extent, &TracedLoop::turns) == 0) extent.fixed();
      }
    }
  }

  /// Failing here, rather than at the gradient's own stage, lets the planner try again with exact sizes.
  void check_no_gradient_is_cut(std::span<const Node> later_nodes) const {
    std::set<ValueId> targets;
    for (const Node& node : later_nodes) find_targets(node, targets);
    for (const ValueId id : targets) {
      if (values_.contains(id) && is_watched(values_.at(id))) refuse_gradient_through_host();
    }
  }

  void lower_or_end(const Node& node) {
    try {
      if (!try_lower(node)) stage_.ending = Stage::Ending::HostOp;
    } catch (const Question& question) {
      end_with_question(node, question);
    } catch (const DeferredLoop&) {
      stage_.ending = Stage::Ending::BeforeLoop;
    } catch (Replan& replan) {
      replan.culprit = describe(node);
      throw;
    }
  }

  void hand_on(ValueId id, Values& results) {
    if (lists_.contains(id))
      fail_unsupported("beside a gradient, a list cannot be in a loop or a branch that depends on data");
    const Value value = values_.at(id);
    // Answers are numbered, so what was constant for the asking node must be so when it is lowered again.
    if (question_ ? builder_.is_cheap_to_fold(value) : builder_.is_worth_folding(value)) {
      stage_.constants.emplace_back(id, builder_.fold(value));
    } else if (const std::optional<Dims>& elements = sizes_.elements_of(value);
               elements && stage_.ending != Stage::Ending::RegionEnd) {
      stage_.sizes.push_back({id, value.type(), *elements});
    } else {
      stage_.outputs.push_back(id);
      results.push_back(value);
    }
  }

  void end_with_question(const Node& node, const Question& question) {
    if (reads_costly_constant(node)) {
      stage_.ending = Stage::Ending::NeedsInputs;
      return;
    }
    // Binding an input serves later nodes too, but would renumber the answers already given.
    for (const ValueId id : values_read(node)) {
      if (answers_given_ == 0 && values_.contains(id) && values_.at(id) == question.value) stage_.needed = id;
    }
    stage_.ending = stage_.needed != kNoValue ? Stage::Ending::NeedsValue : Stage::Ending::NeedsAnswer;
    stage_.asks_for_sizes = question.asks_for_sizes;
    if (stage_.needed == kNoValue) question_ = question.value;
  }

  /// From an earlier node of this stage.
  bool reads_costly_constant(const Node& node) const {
    return &node != first_node_ && std::ranges::any_of(values_read(node), [&](ValueId id) {
      const auto found = values_.find(id);
      return found != values_.end() && builder_.is_constant(found->second) &&
             !builder_.is_cheap_to_fold(found->second);
    });
  }

  /// One that the host has.
  bool is_list(ValueId id) const {
    return !values_.contains(id) && !lists_.contains(id) && graph_.values[id].kind == ValueKind::Computed &&
           binding_of_(id).is_list;
  }

  Value value_of(ValueId id) {
    if (id == kNoValue) return {};
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    const Binding binding = lists_.contains(id) ? Binding{.is_list = true} : binding_of_(id);
    if (binding.is_list) fail_argument("an input is a list, not a tensor");
    builder_.set_origin(graph_.values[id].name);
    return values_[id] = bind(binding, {id});
  }

  Value bind(const Binding& binding, Stage::Input input) {
    if (binding.elements) return tensor_of_sizes(builder_, binding.type, *binding.elements);
    if (binding.constant) return builder_.constant(*binding.constant);
    stage_.inputs.push_back(input);
    Dims dims = binding.dims();
    if (!binding.room) return inputs_.emplace_back(builder_.parameter(binding.type.dtype, dims));
    const auto& [axis, capacity, is_free] = *binding.room;
    const Dim length = std::exchange(dims[axis], capacity);
    if (is_free) free_rooms_.push_back({std::ssize(stage_.inputs) - 1, axis, length});
    return slice_axis(inputs_.emplace_back(builder_.parameter(binding.type.dtype, dims)), axis, 0, length);
  }

  /// False if the host must carry the node out.
  bool try_lower(const Node& node) {
    node_ = &node;
    answers_given_ = 0;
    kept_.clear();
    return try_inline(node);
  }

  bool try_inline(const Node& node) {
    const OpDefinition& op = *find_op(node.op);
    if (op.control == Control::If) return try_inline_branch(node);
    if (op.control == Control::For) return try_lower_loop(node);
    if (op.lower != nullptr) {
      lower_op(node);
      return true;
    }
    if (!takes_gradients_ || std::ranges::any_of(values_read(node), [&](ValueId id) { return is_list(id); }))
      return false;
    return op.control == Control::While ? try_unroll_loop(node) : try_unrolled_list_op(node, op.control);
  }

  /// Lowers the region on these arguments.
  std::optional<std::vector<TensorOrList>> try_call(const Region& region,
                                                    std::span<const TensorOrList> arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) define(region.parameters[i], arguments[i]);
    if (!std::ranges::all_of(region.nodes, [&](const Node& node) { return try_inline(node); }))
      return std::nullopt;
    return tensors_or_lists(region.results);
  }

  /// If it gives up, what it has built is dead code.
  bool try_unroll_loop(const Node& node) {
    std::optional state = tensors_or_lists(node.inputs);
    for (int64_t turn = 0; state && turn <= limits::kTimeSteps; ++turn) {
      check_cancelled();
      const std::optional tested = try_call(node.regions[0], *state);
      const Value* goes_on = tested ? std::get_if<Value>(&tested->front()) : nullptr;
      if (goes_on == nullptr || goes_on->size() != 1 || !builder_.is_cheap_to_fold(*goes_on)) return false;
      if (!contents_of(*goes_on).at(0).as<bool>()) {
        for (size_t i = 0; i < node.outputs.size(); ++i) define(node.outputs[i], (*state)[i]);
        return true;
      }
      state = try_call(node.regions[1], *state);
    }
    return false;
  }

  bool try_unrolled_list_op(const Node& node, Control op) {
    UnrolledList list;
    Values inputs;
    for (TensorOrList& input : tensors_or_lists(node.inputs)) {
      const bool is_the_list = inputs.empty() && op != Control::ListCreate;
      if (std::holds_alternative<UnrolledList>(input) != is_the_list) return false;
      if (is_the_list) list = std::get<UnrolledList>(std::move(input));
      inputs.push_back(is_the_list ? Value{} : std::get<Value>(input));
    }
    std::optional<TensorOrList> result = lower_list_op(op, builder_, std::move(list), std::move(inputs));
    if (result) define(node.outputs.at(0), std::move(*result));
    return result.has_value();
  }

  std::vector<TensorOrList> tensors_or_lists(std::span<const ValueId> ids) {
    std::vector<TensorOrList> found;
    for (const ValueId id : ids)
      found.push_back(lists_.contains(id) ? TensorOrList(lists_.at(id)) : value_of(id));
    return found;
  }

  void define(ValueId id, TensorOrList given) {
    if (const Value* tensor = std::get_if<Value>(&given)) {
      // A counter would otherwise become a chain too long to fold.
      const bool is_counter = tensor->count() == 1 && builder_.is_cheap_to_fold(*tensor);
      values_[id] = is_counter ? builder_.constant(builder_.fold(*tensor).value()) : *tensor;
    } else {
      lists_[id] = std::get<UnrolledList>(std::move(given));
    }
  }

  bool reads_a_list(const Node& node) const {
    return std::ranges::any_of(values_read(node),
                               [&](ValueId id) { return is_list(id) || lists_.contains(id); });
  }

  bool try_lower_loop(const Node& node) {
    if (findings_.left_to_host.contains(&node) || reads_a_list(node)) return false;
    try {
      Values inputs;
      for (const ValueId id : node.inputs) inputs.push_back(value_of(id));
      const Values outputs =
          lower_for_loop(node, OpContext(node, builder_, std::move(inputs), *this), findings_.must_unroll,
                         [&](const Values& arguments) { return lower_turn(node, arguments); });
      for (size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
    } catch (Error& error) {
      error.add_context(describe(node));
      throw;
    }
    return true;
  }

  Values lower_turn(const Node& loop, const Values& arguments) {
    const Region& body = loop.regions[0];
    ++turn_depth_;
    try {
      if (!try_call(body, std::vector<TensorOrList>(arguments.begin(), arguments.end())))
        throw HostLoop{&loop, "it drives a node in the body"};
    } catch (const Question&) {
      throw HostLoop{&loop, "a shape in its body depends on data"};
    } catch (const UnfitBody& unfit) {
      throw HostLoop{&loop, unfit.reason};
    }
    --turn_depth_;
    Values results;
    for (const ValueId id : body.results) results.push_back(value_of(id));
    return results;
  }

  bool try_inline_branch(const Node& node) {
    if (reads_a_list(node)) return false;
    const Value condition = value_of(node.inputs[0]);
    if (!builder_.is_cheap_to_fold(condition) && !sizes_.elements_of(condition)) return false;
    if (condition.size() != 1) return false;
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
      OpContext context(node, builder_, std::move(inputs), *this);
      const Outputs outputs = find_op(node.op)->lower(context);
      if (outputs.size() < node.outputs.size()) {
        fail_argument("it has {} outputs, but the op gives {}", node.outputs.size(), outputs.size());
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) values_[node.outputs[i]] = sizes_.folded(outputs[i]);
    } catch (Error& error) {
      error.add_context(describe(node));
      throw;
    }
  }

  const Graph& graph_;
  const std::function<Binding(ValueId)>& binding_of_;
  std::span<const Binding> answers_;
  const bool takes_gradients_;
  const DeviceTraits device_;
  const LoopFindings& findings_;
  const Node* first_node_ = nullptr;
  const Node* node_ = nullptr;  // of the region, being lowered
  size_t answers_given_ = 0;
  Builder builder_;
  Values inputs_;  // the parameter of each of the stage's
  std::unordered_map<ValueId, Value> values_;
  std::unordered_map<ValueId, UnrolledList> lists_;
  SizeValues sizes_;
  std::vector<FreeRoom> free_rooms_;
  Value question_;
  Values kept_;  // by the node, since its last answer
  TracedLoops loops_;
  std::optional<Id> traced_body_start_;  // while one is being built
  int turn_depth_ = 0;                   // of the "for" nodes whose bodies are being lowered
  Stage stage_;
};

}  // namespace

Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Binding> answers,
                  LoweringOptions options) {
  // A loop's body is lowered on trial, and leaves its parameters behind if that fails.
  LoopFindings findings;
  while (true) {
    try {
      return StageLowering(graph, binding_of, answers, options, findings).run(region, liveness, begin);
    } catch (const HostLoop& loop) {
      // No gradient passes through the host, and counters are constants in a loop that is written out.
      if (options.takes_gradients && !std::exchange(findings.must_unroll, true)) {
        log_debug("loops are unrolled for {}, because {}", describe(*loop.node), loop.reason);
        continue;
      }
      log_debug("the host drives {}, because {}", describe(*loop.node), loop.reason);
      findings.left_to_host.insert(loop.node);
    }
  }
}

}  // namespace graphrun::ir
