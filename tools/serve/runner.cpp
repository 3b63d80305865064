#include "tools/serve/runner.h"

#include <vector>

#include "runtime/api/boundary.h"
#include "runtime/api/handles.h"

namespace graphrun::serve {
namespace {

void stop_when(graphrun_context* context, const StopCondition& should_stop) {
  const auto ask = [](void* condition) { return int{(*static_cast<const StopCondition*>(condition))()}; };
  graphrun_set_cancel_callback(context, ask, const_cast<StopCondition*>(&should_stop));
}

std::vector<graphrun_tensor> inputs_of(const Request& request) {
  std::vector<graphrun_tensor> inputs;
  for (const auto& [name, tensor] : request.inputs)
    inputs.push_back(api::tensor_for(name.c_str(), tensor.type(), GRAPHRUN_HOST, tensor.data()));
  return inputs;
}

std::vector<graphrun_output> outputs_named(const Names& names) {
  std::vector<graphrun_output> outputs;
  for (const std::string& name : names) outputs.push_back({name.c_str()});
  return outputs;
}

}  // namespace

Runner::Runner(const graphrun_model& model, const Names& state) {
  graphrun_context* context = nullptr;
  api::check(graphrun_context_create(&model, &context));
  context_.reset(context);
  for (const std::string& pair : state) {
    const size_t sign = pair.find('=');
    const std::string input = pair.substr(0, sign);
    if (sign == std::string::npos) {
      graphrun_status_release(graphrun_bind_state(context, nullptr, nullptr));  // fails if there are none
    } else if (model.engine->graph().find(input)) {
      with_context("--state",
                   [&] { api::check(graphrun_bind_state(context, input.c_str(), &pair[sign + 1])); });
    }
  }
}

Names Runner::state_inputs() const {
  Names names;
  while (const char* name = graphrun_context_state(context_.get(), names.size())) names.emplace_back(name);
  return names;
}

Names Runner::default_outputs() const {
  Names names;
  while (const char* name = graphrun_context_output(context_.get(), names.size())) names.emplace_back(name);
  return names;
}

void Runner::warm_up(const Request& least, const Request& most, const StopCondition& should_stop) {
  std::vector<graphrun_output> outputs = outputs_named(most.outputs);
  stop_when(context_.get(), should_stop);
  api::check(graphrun_warm_up_range(context_.get(), inputs_of(least).data(), inputs_of(most).data(),
                                    most.inputs.size(), outputs.data(), outputs.size()));
}

Tensors Runner::run(const Request& request, const StopCondition& should_stop) {
  const std::vector<graphrun_tensor> inputs = inputs_of(request);
  std::vector<graphrun_output> outputs = outputs_named(request.outputs);
  stop_when(context_.get(), should_stop);
  api::check(graphrun_run(context_.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size()));

  Tensors results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    graphrun_buffer* buffer = nullptr;
    api::check(graphrun_keep_output(context_.get(), i, &buffer));
    const std::shared_ptr<graphrun_buffer> owner(buffer, graphrun_buffer_release);
    TensorType type;
    api::read_type(outputs[i].result, type);
    results[request.outputs[i]] = Tensor::view_of(type, outputs[i].result.data, owner);
  }
  return results;
}

}  // namespace graphrun::serve
