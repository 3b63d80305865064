#include "runtime/execution/executor.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/text.h"

namespace graphrun {
namespace {

void check_type(const ValueInfo& declared, const TensorType& given) {
  const auto dim_fits = [](int64_t wanted, int64_t dim) { return wanted == kUnknownDim || wanted == dim; };
  const bool shape_fits =
      !declared.shape || declared.shape_is_hint || std::ranges::equal(*declared.shape, given.shape, dim_fits);
  // The type of a computed value is not known here. The ops that read it check it.
  if (declared.kind == ValueKind::Placeholder) {
    if (given.dtype != declared.dtype || !shape_fits)
      fail_argument("input {}: expected {}, found {}", quote(declared.name), declared_type(declared), given);
  } else if (declared.data && given != declared.data->type()) {
    fail_argument("input {}: expected {}, found {}", quote(declared.name), declared.data->type(), given);
  }
}

void check_address(const ValueInfo& declared, const Input& input) {
  const TensorType& given = input.type;
  if (given.size() > 0 &&
      (input.data == nullptr || reinterpret_cast<uintptr_t>(input.data) % size_of(given.dtype) != 0)) {
    fail_argument("input {}: its address is null or not aligned for {}", quote(declared.name), given.dtype);
  }
}

/// Sounds are hundreds of times as long as texts, and strides would leave nothing of a text's typical length.
/// They get a plan of their own.
bool counts_samples(const TensorType& type, int64_t axis) {
  constexpr int64_t kFewestSamples = 2048;
  return is_float(type.dtype) && type.rank() <= 3 && axis == type.rank() - 1 &&
         type.shape[axis] >= kFewestSamples;
}

/// Those that the model leaves open. The same axis of two inputs is one symbol if they agree on it.
void find_varying_axes(const ValueInfo& declared, Slot& slot) {
  const bool is_declared = declared.kind == ValueKind::Placeholder && declared.shape &&
                           std::ssize(*declared.shape) == slot.type.rank();
  if (is_declared && !declared.shape_is_hint && !contains(*declared.shape, kUnknownDim)) return;
  if (declared.kind == ValueKind::Constant || declared.kind == ValueKind::Variable) return;
  for (int64_t axis = 0; axis < slot.type.rank(); ++axis) {
    const bool is_batch = axis == 0 && slot.type.rank() > 1;
    const bool varies = !is_declared || (*declared.shape)[axis] != slot.type.shape[axis];
    slot.origins.push_back(!varies                           ? SizeOrigin()
                           : is_batch                        ? SizeOrigin::of_batch(1)
                           : counts_samples(slot.type, axis) ? SizeOrigin::of_samples(axis + 1)
                                                             : SizeOrigin::of_length(axis + 1));
  }
}

bool overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(b) - reinterpret_cast<uintptr_t>(a));
  return distance < a_bytes && distance > -b_bytes;
}

}  // namespace

Executor::Executor(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      is_host_(engine_->device().is_host()),
      stream_(engine_->device().create_stream()),
      control_(engine_->device().host_memory()),
      frame_(*engine_, *stream_) {}

void Executor::select_program(std::span<const Input> inputs, std::span<const Output> outputs) {
  fed_.clear();
  for (const Input& input : inputs) {
    if (engine_->graph().values[input.value].kind != ValueKind::Placeholder) fed_.push_back(input.value);
  }
  wanted_.clear();
  for (const Output& output : outputs) wanted_.push_back(output.value);
  for (const State::Pair& pair : state_.pairs()) {
    wanted_.push_back(pair.output);
    const bool is_computed = engine_->graph().values[pair.input].kind != ValueKind::Placeholder;
    if (is_computed && pair.held && std::ranges::count(fed_, pair.input) == 0) fed_.push_back(pair.input);
  }
  std::ranges::sort(fed_);
  if (program_ && program_->fed == fed_ && program_->outputs == wanted_) return;
  program_ = engine_->program(wanted_, fed_);
  frame_.forget_stages();
  needed_inputs_ = program_->body.parameters;
  std::erase_if(needed_inputs_, [&](ValueId id) { return !program_->needs(id); });
}

Slot Executor::copy_of(const Input& input) {
  Slot slot = Slot::allocate(*stream_, input.type);
  stream_->copy(slot.data, input.data, slot.type.byte_size(),
                is_on_device(input.memory) ? Transfer::OnDevice : Transfer::ToDevice);
  return slot;
}

void Executor::bind_state(ValueId id, std::span<const Input> inputs, Slot& slot) {
  const ValueInfo& declared = engine_->graph().values[id];
  const auto has_batch = [](const Input& input) { return input.type.rank() > 0; };
  const auto batched = std::ranges::find_if(inputs, has_batch);
  std::optional<Slot> start =
      state_.start(engine_->graph(), id, batched != inputs.end() ? batched->type.shape[0] : 1, *stream_);
  if (!start) {
    slot = Slot::of(ir::Constant::weight(*declared.data));
    return;
  }
  slot = std::move(*start);
  slot.origins.clear();
  find_varying_axes(declared, slot);
}

void Executor::bind_inputs(std::span<const Input> inputs, bool with_data) {
  for (const ValueId id : needed_inputs_) {
    const ValueInfo& declared = engine_->graph().values[id];
    const auto input = std::ranges::find(inputs, id, &Input::value);
    Slot& slot = frame_.feed(id);
    if (input == inputs.end() && state_.find_input(id) != nullptr) {
      bind_state(id, inputs, slot);
      continue;
    }
    if (input == inputs.end()) {
      if (!declared.data)
        fail_argument("input {} ({}) is missing", quote(declared.name), declared_type(declared));
      slot = Slot::of(ir::Constant::weight(*declared.data));
      continue;
    }
    check_type(declared, input->type);
    slot.type = input->type;
    find_varying_axes(declared, slot);
    if (!with_data) continue;
    check_address(declared, *input);
    if (is_on_device(input->memory)) {
      slot.data = static_cast<std::byte*>(const_cast<void*>(input->data));
    } else {
      slot.data = (slot.owner = stream_->allocate(slot.type.byte_size())).get();
      stream_->copy(slot.data, input->data, slot.type.byte_size(), Transfer::ToDevice);
    }
  }
}

void Executor::bind_random_key() {
  if (!random_key_.owner)
    random_key_ = Slot::upload(*stream_, Tensor::of<uint64_t>({}, {engine_->start_random_sequence()}));
  frame_.define(engine_->random_key()) = random_key_;
}

void Executor::offer_destinations(std::span<const Input> inputs, std::span<const Output> outputs) {
  destinations_.clear();
  for (const Output& output : outputs) {
    // Kernels assume that what they write is not also what they read.
    const auto is_overwritten = [&](const Input& input) {
      return overlap(input.data, input.type.byte_size(), output.buffer, output.capacity);
    };
    const bool aligned = reinterpret_cast<uintptr_t>(output.buffer) % sizeof(double) == 0;
    if (output.buffer != nullptr && is_on_device(output.memory) && aligned &&
        std::ranges::none_of(inputs, is_overwritten)) {
      destinations_.push_back({output.value, static_cast<std::byte*>(output.buffer), output.capacity});
    }
  }
}

void Executor::deliver(Output& output) {
  const Slot& slot = frame_[output.value];
  const std::string& name = engine_->graph().values[output.value].name;
  if (slot.list) fail_unsupported("output {} is a list, not a tensor", quote(name));
  output.type = slot.type;
  const int64_t bytes = slot.type.byte_size();
  const bool on_device = is_on_device(output.memory);
  if (output.buffer != nullptr) {
    if (output.capacity < bytes) {
      fail_argument("output {} is {}, which needs {} bytes, but its buffer has {}", quote(name), slot.type,
                    bytes, output.capacity);
    }
    if (output.buffer == slot.data) return;
  } else if (on_device && !slot.room && slot.owner.use_count() == 1 && slot.owner.get() == slot.data) {
    output.allocated = slot.owner;
    return;
  } else {
    output.allocated =
        on_device ? stream_->allocate(bytes) : control_.host_memory().allocate(bytes, allocate_host);
  }
  stream_->copy(output.data(), slot.on_device(*stream_).data, bytes,
                on_device ? Transfer::OnDevice : Transfer::ToHost);
}

/// In memory of our own, which no result shares.
std::vector<Slot> Executor::next_state() {
  std::vector<Slot> next;
  for (const State::Pair& pair : state_.pairs()) {
    const Slot& slot = frame_[pair.output];
    if (slot.list)
      fail_unsupported("state {} is a list, not a tensor", quote(engine_->graph().values[pair.output].name));
    try {
      if (slot.type.size() > 0) check_type(engine_->graph().values[pair.input], slot.type);
    } catch (Error& error) {
      error.add_context(
          format("{} cannot be kept as state", quote(engine_->graph().values[pair.output].name)));
      throw;
    }
    const Slot dense = slot.room ? slot : slot.on_device(*stream_);
    next.push_back(dense.owner ? dense : copy_of({pair.output, dense.type, dense.data, Memory::Device}));
  }
  return next;
}

const Tensor& Executor::read_state(ValueId input) {
  const State::Pair* pair = state_.find_input(input);
  const std::string& name = engine_->graph().values[input].name;
  if (pair == nullptr) fail_argument("{} is not state of this context", quote(name));
  if (!pair->held) fail_argument("state {} has no value before the first run", quote(name));
  return state_read_ = pair->held->download(*stream_);
}

void Executor::write_state(const Input& input) {
  const ValueInfo& declared = engine_->graph().values[input.value];
  if (state_.find_input(input.value) == nullptr)
    fail_argument("{} is not state of this context", quote(declared.name));
  check_type(declared, input.type);
  check_address(declared, input);
  Slot value = copy_of(input);
  stream_->synchronize();
  state_.write(input.value, std::move(value));
}

ValueId Executor::default_output(size_t index) const {
  for (const ValueId id : engine_->graph().body.results) {
    if (!state_.is_output(id) && index-- == 0) return id;
  }
  return kNoValue;
}

bool Executor::prepare(std::span<const Input> inputs, std::span<const Output> outputs) {
  if (!state_.pairs().empty()) return false;
  control_.start();
  const RunScope scope(&control_);
  select_program(inputs, outputs);
  try {
    bind_inputs(inputs, false);
    if (program_->draws()) bind_random_key();
    const bool is_complete = frame_.prepare(program_->analyzed);
    frame_.clear();
    return is_complete;
  } catch (...) {
    frame_.clear();
    throw;
  }
}

void Executor::run(std::span<const Input> inputs, std::span<Output> outputs, Draws draws) {
  control_.start();
  const RunScope scope(&control_);
  select_program(inputs, outputs);
  try {
    for (Output& output : outputs) output.allocated.reset();
    bind_inputs(inputs, true);
    if (program_->draws()) bind_random_key();
    offer_destinations(inputs, outputs);
    frame_.run(program_->analyzed, destinations_);
    if (program_->draws() && draws == Draws::Advance) {
      stream_->copy(random_key_.data, frame_[program_->body.results.back()].data, sizeof(uint64_t),
                    Transfer::OnDevice);
    }
    std::vector<Slot> next = next_state();
    bool to_host = false;
    for (Output& output : outputs) {
      deliver(output);
      to_host |= output.memory == Memory::Host;
    }
    if (to_host) {
      stream_->synchronize();
    } else {
      stream_->finish();
    }
    state_.advance(std::move(next));
  } catch (...) {
    // The caller's memory must be out of use on return. A failed check may be what caused this error, so if
    // the device has one to report, that one wins.
    frame_.clear();
    stream_->synchronize();
    throw;
  }
  frame_.clear();
}

std::vector<NamedTensor> Executor::run(const std::vector<NamedTensor>& inputs,
                                       const std::vector<std::string>& outputs) {
  std::vector<Input> bound;
  for (const auto& [name, tensor] : inputs)
    bound.push_back({engine_->find_input(name), tensor.type(), tensor.data()});
  std::vector<Output> wanted;
  for (const std::string& name : outputs) wanted.push_back({engine_->find_output(name)});
  if (outputs.empty()) {
    while (default_output(wanted.size()) != kNoValue) wanted.push_back({default_output(wanted.size())});
  }
  run(bound, wanted);
  std::vector<NamedTensor> results;
  for (const Output& output : wanted) {
    results.push_back({engine_->graph().values[output.value].name,
                       Tensor::view_of(output.type, output.data(), output.allocated)});
  }
  return results;
}

}  // namespace graphrun
