#include "runtime/api/boundary.h"
#include "runtime/api/request.h"

using namespace graphrun;
using namespace graphrun::api;

graphrun_status* graphrun_bind_state(graphrun_context* context, const char* input, const char* output) {
  return guarded([&] {
    Executor& executor = required(context, "context")->executor;
    const Engine& engine = executor.engine();
    if (input == nullptr && output == nullptr) return executor.state().add_usual_pairs(engine.graph());
    executor.state().add(engine.graph(), engine.find_input(required(input, "input")),
                         engine.find_output(required(output, "output")));
  });
}

const char* graphrun_context_state(const graphrun_context* context, size_t index) {
  if (context == nullptr || index >= context->executor.state().pairs().size()) return nullptr;
  return context->executor.engine()
      .graph()
      .values[context->executor.state().pairs()[index].input]
      .name.c_str();
}

const char* graphrun_context_output(const graphrun_context* context, size_t index) {
  const ValueId output = context != nullptr ? context->executor.default_output(index) : kNoValue;
  return output != kNoValue ? context->executor.engine().graph().values[output].name.c_str() : nullptr;
}

graphrun_status* graphrun_reset_state(graphrun_context* context) {
  return guarded([&] { required(context, "context")->executor.state().reset(); });
}

graphrun_status* graphrun_truncate_state(graphrun_context* context, int64_t length) {
  return guarded([&] { required(context, "context")->executor.state().truncate(length); });
}

graphrun_status* graphrun_read_state(graphrun_context* context, const char* input, graphrun_tensor* value) {
  return guarded([&] {
    Executor& executor = required(context, "context")->executor;
    const ValueId id = executor.engine().find_input(required(input, "input"));
    const Tensor& read = executor.read_state(id);
    *required(value, "value") = tensor_for(executor.engine().graph().values[id].name.c_str(), read.type(),
                                           GRAPHRUN_HOST, read.data());
  });
}

graphrun_status* graphrun_write_state(graphrun_context* context, const graphrun_tensor* value) {
  return guarded([&] {
    Executor& executor = required(context, "context")->executor;
    Input input;
    translate_input(executor.engine(), *required(value, "value"), input);
    executor.write_state(input);
  });
}
