#include "runtime/execution/frame.h"

#include <algorithm>
#include <iterator>

#include "graph/run_control.h"
#include "ir/ops/op.h"
#include "ir/ops/registry.h"
#include "runtime/execution/legs.h"
#include "runtime/execution/lists.h"

namespace graphrun {
namespace {

bool is_fixed(const ValueInfo& value) {
  return value.kind == ValueKind::Constant || value.kind == ValueKind::Variable;
}

/// What the host computes or gathers has as many rows as the data say.
void let_rows_vary(Slot& slot, uint64_t identity) {
  if (slot.list || slot.constant || slot.type.rank() == 0) return;
  slot.origins.resize(slot.type.rank());
  slot.origins[0] = SizeOrigin::of_length(identity);
}

/// Once a loop has changed a size of its state, one plan serves its further turns.
void let_changes_vary(const Slot& before, Slot& after, uint64_t identity) {
  if (before.list || after.list || after.constant || before.type.rank() != after.type.rank()) return;
  for (int64_t axis = 0; axis < after.type.rank(); ++axis) {
    if (before.type.shape[axis] == after.type.shape[axis]) continue;
    after.origins.resize(after.type.rank());
    after.origins[axis] = SizeOrigin::of_length(identity + axis);
  }
}

/// As much further as `now` is than `before`. The hashes in a signature wrap around.
Integers extrapolated(const Integers& before, Integers now) {
  for (size_t i = 0; i < now.size(); ++i)
    now[i] = static_cast<int64_t>(2 * static_cast<uint64_t>(now[i]) - static_cast<uint64_t>(before[i]));
  return now;
}

/// Apart from those of inputs, which are their axes.
uint64_t identity_of(const Node& node) {
  return (static_cast<uint64_t>(node.outputs.empty() ? 0 : node.outputs[0]) + 2) << 8;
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
  if (!constants_.contains(id)) constants_.emplace(id, Slot::of(engine_.weight(id)));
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

std::shared_ptr<const BoundStage> Frame::find_stage(const AnalyzedRegion& region, size_t position,
                                                    const Answers& answers) {
  const auto [entry, is_new] = sites_.try_emplace({region.id, position, answers.size()});
  Site& site = entry->second;
  if (is_new) site.live = region.liveness.live_at(position);
  signature_.assign({static_cast<int64_t>(region.id), static_cast<int64_t>(position)});
  for (const ValueId id : site.live) append_signature(signature_, define(id));
  for (const Slot& answer : answers) append_signature(signature_, answer);
  next_symbols_.clear();
  if (signature_ != site.signature) {
    const auto slot_of = [&](ValueId id) -> const Slot& { return (*this)[id]; };
    const auto stage =
        engine_.planner().stage(hash_of(signature_), {region, position, site.live, slot_of, answers});
    if (!engine_.device().is_host()) watch_growth(site, *stage);
    site.stage = stage;
    site.signature = signature_;
  }
  return site.stage;
}

/// A decoder's lengths grow by the same step at each run, so its next binding can be made while the GPU
/// works. Each size in a signature is one of the plan's symbols or fixed, so the signature grows as they do.
void Frame::watch_growth(Site& site, const BoundStage& next) {
  Integers growth;
  for (size_t i = 0; site.stage && site.stage->planned == next.planned && i < next.symbols.size(); ++i)
    growth.push_back(next.symbols[i] - site.stage->symbols[i]);
  if (!growth.empty() && growth == site.growth && site.signature.size() == signature_.size()) {
    next_symbols_ = extrapolated(site.stage->symbols, next.symbols);
    next_signature_ = extrapolated(site.signature, signature_);
  }
  site.growth = std::move(growth);
}

void Frame::make_room(const BoundStage& bound) {
  for (size_t i = 0; i < bound.appended_lengths.size(); ++i) {
    Slot& start = define(bound.stage().appends[i].start);
    if (start.room->capacity < bound.appended_lengths[i])
      start = start.with_room(stream_, start.room->axis, bound.appended_lengths[i]);
  }
}

std::vector<Slot> Frame::launch(const BoundStage& bound, std::span<const Destination> destinations,
                                const Answers& answers) {
  const ir::Stage& stage = bound.stage();
  const std::vector<Slot>& results = bound.function.results;
  arguments_.clear();
  for (const auto& [value, answer] : stage.inputs)
    arguments_.push_back(value != kNoValue ? define(value).data : answers[answer].data);
  const std::vector<Slot> from_legs = run_legs(stream_, bound, arguments_);
  for (const Slot& slot : from_legs) arguments_.push_back(slot.data);
  for (size_t i = 0; i < stage.outputs.size(); ++i) {
    Slot& slot = define(stage.outputs[i]) = results[i];
    const int64_t bytes = slot.type.byte_size();
    for (const Destination& destination : destinations) {
      if (destination.value == stage.outputs[i] && destination.capacity >= bytes)
        slot.data = destination.data;
    }
    if (slot.data == nullptr) slot.data = (slot.owner = stream_.allocate(bytes)).get();
    arguments_.push_back(slot.data);
  }
  std::vector<Slot> extras;
  for (size_t i = stage.outputs.size(); i + stage.appends.size() < results.size(); ++i)
    arguments_.push_back(extras.emplace_back(results[i].allocated(stream_)).data);
  for (const ir::Stage::Append& append : stage.appends) arguments_.push_back(define(append.start).data);
  if (bound.function.executable) stream_.launch(bound.function.executable, arguments_);
  return extras;
}

/// Those that no kernel wrote to memory of their own.
void Frame::define_appended(const BoundStage& bound) {
  const ir::Stage& stage = bound.stage();
  for (size_t i = 0; i < stage.appends.size(); ++i) {
    Slot whole = define(stage.appends[i].start);
    const int64_t axis = whole.room->axis;
    whole.room->filled = whole.type.shape[axis] = bound.appended_lengths[i];
    whole.origins.resize(whole.type.rank());
    whole.origins[axis] = bound.appended_origins[i];
    for (const ValueId id : stage.appends[i].wholes) define(id) = whole;
  }
  for (const auto& [id, constant] : stage.constants) define(id) = Slot::of(constant);
  for (size_t i = 0; i < stage.sizes.size(); ++i) define(stage.sizes[i].value) = bound.sizes[i];
}

void Frame::fetch(const BoundStage& bound, Slot& slot) {
  slot = slot.on_device(stream_);
  slot.constant = ir::Constant(slot.download(stream_));
  slot.origins.clear();
  for (int64_t i = 0; bound.stage().asks_for_sizes && i < slot.type.size(); ++i)
    slot.origins.push_back(SizeOrigin::of_length((bound.identity + 2 * i) | 1));
}

void Frame::run(const AnalyzedRegion& region, std::span<const Destination> destinations) {
  using Ending = ir::Stage::Ending;
  Answers answers;
  for (size_t position = 0;;) {
    check_cancelled();
    if (position == region.region.nodes.size()) return;
    const std::shared_ptr<const BoundStage> bound = find_stage(region, position, answers);
    const ir::Stage& stage = bound->stage();
    if (stage.ending == Ending::NeedsRoom) {
      make_room(*bound);
      continue;
    }
    std::vector<Slot> extras = launch(*bound, destinations, answers);
    if (!next_symbols_.empty()) {
      const auto next = engine_.planner().anticipate(*bound, hash_of(next_signature_), next_symbols_);
      if (next && next->function.executable) stream_.anticipate(next->function.executable);
    }
    define_appended(*bound);
    for (const ValueId id : bound->planned->expiring) define(id).clear();
    if (stage.end != position) answers.clear();
    position = stage.end;
    switch (stage.ending) {
      case Ending::HostOp:
        run_host_op(region, position++);
        answers.clear();
        break;
      case Ending::NeedsValue: fetch(*bound, define(stage.needed)); break;
      case Ending::NeedsAnswer:
        std::ranges::move(extras, std::back_inserter(answers));
        fetch(*bound, answers.back());
        break;
      case Ending::RegionEnd:
      case Ending::BeforeLoop:
      case Ending::NeedsInputs:
      case Ending::NeedsRoom: break;
    }
  }
}

bool Frame::prepare(const AnalyzedRegion& region) {
  return region.region.nodes.empty() ||
         find_stage(region, 0, {})->stage().ending == ir::Stage::Ending::RegionEnd;
}

std::vector<Slot> Frame::call(const AnalyzedRegion& region, const std::vector<Slot>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) define(region.region.parameters[i]) = arguments[i];
  run(region);
  std::vector<Slot> results;
  for (const ValueId id : region.region.results) results.push_back((*this)[id]);
  return results;
}

bool Frame::truth_of(const Slot& condition) {
  const Tensor value = condition.download(stream_);
  if (value.size() != 1) fail_argument("a condition must have one element, but is {}", value.type());
  return value.at(0).as<bool>();
}

std::vector<Slot> Frame::run_while_loop(const Node& node, const AnalyzedRegion& condition,
                                        const AnalyzedRegion& body) {
  std::vector<Slot> state;
  for (const ValueId id : node.inputs) state.push_back((*this)[id]);
  while (true) {
    // A counter that stayed constant would be folded, and compile the body again for each iteration.
    for (Slot& slot : state) slot = slot.on_device(stream_);
    if (!truth_of(call(condition, state)[0])) return state;
    std::vector<Slot> next = call(body, state);
    for (size_t i = 0; i < state.size(); ++i) let_changes_vary(state[i], next[i], identity_of(node));
    state = std::move(next);
  }
}

std::vector<Slot> Frame::run_for_loop(const Node& node, const AnalyzedRegion& body) {
  const ForLayout layout(node);
  const int64_t count = node.inputs[0] == kNoValue
                            ? INT64_MAX
                            : (*this)[node.inputs[0]].download(stream_).reshaped({}).to_integers()[0];
  std::vector<Slot> series;
  std::vector<Slot> results;
  for (size_t i = 1; i < node.inputs.size(); ++i)
    (i < layout.first_state ? series : results).push_back((*this)[node.inputs[i]].on_device(stream_));
  for (const Slot& rows : series) {
    if (rows.type.rank() == 0 || rows.type.shape[0] != count)
      fail_argument("{} does not have {} steps", rows.type, count);
  }
  const auto list_op = [&](ir::Control op, std::vector<std::optional<Slot>> inputs) {
    return run_list_op(op, inputs, stream_);
  };

  int64_t turn = 0;
  for (; turn < count && (!layout.breaks || truth_of(results[0])); ++turn) {
    check_cancelled();
    std::vector<Slot> arguments;
    for (const Slot& rows : series) arguments.push_back(row_of(rows, turn));
    for (size_t i = 0; i < layout.state_count; ++i) arguments.push_back(results[i].on_device(stream_));
    std::vector<Slot> next = call(body, arguments);
    for (size_t i = 0; i < layout.state_count; ++i) let_changes_vary(results[i], next[i], identity_of(node));
    for (size_t i = layout.state_count; i < results.size(); ++i)
      next[i] = list_op(ir::Control::ListAppend,
                        {turn > 0 ? results[i] : list_op(ir::Control::ListCreate, {}), next[i]});
    results = std::move(next);
  }
  for (size_t i = 0; i < layout.state_count; ++i) results[i] = results[i].on_device(stream_);
  for (size_t i = layout.state_count; i < results.size() && turn > 0; ++i)
    let_rows_vary(results[i] = list_op(ir::Control::ListStack, {results[i]}), identity_of(node));
  return results;
}

std::vector<Slot> Frame::run_on_host(const Node& node) {
  std::vector<std::optional<Slot>> inputs;
  for (const ValueId id : node.inputs)
    inputs.push_back(id == kNoValue ? std::nullopt : std::optional((*this)[id]));
  const ir::OpDefinition& op = *ir::find_op(node.op);
  if (op.on_host == nullptr) {
    Slot result = run_list_op(op.control, inputs, stream_);
    if (op.control == ir::Control::ListStack || op.control == ir::Control::ListConcat)
      let_rows_vary(result, identity_of(node));
    return {std::move(result)};
  }

  std::vector<Tensor> tensors;
  for (const std::optional<Slot>& input : inputs)
    tensors.push_back(input ? input->download(stream_) : Tensor());
  std::vector<Slot> results;
  for (const Tensor& result : op.on_host(node, tensors))
    let_rows_vary(results.emplace_back(Slot::upload(stream_, result)), identity_of(node));
  return results;
}

void Frame::run_host_op(const AnalyzedRegion& region, size_t position) {
  const Node& node = region.region.nodes[position];
  try {
    std::vector<Slot> results;
    if (node.regions.empty()) {
      results = run_on_host(node);
    } else if (const auto& regions = region.inner.at(position);
               ir::find_op(node.op)->control == ir::Control::If) {
      results = call(*regions[truth_of((*this)[node.inputs[0]]) ? 0 : 1], {});
    } else if (ir::find_op(node.op)->control == ir::Control::For) {
      results = run_for_loop(node, *regions[0]);
    } else {
      results = run_while_loop(node, *regions[0], *regions[1]);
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
