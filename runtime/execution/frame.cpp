#include "runtime/execution/frame.h"

#include <algorithm>

#include "graph/run_control.h"
#include "ir/ops/op.h"
#include "ir/ops/registry.h"
#include "runtime/execution/lists.h"

namespace graphrun {
namespace {

bool is_fixed(const ValueInfo& value) {
  return value.kind == ValueKind::Constant || value.kind == ValueKind::Variable;
}

void append_key(Integers& signature, Hash key) {
  signature.insert(signature.end(), {-1, static_cast<int64_t>(key.high), static_cast<int64_t>(key.low)});
}

/// Appends all that lowering can learn of a slot.
void append_signature(Integers& signature, const Slot& slot) {
  if (slot.constant) return append_key(signature, slot.constant->key());
  signature.push_back(slot.list ? -2 : slot.type.rank() << 8 | static_cast<int64_t>(slot.type.dtype));
  if (!slot.list) signature.insert(signature.end(), slot.type.shape.begin(), slot.type.shape.end());
}

}  // namespace

Frame::Frame(Engine& engine, Stream& stream)
    : engine_(engine), stream_(stream), slot_numbers_(engine.graph().values.size()) {}

Slot& Frame::define(ValueId id) {
  if (slot_numbers_[id] == 0) {
    slots_.push_back(std::make_unique<Slot>());
    slot_numbers_[id] = slots_.size();
  }
  return *slots_[slot_numbers_[id] - 1];
}

const Slot& Frame::operator[](ValueId id) {
  const ValueInfo& value = engine_.graph().values[id];
  if (!is_fixed(value) || std::ranges::find(fed_weights_, id) != fed_weights_.end()) return define(id);
  if (!constants_.contains(id)) constants_.emplace(id, Slot::of(ir::Constant::weight(*value.data)));
  return constants_.at(id);
}

Slot& Frame::feed(ValueId id) {
  if (is_fixed(engine_.graph().values[id])) fed_weights_.push_back(id);
  return define(id);
}

void Frame::clear() {
  fed_weights_.clear();
  for (const auto& slot : slots_) slot->clear();
}

const CompiledStage& Frame::find_stage(const Routine& routine, size_t position,
                                       std::span<const Tensor> answers) {
  const auto [entry, is_new] = sites_.try_emplace({routine.id, position});
  Site& site = entry->second;
  if (is_new) site.live = routine.liveness.live_at(position);
  signature_.assign({static_cast<int64_t>(routine.id), static_cast<int64_t>(position)});
  for (const ValueId id : site.live) append_signature(signature_, define(id));
  for (const Tensor& answer : answers) append_key(signature_, ir::Constant(answer).key());
  if (signature_ != site.signature) {
    const auto binding_of = [&](ValueId id) {
      const Slot& slot = (*this)[id];
      return ir::Binding{slot.type, slot.constant, slot.list != nullptr};
    };
    const Hash key = hash_bytes(signature_.data(), signature_.size() * sizeof(int64_t));
    site.stage = engine_.stage(key, routine, position, binding_of, answers);
    site.signature = signature_;
  }
  return *site.stage;
}

void Frame::run_stage(const CompiledStage& compiled, std::span<const Destination> destinations,
                      std::vector<Tensor>& answers) {
  const ir::Stage& stage = compiled.stage;
  arguments_.clear();
  for (const ValueId id : stage.inputs) arguments_.push_back(define(id).data);
  for (size_t i = 0; i < stage.outputs.size(); ++i) {
    Slot& slot = define(stage.outputs[i]);
    slot.clear();
    slot.type = compiled.results[i];
    const int64_t bytes = slot.type.byte_size();
    for (const Destination& destination : destinations) {
      if (destination.value == stage.outputs[i] && destination.capacity >= bytes)
        slot.data = destination.data;
    }
    if (slot.data == nullptr) slot.data = (slot.owner = stream_.allocate(bytes)).get();
    arguments_.push_back(slot.data);
  }
  std::optional<Slot> answer;
  if (stage.ending == ir::Stage::Ending::NeedsAnswer) {
    answer = Slot::allocate(stream_, compiled.results.back());
    arguments_.push_back(answer->data);
  }

  if (compiled.executable) stream_.launch(compiled.executable, arguments_);

  for (const auto& [id, constant] : stage.constants) define(id) = Slot::of(constant);
  for (const ValueId id : compiled.expiring) define(id).clear();
  if (answer) answers.push_back(answer->download(stream_));
  if (stage.ending == ir::Stage::Ending::NeedsValue) {
    Slot& needed = define(stage.needed);
    needed.constant = ir::Constant(needed.download(stream_));
  }
}

void Frame::run(const Routine& routine, std::span<const Destination> destinations) {
  std::vector<Tensor> answers;
  for (size_t position = 0;;) {
    check_cancelled();
    if (position == routine.region.nodes.size()) return;
    const CompiledStage& compiled = find_stage(routine, position, answers);
    if (compiled.stage.end != position) answers.clear();
    position = compiled.stage.end;
    run_stage(compiled, destinations, answers);
    if (compiled.stage.ending == ir::Stage::Ending::HostOp) run_host_op(routine, position++);
  }
}

std::vector<Slot> Frame::call(const Routine& routine, const std::vector<Slot>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) define(routine.region.parameters[i]) = arguments[i];
  run(routine);
  std::vector<Slot> results;
  for (const ValueId id : routine.region.results) results.push_back((*this)[id]);
  return results;
}

bool Frame::truth_of(const Slot& condition) {
  const Tensor value = condition.download(stream_);
  if (value.size() != 1) fail_argument("a condition must have one element, but is {}", value.type());
  return value.at(0).as<bool>();
}

std::vector<Slot> Frame::run_loop(const Node& node, const Routine& condition, const Routine& body) {
  std::vector<Slot> state;
  for (const ValueId id : node.inputs) state.push_back((*this)[id]);
  while (true) {
    // A counter that stayed constant would be folded, and compile the body again for each iteration.
    for (Slot& slot : state) slot = slot.on_device(stream_);
    if (!truth_of(call(condition, state)[0])) return state;
    state = call(body, state);
  }
}

std::vector<Slot> Frame::run_on_host(const Node& node) {
  std::vector<std::optional<Slot>> inputs;
  for (const ValueId id : node.inputs)
    inputs.push_back(id == kNoValue ? std::nullopt : std::optional((*this)[id]));
  const ir::OpDefinition& op = *ir::find_op(node.op);
  if (op.on_host == nullptr) return {run_list_op(op.control, inputs, stream_)};

  std::vector<Tensor> tensors;
  for (const std::optional<Slot>& input : inputs)
    tensors.push_back(input ? input->download(stream_) : Tensor());
  std::vector<Slot> results;
  for (const Tensor& result : op.on_host(node, tensors)) results.push_back(Slot::upload(stream_, result));
  return results;
}

void Frame::run_host_op(const Routine& routine, size_t position) {
  const Node& node = routine.region.nodes[position];
  try {
    std::vector<Slot> results;
    if (node.regions.empty()) {
      results = run_on_host(node);
    } else if (const auto& regions = routine.inner.at(position);
               ir::find_op(node.op)->control == ir::Control::If) {
      results = call(*regions[truth_of((*this)[node.inputs[0]]) ? 0 : 1], {});
    } else {
      results = run_loop(node, *regions[0], *regions[1]);
    }
    if (results.size() < node.outputs.size()) {
      fail_argument("it has {} outputs, but the op gives {}", node.outputs.size(), results.size());
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) define(node.outputs[i]) = std::move(results[i]);
    }
  } catch (Error& error) {
    error.add_context(describe(node));
    throw;
  }
}

}  // namespace graphrun
