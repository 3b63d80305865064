#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <thread>

#include "runtime/api/boundary.h"
#include "runtime/api/request.h"
#include "runtime/execution/batch_of_one.h"

struct graphrun_buffer {
  std::shared_ptr<std::byte> memory;
};

namespace graphrun::api {
namespace {

Memory memory_from(graphrun_memory memory) {
  if (memory != GRAPHRUN_HOST && memory != GRAPHRUN_DEVICE)
    fail_argument("{} is not a kind of memory", memory);
  return memory == GRAPHRUN_HOST ? Memory::Host : Memory::Device;
}

bool is_named(const Graph& graph, ValueId id, const char* name) {
  return id != kNoValue && graph.values[id].name == name;
}

void translate_inputs(graphrun_context& context, std::span<const graphrun_tensor> tensors) {
  context.inputs.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    Input& input = context.inputs[i];
    translate_input(context.executor.engine(), tensors[i], input);
    if (&*std::ranges::find(context.inputs, input.value, &Input::value) != &input)
      fail_argument("input {} is given twice", quote(tensors[i].name));
  }
}

/// Makes the last results outlive the run that reads them. The others are free to be used again.
void hold_fed_back_results(graphrun_context& context) {
  context.fed_back.clear();
  for (const Output& output : context.outputs) {
    if (!output.allocated) continue;
    const auto points_into_it = [&](const Input& input) {
      const uintptr_t offset =
          reinterpret_cast<uintptr_t>(input.data) - reinterpret_cast<uintptr_t>(output.allocated.get());
      return offset < static_cast<uintptr_t>(output.type.byte_size());
    };
    if (std::ranges::any_of(context.inputs, points_into_it)) context.fed_back.push_back(output.allocated);
  }
}

void translate_outputs(graphrun_context& context, std::span<const graphrun_output> requests) {
  const Engine& engine = context.executor.engine();
  context.outputs.resize(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    const graphrun_output& request = requests[i];
    Output& output = context.outputs[i];
    if (request.name == nullptr) {
      output.value = context.executor.default_output(i);
      if (output.value == kNoValue)
        fail_argument("output {} has no name, and the model has fewer by default", i);
    } else if (!is_named(engine.graph(), output.value, request.name)) {
      output.value = engine.find_output(request.name);
    }
    output.memory = memory_from(request.memory);
    output.buffer = request.buffer;
    output.capacity = std::min<size_t>(request.capacity, std::numeric_limits<int64_t>::max());
  }
}

/// Whether this is the model's first run, on a GPU, with cores and memory to spare for a second plan.
bool may_plan_ahead(graphrun_context& context) {
  constexpr unsigned kFewestCores = 8;
  if (std::exchange(context.has_run, true)) return false;
  Engine& engine = context.executor.engine();
  const DeviceOptions& options = engine.device().options();
  return !engine.device().is_host() && options.memory_limit == 0 && !options.tune && !options.exact_shapes &&
         context.executor.state().pairs().empty() && std::thread::hardware_concurrency() >= kFewestCores &&
         engine.planner().statistics().plans == 0;
}

}  // namespace

void translate_input(const Engine& engine, const graphrun_tensor& tensor, Input& input) {
  const char* name = required(tensor.name, "the name of an input");
  if (!is_named(engine.graph(), input.value, name)) input.value = engine.find_input(name);
  try {
    read_type(tensor, input.type);
    input.memory = memory_from(tensor.memory);
  } catch (Error& error) {
    error.add_context("input " + quote(name));
    throw;
  }
  input.data = tensor.data;
}

void translate_request(graphrun_context& context, std::span<const graphrun_tensor> inputs,
                       std::span<const graphrun_output> outputs) {
  translate_inputs(context, inputs);
  hold_fed_back_results(context);
  translate_outputs(context, outputs);
}

void run_request(graphrun_context& context, std::span<graphrun_output> requests, Draws draws) {
  context.executor.run(context.inputs, context.outputs, draws);
  const Graph& graph = context.executor.engine().graph();
  for (size_t i = 0; i < requests.size(); ++i) {
    const Output& output = context.outputs[i];
    const char* name = graph.values[output.value].name.c_str();
    requests[i].result = tensor_for(name, output.type, requests[i].memory, output.data());
  }
}

}  // namespace graphrun::api

using namespace graphrun;
using namespace graphrun::api;

graphrun_status* graphrun_context_create(const graphrun_model* model, graphrun_context** context) {
  return guarded([&] {
    graphrun_context*& result = cleared(context, "context");
    result = new graphrun_context(*required(model, "model"));
  });
}

void graphrun_context_release(graphrun_context* context) { delete context; }

graphrun_status* graphrun_run(graphrun_context* context, const graphrun_tensor* inputs, size_t input_count,
                              graphrun_output* outputs, size_t output_count) {
  return guarded([&] {
    const std::span requests = items_of(outputs, output_count, "outputs");
    translate_request(*required(context, "context"), items_of(inputs, input_count, "inputs"), requests);
    std::optional<BatchOfOnePlanning> ahead;
    if (may_plan_ahead(*context))
      ahead.emplace(context->executor.shared_engine(), context->inputs, context->outputs);
    run_request(*context, requests, Draws::Advance);
  });
}

graphrun_status* graphrun_keep_output(graphrun_context* context, size_t index, graphrun_buffer** buffer) {
  return guarded([&] {
    graphrun_buffer*& result = cleared(buffer, "buffer");
    const std::vector<Output>& outputs = required(context, "context")->outputs;
    if (index >= outputs.size()) fail_argument("the last run has no output {}", index);
    if (outputs[index].buffer != nullptr) fail_argument("output {} is in memory of the caller's", index);
    result = new graphrun_buffer{outputs[index].allocated};
  });
}

void graphrun_buffer_release(graphrun_buffer* buffer) { delete buffer; }

graphrun_status* graphrun_set_stream(graphrun_context* context, void* stream) {
  return guarded([&] {
    const std::optional<void*> native = stream == GRAPHRUN_OWN_STREAM ? std::nullopt : std::optional(stream);
    required(context, "context")->executor.stream().use_native_stream(native);
  });
}

graphrun_status* graphrun_synchronize(graphrun_context* context) {
  return guarded([&] { required(context, "context")->executor.stream().synchronize(); });
}

void graphrun_cancel(graphrun_context* context) {
  if (context != nullptr) context->executor.cancel();
}

void graphrun_set_cancel_callback(graphrun_context* context, graphrun_cancel_callback callback, void* user) {
  if (context == nullptr) return;
  std::function<bool()>& wants_to_stop = context->executor.control().wants_to_stop;
  wants_to_stop = nullptr;
  if (callback != nullptr) wants_to_stop = [callback, user] { return callback(user) != 0; };
}

graphrun_status* graphrun_trim(graphrun_context* context) {
  return guarded([&] {
    required(context, "context")->outputs.clear();
    context->fed_back.clear();
    context->executor.stream().release_memory();
  });
}
