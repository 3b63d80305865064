#include "ir/lowering.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/limits.h"
#include "graph/log.h"
#include "graph/run_control.h"
#include "ir/appending.h"
#include "ir/for_loop.h"
#include "ir/gradient/unrolled_list.h"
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

/// Thrown likewise for a loop that the runtime is to repeat. Its body has been built on parameters of its
/// own.
struct LoopRequest {
  Loop loop;
  int64_t first_parameter = 0;
  Values results;
};

bool is_straight_line(const Region& region) {
  return std::ranges::all_of(region.nodes,
                             [](const Node& node) { return find_op(node.op)->lower != nullptr; });
}

class StageLowering : public Oracle {
 public:
  StageLowering(const Graph& graph, const std::function<Binding(ValueId)>& binding_of,
                std::span<const Answer> answers, bool takes_gradients,
                const std::unordered_set<const Node*>& host_loops)
      : graph_(graph),
        binding_of_(binding_of),
        answers_(answers),
        takes_gradients_(takes_gradients),
        host_loops_(host_loops) {}

  Stage run(const Region& region, const Liveness& liveness, size_t begin) {
    first_node_ = region.nodes.data() + begin;
    for (stage_.end = begin; stage_.end < region.nodes.size(); ++stage_.end) {
      lower_or_end(region.nodes[stage_.end]);
      if (stage_.ending != Stage::Ending::RegionEnd) break;
      answers_ = {};
    }
    Values results;
    for (size_t position = begin; position < stage_.end; ++position) {
      for (const ValueId id : region.nodes[position].outputs) {
        if (liveness.is_needed_from(id, stage_.end)) hand_on(id, results);
      }
    }
    if (question_) results.push_back(question_);
    if (request_) {
      finish_with_loop(std::move(results));
    } else {
      stage_.function = builder_.finish(results);
    }
    append_in_place(stage_, free_rooms_);
    return std::move(stage_);
  }

  Tensor contents_of(Value value) override {
    // What the op itself makes of cheap constants cannot be left to an earlier stage.
    if (builder_.is_cheap_to_fold(value) || (builder_.is_constant(value) && !reads_costly_constant(*node_)))
      return builder_.fold(value).value();
    const TensorType& type = value.type();
    if (const std::optional<Dims>& elements = sizes_.elements_of(value))
      return Tensor::integers(elements->fixed()).cast(type.dtype).reshaped(type.shape);
    if (answers_given_ == answers_.size()) throw Question{value};
    return contents_of(bind(answers_[answers_given_++][0], {}));
  }

  Dims sizes_of(Value value) override {
    if (builder_.is_constant(value) || value.size() > SizeValues::kMostElements)
      return contents_of(value).to_integers();
    if (const std::optional<Dims>& elements = sizes_.elements_of(value)) return *elements;
    if (answers_given_ == answers_.size()) throw Question{value, true};
    return sizes_of(bind(answers_[answers_given_++][0], {}));
  }

  std::optional<Dims> sizes_without_a_run(Value value) override { return sizes_.elements_of(value); }

  Values repeat(const Loop& loop, const LoopBody& body) override {
    const Dim turns = loop.turns();
    for (const Value series : loop.series) {
      if (!unify(series.extent(0), turns)) fail_argument("{} does not have {} steps", series.type(), turns);
    }
    if (turns.is_static() && (takes_gradients_ || turns.fixed() <= kMostUnrolledTurns / loop.weight))
      return unroll(loop, body);
    if (answers_given_ == answers_.size()) throw request_for(loop, body);
    const size_t answer = answers_given_++;
    Values results;
    for (const Binding& result : answers_[answer])
      results.push_back(bind(result, {.answer = answer, .part = results.size()}));
    return results;
  }

 private:
  void lower_or_end(const Node& node) {
    try {
      if (!try_lower(node)) stage_.ending = Stage::Ending::HostOp;
    } catch (const Question& question) {
      end_with_question(node, question);
    } catch (const LoopRequest& request) {
      stage_.ending = Stage::Ending::Loop;
      request_ = request;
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
    if (question_ || request_ ? builder_.is_cheap_to_fold(value) : builder_.is_worth_folding(value)) {
      stage_.constants.emplace_back(id, builder_.fold(value));
    } else if (const std::optional<Dims>& elements = sizes_.elements_of(value);
               elements && stage_.ending != Stage::Ending::RegionEnd) {
      stage_.sizes.push_back({id, value.type(), *elements});
    } else {
      stage_.outputs.push_back(id);
      results.push_back(value);
    }
  }

  LoopRequest request_for(const Loop& loop, const LoopBody& body) {
    LoopRequest request{loop, builder_.parameter_count()};
    Values parts;
    Values state;
    for (const Value series : loop.series)
      parts.push_back(builder_.parameter(series.dtype(), series.dims().from(1)));
    for (const Value value : loop.state) state.push_back(builder_.parameter(value.dtype(), value.dims()));
    request.results = body(parts, state);
    for (size_t i = 0; i < state.size(); ++i) {
      if (request.results.at(i).dtype() != state[i].dtype() ||
          !unify(request.results[i].dims(), state[i].dims()))
        fail_argument("a loop's state changes from {} to {}", state[i].type(), request.results[i].type());
    }
    return request;
  }

  void finish_with_loop(Values results) {
    const Loop& loop = request_->loop;
    const Dim turns = loop.turns();
    results.insert(results.end(), loop.series.begin(), loop.series.end());
    results.insert(results.end(), loop.state.begin(), loop.state.end());
    const size_t staying = results.size();
    results.insert(results.end(), request_->results.begin(), request_->results.end());
    OutlinedLoop outlined = outline_loop(builder_.finish(results), staying, request_->first_parameter,
                                         std::ssize(loop.series) + std::ssize(loop.state));
    stage_.function = std::move(outlined.before);
    stage_.loop = {std::move(outlined.body), turns, loop.series.size(), loop.state.size(), loop.is_backward};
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
    if (!binding.room) return builder_.parameter(binding.type.dtype, dims);
    const auto& [axis, capacity, is_free] = *binding.room;
    const Dim length = std::exchange(dims[axis], capacity);
    if (is_free) free_rooms_.push_back({std::ssize(stage_.inputs) - 1, axis, length});
    return slice_axis(builder_.parameter(binding.type.dtype, dims), axis, 0, length);
  }

  /// False if the host must carry the node out.
  bool try_lower(const Node& node) {
    node_ = &node;
    answers_given_ = 0;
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
      const bool is_counter = tensor->size() == 1 && builder_.is_cheap_to_fold(*tensor);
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
    if (host_loops_.contains(&node) || reads_a_list(node)) return false;
    try {
      Values inputs;
      for (const ValueId id : node.inputs) inputs.push_back(value_of(id));
      const Values outputs =
          lower_for_loop(node, OpContext(node, builder_, std::move(inputs), *this),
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
    try {
      if (!try_call(body, std::vector<TensorOrList>(arguments.begin(), arguments.end())))
        throw HostLoop{&loop, "it drives a node in the body"};
    } catch (const Question&) {
      throw HostLoop{&loop, "a shape in its body depends on data"};
    } catch (const LoopRequest&) {
      throw HostLoop{&loop, "its body has a loop"};
    }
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
  std::span<const Answer> answers_;
  const bool takes_gradients_;
  const std::unordered_set<const Node*>& host_loops_;
  const Node* first_node_ = nullptr;
  const Node* node_ = nullptr;  // of the region, being lowered
  size_t answers_given_ = 0;
  Builder builder_;
  std::unordered_map<ValueId, Value> values_;
  std::unordered_map<ValueId, UnrolledList> lists_;
  SizeValues sizes_;
  std::vector<FreeRoom> free_rooms_;
  Value question_;
  std::optional<LoopRequest> request_;
  Stage stage_;
};

}  // namespace

Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Answer> answers,
                  bool takes_gradients) {
  // A loop's body is lowered on trial, and leaves its parameters behind if that fails.
  std::unordered_set<const Node*> host_loops;
  while (true) {
    try {
      return StageLowering(graph, binding_of, answers, takes_gradients, host_loops)
          .run(region, liveness, begin);
    } catch (const HostLoop& loop) {
      log_debug("the host drives {}, because {}", describe(*loop.node), loop.reason);
      host_loops.insert(loop.node);
    }
  }
}

}  // namespace graphrun::ir
