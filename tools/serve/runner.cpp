#include "tools/serve/runner.h"

#include <vector>

#include "runtime/api/boundary.h"

namespace graphrun::serve {
namespace {

void stop_when(graphrun_context* context, const StopCondition& should_stop) {
  const auto ask = [](void* condition) { return int{(*static_cast<const StopCondition*>(condition))()}; };
  graphrun_set_cancel_callback(context, ask, const_cast<StopCondition*>(&should_stop));
}

std::vector<graphrun_output> outputs_named(const Names& names) {
  std::vector<graphrun_output> outputs;
  for (const std::string& name : names) outputs.push_back({name.c_str()});
  return outputs;
}

}  // namespace

Runner::Runner(const graphrun_model& model) {
  graphrun_context* context = nullptr;
  api::check(graphrun_context_create(&model, &context));
  context_.reset(context);
}

Tensors Runner::run(const Request& request, const StopCondition& should_stop) {
  std::vector<graphrun_tensor> inputs;
  for (const auto& [name, tensor] : request.inputs)
    inputs.push_back(api::tensor_for(name.c_str(), tensor.type(), GRAPHRUN_HOST, tensor.data()));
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
