#include "runtime/training/step_runner.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "ir/random_keys.h"

namespace graphrun::training {

StepRunner::StepRunner(Step step, std::shared_ptr<Device> device)
    : step_(std::move(step)),
      engine_(std::make_shared<Engine>(std::exchange(step_.graph, {}), std::move(device))),
      executor_(engine_) {}

const DataInput& StepRunner::find_data(std::string_view name) const {
  Texts known;
  for (const DataInput& input : step_.data) {
    if (graph().values[input.value].name == name) return input;
    known.push_back(quote(graph().values[input.value].name));
  }
  fail_argument("there is no input {}; training takes: {}", quote(name), join(known, ", "));
}

DeviceArray StepRunner::upload(const Tensor& tensor) {
  DeviceArray array{tensor.type(), stream().allocate(tensor.byte_size())};
  stream().copy(array.data.get(), tensor.data(), tensor.byte_size(), Transfer::ToDevice);
  return array;
}

DeviceArrays StepRunner::zero_memory(int64_t rows) {
  DeviceArrays memory;
  for (const Carried& carried : step_.memory) {
    const ValueInfo& declared = graph().values[carried.input];
    memory.push_back(upload(Tensor::full({declared.dtype, {rows, declared.shape->back()}}, 0)));
  }
  return memory;
}

void StepRunner::add_input(ValueId value, const TensorType& type, const void* data, Memory memory) {
  if (memory == Memory::Device || engine_->device().is_host() || data == nullptr)
    return inputs_.push_back({value, type, data, memory});
  DeviceArray& staged = staged_[value];
  if (!staged.data || staged.type.byte_size() < type.byte_size())
    staged = {type, stream().allocate(type.byte_size())};
  stream().copy(staged.data.get(), data, type.byte_size(), Transfer::ToDevice);
  inputs_.push_back({value, type, staged.data.get(), Memory::Device});
}

void StepRunner::add_outputs(std::span<const Carried> carried, const DeviceArrays& arrays) {
  for (size_t i = 0; i < carried.size(); ++i)
    outputs_.push_back({carried[i].output, Memory::Device, arrays[i].data.get(), arrays[i].type.byte_size()});
}

double StepRunner::run(std::span<const BatchArray> batch, const Generation& current, Generation* next) {
  inputs_.clear();
  for (const BatchArray& array : batch) {
    const ValueId value = find_data(array.name).value;
    if (std::ranges::count(inputs_, value, &Input::value) > 0)
      fail_argument("input {} is given twice", quote(array.name));
    add_input(value, array.type, array.data, array.memory);
  }
  for (size_t i = 0; i < step_.state.size(); ++i)
    add_input(step_.state[i].input, current.state[i].type, current.state[i].data.get(), Memory::Device);
  for (size_t i = 0; i < step_.memory.size(); ++i)
    add_input(step_.memory[i].input, current.memory[i].type, current.memory[i].data.get(), Memory::Device);
  Reals coefficients;
  for (const Schedule& schedule : step_.schedules) coefficients.push_back(schedule(current.counts));
  add_input(step_.coefficients, {DType::F64, {std::ssize(coefficients)}}, coefficients.data(), Memory::Host);
  const uint64_t key = ir::first_random_key(engine_->device().options().seed, current.counts.iteration);
  if (step_.random_key != kNoValue) add_input(step_.random_key, {DType::U64, {}}, &key, Memory::Host);

  double loss = 0;
  outputs_.assign({{step_.loss, Memory::Host, &loss, sizeof(loss)}});
  if (next != nullptr) {
    add_outputs(step_.state, next->state);
    add_outputs(step_.memory, next->memory);
  }
  executor_.run(inputs_, outputs_);
  return loss;
}

}  // namespace graphrun::training
