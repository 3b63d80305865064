#include "tools/command/client.h"

#include <algorithm>

#include "runtime/api/boundary.h"
#include "serialization/model_io.h"
#include "tools/command/console.h"

namespace graphrun::command {
namespace {

class WatchedDevice : public Device {
 public:
  WatchedDevice(std::shared_ptr<Device> inner, CompileListener listener)
      : Device(inner->options()), inner_(std::move(inner)), listener_(std::move(listener)) {}

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  bool is_host() const override { return inner_->is_host(); }
  std::unique_ptr<Stream> create_stream() override { return inner_->create_stream(); }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    std::shared_ptr<const Executable> executable = inner_->compile(std::move(function));
    listener_(*executable);
    return executable;
  }

 private:
  std::shared_ptr<std::byte> allocate_memory(int64_t bytes) override { return inner_->allocate(bytes); }

  const std::shared_ptr<Device> inner_;
  const CompileListener listener_;
};

}  // namespace

ModelHandle load_model(const Arguments& arguments) {
  HeldNotes notes;
  const graphrun_options options = arguments.options();
  graphrun_model* model = nullptr;
  api::check(graphrun_load(arguments.model().c_str(), &options, &model));
  notes.put_first(graphrun_model_device_description(model));
  return {model, graphrun_model_release};
}

Graph read_graph(const Arguments& arguments) {
  const graphrun_options options = arguments.options();
  return read_model(arguments.model(), api::read_options_for(&options));
}

ModelHandle load_watched_model(const Arguments& arguments, CompileListener listener) {
  HeldNotes notes;
  const graphrun_options options = arguments.options();
  Graph graph = read_graph(arguments);
  const auto device = std::make_shared<WatchedDevice>(api::open_device_for(&options), std::move(listener));
  notes.put_first(device->description());
  return std::make_shared<graphrun_model>(std::move(graph), device);
}

Caller::Caller(const graphrun_model& model, std::string path, Request request, graphrun_memory memory)
    : path_(std::move(path)), request_(std::move(request)) {
  graphrun_context* context = nullptr;
  api::check(graphrun_context_create(&model, &context));
  context_.reset(context, graphrun_context_release);
  for (const auto& [name, tensor] : request_.inputs) {
    inputs_.push_back(api::tensor_for(name.c_str(), tensor.type(), GRAPHRUN_HOST, tensor.data()));
  }
  if (memory == GRAPHRUN_DEVICE) move_inputs_to_device();
  outputs_.clear();
  for (const std::string& name : request_.outputs) outputs_.push_back({name.c_str(), memory});
}

// An input is a named value like any other, so a run can be asked for it in device memory.
void Caller::move_inputs_to_device() {
  for (const graphrun_tensor& input : inputs_) outputs_.push_back({input.name, GRAPHRUN_DEVICE});
  run();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    device_inputs_.push_back(keep_output(i));
    inputs_[i].memory = GRAPHRUN_DEVICE;
    inputs_[i].data = outputs_[i].result.data;
  }
}

void Caller::set_input(const std::string& name, Tensor tensor) {
  const auto input = std::ranges::find(request_.inputs, name, &NamedTensor::name);
  input->tensor = std::move(tensor);
  inputs_[input - request_.inputs.begin()] =
      api::tensor_for(input->name.c_str(), input->tensor.type(), GRAPHRUN_HOST, input->tensor.data());
}

std::shared_ptr<graphrun_buffer> Caller::keep_output(size_t index) {
  graphrun_buffer* buffer = nullptr;
  api::check(graphrun_keep_output(context_.get(), index, &buffer));
  return {buffer, graphrun_buffer_release};
}

void Caller::run() {
  graphrun_status* status =
      graphrun_run(context_.get(), inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size());
  if (status != nullptr) with_context(escape(path_), [&] { api::check(status); });
}

void Caller::run(StepObserver& observer) {
  const auto detach = [](Stream* stream) { stream->observer = nullptr; };
  const std::unique_ptr<Stream, decltype(detach)> observed(&context_->executor.stream());
  observed->observer = &observer;
  run();
}

std::vector<NamedTensor> Caller::results() {
  std::vector<NamedTensor> results;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const graphrun_tensor& result = outputs_[i].result;
    TensorType type;
    api::read_type(result, type);
    results.push_back({result.name, Tensor::view_of(type, result.data, keep_output(i))});
  }
  return results;
}

}  // namespace graphrun::command
